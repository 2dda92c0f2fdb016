#include "ops/resources/stop.h"

namespace cameo {

constinit thread_local Checkpoints this_thread_checkpoints;

void check_now() {
  Checkpoints& mine = this_thread_checkpoints;
  mine.work_left = Checkpoints::kWorkBetweenChecks;
  if (const std::function<void()>* pause = mine.pause) {
    // Whatever runs during the pause is other work, which must not be stopped or paused on this work's behalf.
    const StopScope no_stop({});
    const PauseScope no_pause(nullptr);
    (*pause)();
  }
  mine.stop.check();
}

}  // namespace cameo
