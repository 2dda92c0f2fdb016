"""Times greedy generation through OpenAI's client, in tokens a second: a long prompt, one user, and eight users.

    make bench-generation ARGS="FOLDER... [URL...]"

cameo serves each folder. onnxruntime-genai also runs those with a genai_config.json, in this process. A URL is the
/v1 of a server that is already running, such as llama.cpp's.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import openai

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

WORDS = "the a of and in on small old blue river house stone shell man sold made found saw near under"
NUMBERS = random.Random()

# This takes prompts, and the number of tokens to add to each.
Generate = Callable[[list[str], int], None]


@dataclass(frozen=True)
class Workload:
    users: int
    words: int  # Each word is about one token.
    new_tokens: int

    def rate(self, generate: Generate) -> float:
        # Each prompt starts differently, so that no cache of prefixes helps.
        prompts = [" ".join(NUMBERS.choices(WORDS.split(), k=self.words)) for _ in range(self.users)]
        start = time.perf_counter()
        generate(prompts, self.new_tokens)
        return self.users * (self.words if self.new_tokens == 1 else self.new_tokens) / (time.perf_counter() - start)


WORKLOADS = {
    "A prompt of 1,000": Workload(1, 1000, 1),
    "One user": Workload(1, 16, 128),
    "Eight users": Workload(8, 16, 64),
}


def over_http(url: str, guesses: int) -> Generate:
    client = openai.OpenAI(base_url=url, api_key="none")
    model, extra = client.models.list().data[0].id, {"ignore_eos": True, "prompt_lookup_num_tokens": guesses}

    def generate(prompts: list[str], count: int) -> None:
        def ask(prompt: str) -> None:
            reply = client.completions.create(
                model=model, prompt=prompt, max_tokens=count, temperature=0, extra_body=extra
            )
            assert reply.usage and reply.usage.completion_tokens == count

        with ThreadPoolExecutor(len(prompts)) as pool:
            list(pool.map(ask, prompts))

    return generate


def in_genai(folder: Path) -> Generate:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    threads = {"intra_op_num_threads": len(os.sched_getaffinity(0))}
    config.overlay(json.dumps({"model": {"decoder": {"session_options": threads}}}))
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)

    def generate(prompts: list[str], count: int) -> None:
        ids = [list(tokenizer.encode(prompt)) for prompt in prompts]
        length = min(map(len, ids))
        parameters = genai.GeneratorParams(model)
        parameters.set_search_options(batch_size=len(ids), min_length=length + count, max_length=length + count)
        generator = genai.Generator(model, parameters)
        generator.append_tokens([row[:length] for row in ids])
        for _ in range(count):
            generator.generate_next_token()

    return generate


@contextlib.contextmanager
def served(cameo: Path, folder: str, *more_flags: str) -> Iterator[str]:
    flags = ["--http-port=0", "--allow-grpc=false", "--allow-metrics=false", "--log-info=false", "--json"]
    with subprocess.Popen([cameo, "serve", folder, *flags, *more_flags], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{json.loads(process.stdout.readline())['http_port']}/v1"
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--cameo", type=Path, default=Path(__file__).parents[1] / "build/bin/cameo")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--guesses", type=int, default=0, help="off by default, since replies to nonsense repeat")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as servers:
        engines = {}
        for source in arguments.sources:
            if source.startswith("http"):
                engines[source] = over_http(source, arguments.guesses)
                continue
            url = servers.enter_context(served(arguments.cameo, source))
            engines[f"cameo, {Path(source).name}"] = over_http(url, arguments.guesses)
            if Path(source, "genai_config.json").exists():
                engines[f"onnxruntime-genai, {Path(source).name}"] = in_genai(Path(source))
        for generate in engines.values():
            Workload(1, 16, 4).rate(generate)
        rates: dict[str, list[list[float]]] = {name: [] for name in engines}
        for _ in range(arguments.rounds):
            for name, generate in engines.items():
                rates[name].append([workload.rate(generate) for workload in WORKLOADS.values()])
    print("| Tokens/s |", " | ".join(WORKLOADS), "|")
    for name, rounds in rates.items():
        print(
            f"| {name} |", " | ".join(f"{statistics.median(column):.0f}" for column in zip(*rounds, strict=True)), "|"
        )


if __name__ == "__main__":
    main()
