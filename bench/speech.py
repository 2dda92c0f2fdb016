"""Times whisper-tiny beside faster-whisper, from a file's bytes to its text, on one thread and on two.

    make bench-speech ARGS="--rounds 5"

cameo is a server that OpenAI's client calls, and faster-whisper is called in this process. Both compute in float32 with
one beam, and hear each window without the text before it. They are told the language, because faster-whisper would
encode the first window twice to detect it. Nine tenths of their words must agree.
"""

import argparse
import difflib
import io
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import openai

from generation import served

ORACLES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cameo" / "oracles"

# tests/tasks/speech_oracles.py makes these files. Only a sound of over 30 seconds needs times.
WORKLOADS = {"7 s": ("reading0.wav", False), "25 s": ("reading.flac", True), "93 s": ("long.wav", True)}

# This takes a file's bytes, and whether times are wanted.
Transcribe = Callable[[bytes, bool], str]


def over_http(url: str) -> Transcribe:
    route = openai.OpenAI(base_url=url, api_key="none").audio.transcriptions

    def transcribe(file: bytes, has_times: bool) -> str:
        if has_times:
            return route.create(model="whisper-1", file=file, language="en", response_format="verbose_json").text
        return route.create(model="whisper-1", file=file, language="en").text

    return transcribe


def in_faster_whisper(threads: int) -> Transcribe:
    from ctranslate2.converters import TransformersConverter
    from faster_whisper import WhisperModel

    folder = ORACLES / "whisper_tiny_ctranslate2"
    if not folder.exists():
        TransformersConverter("openai/whisper-tiny", copy_files=["tokenizer.json"]).convert(str(folder))
    model = WhisperModel(str(folder), device="cpu", compute_type="float32", cpu_threads=threads)

    def transcribe(file: bytes, has_times: bool) -> str:
        settings = {"language": "en", "beam_size": 1, "best_of": 1, "condition_on_previous_text": False}
        segments, _ = model.transcribe(io.BytesIO(file), without_timestamps=not has_times, **settings)
        return "".join(segment.text for segment in segments)

    return transcribe


def median_seconds(engines: list[Transcribe], file: bytes, has_times: bool, rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in engines]
    for _ in range(rounds):
        words = []
        for own_times, transcribe in zip(times, engines, strict=True):
            start = time.perf_counter()
            words.append(transcribe(file, has_times).split())
            own_times.append(time.perf_counter() - start)
        assert difflib.SequenceMatcher(a=words[0], b=words[1], autojunk=False).ratio() > 0.9, words
    return [statistics.median(own_times) for own_times in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cameo", type=Path, default=Path(__file__).parents[1] / "build/bin/cameo")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    files = {name: ((ORACLES / "speech" / file).read_bytes(), timed) for name, (file, timed) in WORKLOADS.items()}
    print("| Speech | Threads | cameo, ms | faster-whisper, ms | Speed |")
    for threads in arguments.threads:
        with served(arguments.cameo, str(ORACLES / "whisper_tiny"), f"--threads={threads}") as url:
            engines = [over_http(url), in_faster_whisper(threads)]
            median_seconds(engines, *files["7 s"], rounds=1)
            for name, (file, has_times) in files.items():
                ours, theirs = median_seconds(engines, file, has_times, arguments.rounds)
                print(f"| {name} | {threads} | {ours * 1000:,.0f} | {theirs * 1000:,.0f} | {theirs / ours:.2f}x |")


if __name__ == "__main__":
    main()
