"""libraries.py ENGINE FILE saves what Optimum, fastembed and Silero's wrapper answer, on onnxruntime or on cameo."""

import sys

import numpy as np

import cameo

TEXTS = ["A cameo is a small carving.", "Hello world", "Shell is softer than agate, and can be worked with steel."]


def optimum(**options):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    model = ORTModelForFeatureExtraction.from_pretrained(name, subfolder="onnx", file_name="model.onnx", **options)
    inputs = AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    return model.session, model(**inputs).last_hidden_state.numpy()


def optimum_with_bound_buffers():
    return optimum(use_io_binding=True)


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384)
    model = TextEmbedding(name)
    vectors = np.array([*model.embed(TEXTS)])
    return model.model.model, vectors


def silero():
    import torch
    from silero_vad import load_silero_vad

    # A buzz whose pitch and loudness waver is close enough to a voice to move the scores.
    time = np.arange(3 * 16000) / 16000
    phase = 2 * np.pi * np.cumsum(120 + 30 * np.sin(5 * time)) / 16000
    sound = sum(np.sin(k * phase) / k for k in range(1, 20)) * np.sin(7 * time).clip(0) / 4
    model = load_silero_vad(onnx=True)
    scores = model.audio_forward(torch.tensor(sound, dtype=torch.float32), 16000).numpy()
    assert np.ptp(scores) > 0.3
    return model.session, scores


if __name__ == "__main__":
    engine, file = sys.argv[1:]
    if engine == "cameo":
        cameo.replace_onnxruntime()
    answers = {}
    for library in [optimum, optimum_with_bound_buffers, fastembed, silero]:
        session, answers[library.__name__] = library()
        assert type(session).__module__.startswith(engine)
    np.savez(file, **answers)
