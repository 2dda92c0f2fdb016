"""The threads of `run_async`.

ThreadPoolExecutor refuses work once the main thread has ended, although a program may go on for ever in its others.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from functools import cache

# Calls wait on these threads to be batched, so there are enough for a full batch beside a run on each CPU.
_MOST_THREADS = (os.cpu_count() or 1) + 32

# The process ends only after its last thread, so an idle one soon leaves.
_IDLE_SECONDS = 0.1


class _Pool:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._tasks: deque[Callable[[], None]] = deque()
        self._threads = 0
        self._idle = 0

    def submit(self, task: Callable[[], None]) -> None:
        with self._changed:
            if self._idle <= len(self._tasks) and self._threads < _MOST_THREADS:
                threading.Thread(target=self._work, name="cameo", daemon=False).start()
                self._threads += 1
            self._tasks.append(task)
            self._changed.notify()

    def _work(self) -> None:
        while task := self._take():
            task()

    def _take(self) -> Callable[[], None] | None:
        with self._changed:
            self._idle += 1
            self._changed.wait_for(lambda: self._tasks, _IDLE_SECONDS)
            self._idle -= 1
            if self._tasks:
                return self._tasks.popleft()
            self._threads -= 1
            return None


@cache
def _pool(_process: int) -> _Pool:
    """A forked process gets a new one, since it has none of its parent's threads."""
    return _Pool()


def submit(task: Callable[[], None]) -> None:
    """Runs `task`, which must not raise, on another thread."""
    _pool(os.getpid()).submit(task)
