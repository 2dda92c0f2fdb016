"""Exports whisper-tiny, makes recordings of real speech, and records what transformers hears. slow_speech.py reads all.

    python tests/tasks/speech_oracles.py      in the benchmarks' environment

The speech is from Debian's pocketsphinx-testdata and espeak-ng. Files that are already there are kept.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

from oracles import CACHE

WHISPER = "openai/whisper-tiny"
MODEL, SOUNDS = CACHE / "whisper_tiny", CACHE / "speech"
SPOKEN = Path("/usr/share/pocketsphinx/test/data")
RATE = 16000
GERMAN = {
    "german.wav": "Guten Morgen. Ich habe heute keine Zeit, weil ich in die Schule gehen muss.",
    "greeting.wav": "Vielen Dank. Ich habe heute keine Zeit.",
}

# Each case has a file, and the settings that transformers and cameo both get.
CASES = {
    **{f"reading{n}": (f"reading{n}.wav", {}) for n in range(5)},
    "stereo mp3": ("stereo.mp3", {}),
    "opus": ("phone.ogg", {}),
    "with times": ("reading.flac", {"return_timestamps": True}),
    "with a prompt": ("reading0.wav", {"prompt": "Mr. John Dashwood and Elinor."}),
    "german": ("german.wav", {}),
    "translated": ("greeting.wav", {"task": "translate", "language": "de"}),
    "long": ("long.wav", {"return_timestamps": True}),
}


def load(path):
    """Reads a file as librosa does."""
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(1), rate, RATE) if rate != RATE else samples.mean(1)


def make_sounds():
    SOUNDS.mkdir(parents=True, exist_ok=True)
    readings, cards = ([*map(load, sorted(SPOKEN.glob(f"{name}/*.wav")))] for name in ["librivox", "cards"])
    for n, samples in enumerate(readings):
        soundfile.write(SOUNDS / f"reading{n}.wav", samples, RATE)
    soundfile.write(SOUNDS / "reading.flac", np.concatenate(readings), RATE)
    soundfile.write(SOUNDS / "stereo.mp3", soxr.resample(readings[2], RATE, 44100)[:, None] * [1, 0.5], 44100)
    soundfile.write(SOUNDS / "phone.ogg", soxr.resample(readings[3], RATE, 8000), 8000, subtype="OPUS")
    for file, text in GERMAN.items():
        subprocess.run(["espeak-ng", "-v", "de", "-s", "140", "-w", SOUNDS / file, text], check=True)
    parts = [*readings, *cards, *reversed(readings), *reversed(cards), *readings[::2], *readings[1::2]]
    soundfile.write(SOUNDS / "long.wav", np.concatenate(parts), RATE)


def record():
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained(WHISPER)
    network = WhisperForConditionalGeneration.from_pretrained(WHISPER)

    def hear(file, settings):
        samples, settings = load(SOUNDS / file), dict(settings)
        whole = {"truncation": False, "padding": "longest"} if len(samples) > 30 * RATE else {}
        features = processor(samples, sampling_rate=RATE, return_tensors="pt", **whole).input_features
        if "prompt" in settings:
            settings["prompt_ids"] = processor.get_prompt_ids(settings.pop("prompt"), return_tensors="pt")
        made = network.generate(features, return_segments=True, **settings)
        times = [[round(float(segment[key]), 2) for key in ["start", "end"]] for segment in made["segments"][0]]
        return {"text": processor.decode(made["sequences"][0], skip_special_tokens=True).strip(), "times": times}

    return {name: hear(*case) for name, case in CASES.items()}


def main():
    if not (MODEL / "decoder_model_merged.onnx").exists():
        from optimum.exporters.onnx import main_export

        main_export(WHISPER, MODEL, task="automatic-speech-recognition-with-past", do_validation=False)
    if not (SOUNDS / "answers.json").exists():
        make_sounds()
        (SOUNDS / "answers.json").write_text(json.dumps(record()))


if __name__ == "__main__":
    main()
