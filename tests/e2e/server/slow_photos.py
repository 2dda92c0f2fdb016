"""Real models on a dozen real photos, against transformers, timm and Ultralytics. `make test-oracles` runs this."""

import json

import pytest
from huggingface_hub import InferenceClient

from oracles import CACHE
from photo_oracles import PHOTOS, RECIPES


def expected_of(name):
    answers = json.loads((CACHE / name / "answers.json").read_text())
    assert len(answers) == 12 and sum(map(len, answers.values())) >= 24
    return answers


@pytest.mark.parametrize("name", RECIPES)
def test_the_command_gives_the_same_answers(cameo, name):
    found = json.loads(cameo("run", CACHE / name, "-i", PHOTOS, "--json").stdout)
    # transformers drops the fraction of a pixel.
    slack = 1.01 if name == "detr" else 0.05
    for photo, expected in expected_of(name).items():
        own = [answer for answer in found if answer["file"] == str(PHOTOS / photo)]
        assert [x["score"] for x in own] == pytest.approx(
            sorted((x["score"] for x in expected), reverse=True), abs=1e-4
        )
        # Scores that are almost equal may come in either order.
        for wanted in expected:
            alike = [x for x in own if x["label"] == wanted["label"] and abs(x["score"] - wanted["score"]) < 1e-4]
            assert pytest.approx(wanted.get("box", {}), abs=slack) in [x.get("box", {}) for x in alike], photo


def test_the_server_gives_detrs_whole_pixels(serve):
    client = InferenceClient(f"{serve(CACHE / 'detr').url}/models/detr", api_key="none")
    expected = sorted(expected_of("detr")["bus.jpg"], key=lambda answer: -answer["score"])
    found = client.object_detection(PHOTOS / "bus.jpg")
    assert [(x.label, dict(x.box)) for x in found] == [(x["label"], x["box"]) for x in expected]
