"""Trains model.onnx, which reads a digit from a picture of 8 x 8 pixels, each from 0 (paper) to 16 (ink).

The pictures and their labels are "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine
Learning Repository, CC BY 4.0), as scikit-learn ships them. Needs torch, onnx and scikit-learn.
"""

from pathlib import Path

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn


class Answer(nn.Module):  # type: ignore[misc, unused-ignore]  # untyped where torch is not installed
    """Wraps the network so that it takes plain pictures and names the digit."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def scores(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.network(pictures.unsqueeze(1) / 16)

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        probabilities = self.scores(pictures).softmax(1)
        return probabilities.argmax(1), probabilities


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    parts = train_test_split(data.images.astype("float32"), data.target, test_size=0.2, random_state=0)
    pictures, unseen_pictures, digits, unseen_digits = map(torch.from_numpy, parts)

    convolutions = [nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, padding=1), nn.ReLU()]
    model = Answer(nn.Sequential(*convolutions, nn.MaxPool2d(2), nn.Flatten(), nn.Linear(16 * 4 * 4, 10)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(30):
        for batch in torch.randperm(len(pictures)).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model.scores(pictures[batch]), digits[batch]).backward()
            optimizer.step()

    right = (model.eval()(unseen_pictures)[0] == unseen_digits).sum()
    print(f"{right} of {len(unseen_digits)} unseen pictures are read correctly")
    torch.onnx.export(
        model,
        (pictures[:1],),
        Path(__file__).with_name("model.onnx"),
        input_names=["picture"],
        output_names=["digit", "probabilities"],
        dynamic_axes={name: {0: "batch"} for name in ["picture", "digit", "probabilities"]},
        dynamo=False,
    )


if __name__ == "__main__":
    main()
