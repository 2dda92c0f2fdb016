"""Models for photos whose answers can be worked out by hand."""

import json

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image

COLOURS = ["red", "green", "blue"]
ANIMALS = ["cat", "dog"]


def save(path, graph, weights=(), metadata=()):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)
    model.graph.initializer.extend(numpy_helper.from_array(np.float32(x), name) for name, x in dict(weights).items())
    onnx.helper.set_model_props(model, dict(metadata))
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def photo(path, colour=(200, 100, 0), size=(128, 64), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path, **options)
    return path


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def bare_classifier(path, side=8, last="Identity", output="scores", metadata=()):
    """Its logits are the means of the three channels. Its input has the name of the task's."""
    graph = f"""g (float[n, 3, {side}, {side}] image) => (float[n, 3] {output}) {{
        means = GlobalAveragePool(image) flat = Flatten(means) {output} = {last}(flat) }}"""
    return save(path, graph, metadata=metadata)


def classifier(folder, **config):
    """Sees levels from 0 to 1."""
    bare_classifier(folder / "model.onnx", output="logits")
    config |= {"architectures": ["ViTForImageClassification"], "id2label": dict(enumerate(COLOURS))}
    (folder / "config.json").write_text(json.dumps(config))
    settings = {"image_processor_type": "ViTImageProcessor", "size": 8, "do_normalize": False}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def detr(folder):
    """Finds a dog in the middle at 0.6, nothing, and a cat at 0.8 that passes the left edge."""
    graph = """g (float[n, 3, h, w] pixel_values, int64[n, 4, 4] pixel_mask)
        => (float[n, 3, 3] logits, float[n, 3, 4] pred_boxes) {
        least = ReduceMin<keepdims = 0>(pixel_mask) one = Cast<to = 1>(least)
        logits = Mul(scores, one) pred_boxes = Identity(boxes) }"""
    scores = np.log([[[0.1, 0.6, 0.3], [0.3, 0.1, 0.6], [0.8, 0.1, 0.1]]])
    boxes = [[[0.5, 0.5, 0.5, 0.25], [0.5, 0.5, 1, 1], [0.125, 0.25, 0.5, 0.5]]]
    save(folder / "model.onnx", graph, {"scores": scores, "boxes": boxes})
    (folder / "config.json").write_text(json.dumps({"model_type": "detr", "id2label": dict(enumerate(ANIMALS))}))
    (folder / "preprocessor_config.json").write_text('{"size": 20}')
    return folder


# These are a centre, a size and two scores. A photo of 128 x 64 lies at a quarter of its size, from row 8 to row 24.
PROPOSALS = [
    [8, 16, 8, 8, 0.9, 0.1],
    [8.5, 16, 8, 8, 0.8, 0.1],  # This overlaps the first by 15/17.
    [8.5, 16, 8, 8, 0.1, 0.7],  # So does this, but it is of another class.
    [30, 10, 8, 8, 0.1, 0.3],  # This passes the top and the right edge.
    [20, 20, 4, 4, 0.25, 0.2],  # This only reaches the threshold.
]
ULTRALYTICS = {"author": "Ultralytics", "task": "detect", "imgsz": "[32, 32]", "names": str(dict(enumerate(ANIMALS)))}


def yolo(path, found=None, metadata=ULTRALYTICS):
    found = np.array([np.transpose(PROPOSALS) if found is None else found])
    graph = f"g (float[1, 3, 32, 32] images) => (float{list(found.shape)} output0) {{ output0 = Identity(found) }}"
    return save(path, graph, {"found": found}, metadata)
