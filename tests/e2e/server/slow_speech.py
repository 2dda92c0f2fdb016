"""whisper-tiny on real speech, through OpenAI's client, against transformers. `make test-oracles` runs this."""

import json
import re

import numpy as np
import openai
import pytest

from speech_oracles import CASES, MODEL, RATE, SOUNDS, load
from toy_whisper import encoded

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")


@pytest.fixture
def hear(serve, request):
    server = serve(f"{MODEL}:{getattr(request, 'param', 'decoder_model_merged.onnx')}")
    audio = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0).audio

    def transcribe(file, task="transcribe", return_timestamps=False, **fields):
        route = audio.translations if task == "translate" else audio.transcriptions
        form = "verbose_json" if return_timestamps else "json"
        return route.create(model="whisper-1", file=file, response_format=form, extra_body=fields)

    return transcribe


@pytest.mark.parametrize("hear", ["decoder_model_merged.onnx", "decoder_model.onnx"], indirect=True)
def test_the_text_and_the_times_are_those_of_transformers(hear):
    answers = json.loads((SOUNDS / "answers.json").read_text())
    for name, (file, settings) in CASES.items():
        reply = hear(SOUNDS / file, **settings)
        assert reply.text == answers[name]["text"], name
        if settings.get("return_timestamps"):
            wanted = np.minimum(answers[name]["times"], reply.duration)
            np.testing.assert_allclose([(each.start, each.end) for each in reply.segments], wanted, atol=0.011)


def test_no_speech_is_dropped(hear):
    speech, longer = load(SOUNDS / "reading1.wav"), load(SOUNDS / "reading0.wav")
    for sound in [speech / 1000, np.stack([speech, -speech], 1), speech / 4 + 0.1, np.sign(speech) / 2]:
        assert hear(encoded(sound, subtype="FLOAT")).text.startswith("He was not an")
    assert "John Dashwood" in hear(encoded(np.concatenate([np.zeros(int(28.5 * RATE)), longer]))).text


def test_no_text_is_invented(hear):
    hiss, speech = np.random.default_rng(0).normal(size=10 * RATE), load(SOUNDS / "reading1.wav")
    hum = np.sin(2 * np.pi * 50 * np.arange(hiss.size) / RATE) / 10
    for sound in [hiss * 0, hiss / 1000, hiss / 10, hum + hiss / 1000]:
        assert hear(encoded(sound)).text == hear(encoded(sound), return_timestamps=True).text == ""
    for pause in [np.zeros(45 * RATE), np.resize(hiss / 1000, 45 * RATE)]:
        assert re.fullmatch(
            r"He was not an [^.]* young man\.", hear(encoded(np.concatenate([pause, speech, pause]))).text
        )
