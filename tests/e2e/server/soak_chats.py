"""Holds more chats at once than the memory limit has room for, and abandons a third of them midway.

No chat may be refused. Each must get exactly the reply that it would get alone, and at the end none may still be open.
"""

import argparse
import collections
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai

import toy_generators as toys
from serving import Server, wait_until

CLIENTS, TOKENS = 12, 40

# A token's KV cache takes 32 KiB, so the longer chats need about 16 MiB each.
VALUES, LIMIT = 8192, 112 << 20


def chats():
    numbers = random.Random(0)
    for _ in range(24):
        text = "".join(numbers.choices("abc ", k=numbers.randrange(100, 300)))
        yield [{"role": "user", "content": text}], toys.reply(toys.chat_ids(("user", text)), TOKENS)


def talk(server, work, seed, seconds):
    client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)
    numbers, counts, end = random.Random(seed), collections.Counter(), time.monotonic() + seconds
    for turn in range(seed, 1 << 30):
        (messages, wanted), leaves = numbers.choice(work), turn % 3 == 0
        with client.chat.completions.create(model="toy", messages=messages, max_tokens=TOKENS, stream=True) as chunks:
            texts = (chunk.choices[0].delta.content or "" for chunk in chunks)
            text = next(texts) + next(texts) if leaves else "".join(texts)
        assert wanted.startswith(text) if leaves else text == wanted
        counts["abandoned" if leaves else "finished"] += 1
        if time.monotonic() > end:
            return counts
    raise AssertionError("the clock has stopped")


def soak(cameo, folder, seconds):
    model, work = toys.decoder(folder / "toy", values=VALUES), list(chats())
    server = Server(cameo, folder / "log", model, f"--memory-limit={LIMIT}", "--log-warning=false")
    try:
        with ThreadPoolExecutor(CLIENTS) as pool:
            counts = sum(
                pool.map(lambda seed: talk(server, work, seed, seconds), range(CLIENTS)), collections.Counter()
            )

        def answered():
            return server.metric("nv_inference_request_success") + server.metric("nv_inference_request_failure")

        wait_until(lambda: answered() >= counts["finished"] + counts["abandoned"])
        assert server.memory("VmHWM") <= LIMIT
        return counts
    finally:
        server.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=int, nargs="?", default=300)
    with tempfile.TemporaryDirectory() as folder:
        counts = soak(Path(__file__).parents[3] / "build/bin/cameo", Path(folder), parser.parse_args().seconds)
    print(", ".join(f"{counts[outcome]} chats {outcome}" for outcome in ["finished", "abandoned"]))


if __name__ == "__main__":
    main()
