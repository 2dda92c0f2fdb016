"""Exports real models for photos, and records what their own libraries answer. slow_photos.py reads both.

    python tests/tasks/photo_oracles.py [NAME...]      in the benchmarks' environment

Each model becomes a folder with answers.json added. A folder that is already there is kept.
"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from oracles import CACHE, obtain

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(CACHE))

PHOTOS = CACHE / "photos"
SHIPPED = {
    "matplotlib": ["mpl-data/sample_data/grace_hopper.jpg"],
    "skimage": [
        f"data/{name}"
        for name in [
            "astronaut.png",
            "camera.png",
            "chelsea.png",
            "coffee.png",
            "coins.png",
            "motorcycle_left.png",
            "rocket.jpg",
        ]
    ],
    "sklearn": ["datasets/images/china.jpg", "datasets/images/flower.jpg"],
    "ultralytics": ["assets/bus.jpg", "assets/zidane.jpg"],
}


def photos():
    PHOTOS.mkdir(parents=True, exist_ok=True)
    for package, files in SHIPPED.items():
        for file in files:
            shutil.copy(Path(importlib.util.find_spec(package).origin).parent / file, PHOTOS)
    return sorted(PHOTOS.iterdir())


def from_transformers(name, task):
    def recipe(folder):
        from optimum.exporters.onnx import main_export
        from transformers import pipeline

        main_export(name, folder, task=task, do_validation=False)
        model = pipeline(task, name)
        return {path.name: model(str(path)) for path in photos()}

    return recipe


def from_timm(folder):
    import timm
    import torch
    from huggingface_hub import hf_hub_download
    from PIL import Image

    name = "timm/resnet18.a1_in1k"
    network = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    torch.onnx.export(network, torch.zeros(1, 3, 224, 224), folder / "model.onnx", dynamo=False)
    shutil.copyfile(hf_hub_download(name, "config.json"), folder / "config.json")
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(network))

    def classify(path):
        with torch.no_grad():
            scores, classes = network(prepare(Image.open(path).convert("RGB"))[None])[0].softmax(0).topk(5)
        return [{"label": f"LABEL_{i}", "score": x} for x, i in zip(scores.tolist(), classes.tolist(), strict=True)]

    return {path.name: classify(path) for path in photos()}


def seeded_yolo(design, side, **export):
    """The weights are random, with statistics and biases that make it find boxes, many of which overlap."""

    def recipe(folder):
        import cv2
        import torch
        from ultralytics import YOLO, settings
        from ultralytics.data.augment import LetterBox

        settings.update(sync=False)
        torch.manual_seed(0)
        yolo = YOLO(design)
        logits = {}
        for name, layer in yolo.model.named_modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                # This keeps the activations almost linear. Otherwise they vanish on some photos and explode on others.
                layer.momentum = 1.0
                layer.weight.data.fill_(0.5)
                layer.bias.data.fill_(2)
            if isinstance(layer, torch.nn.Conv2d) and "cv3" in name and layer.bias is not None:
                layer.bias.data.zero_()
                layer.register_forward_hook(lambda layer, _, output: logits.update({layer: output}))
        pixels = torch.stack([torch.from_numpy(LetterBox(side)(image=cv2.imread(path))) for path in photos()])
        with torch.no_grad():
            yolo.model.train()(pixels.flip(3).permute(0, 3, 1, 2) / 255)
            # In each head, the best place scores 0.95, and one in fifty passes the threshold.
            for layer, output in logits.items():
                best = output.amax(1)
                scale = 4.1 / (best.max() - best.quantile(0.98))
                layer.weight *= scale
                layer.bias += 3 - scale * best.max()
                layer._forward_hooks.clear()
        yolo.save(folder / "model.pt")
        model = YOLO(
            YOLO(folder / "model.pt").export(format="onnx", imgsz=side, simplify=False, **export), task="detect"
        )

        def detect(path):
            (result,) = model(path, imgsz=side, verbose=False)  # A dynamic model would get 640 by default.
            return [
                {"label": result.names[int(kind)], "score": score, "box": dict(zip(EDGES, box, strict=True))}
                for *box, score, kind in result.boxes.data.tolist()
            ]

        return {path.name: detect(path) for path in photos()}

    return recipe


EDGES = ["xmin", "ymin", "xmax", "ymax"]
RECIPES = {
    "resnet-50": from_transformers("microsoft/resnet-50", "image-classification"),
    "vit": from_transformers("google/vit-base-patch16-224", "image-classification"),
    "timm": from_timm,
    "detr": from_transformers("facebook/detr-resnet-50", "object-detection"),
    "yolo": seeded_yolo("yolo11n.yaml", 640),
    "yolo-dynamic": seeded_yolo("yolov8n.yaml", 320, dynamic=True),
    "yolo-end-to-end": seeded_yolo("yolov10n.yaml", 320),
}


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        print(obtain(name, RECIPES[name]))
