"""A model with its task, which takes what people have in place of tensors."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _core
from ._errors import InvalidArgument
from ._installation import certificate_authorities
from ._items import File, contents_of, is_one, listed, text_of
from ._options import Precision, model_options

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Parameter = bool | int | float | str | None

# A request holds all its files in memory, and what they decode to.
_FILES_IN_A_REQUEST = 16


@cache
def _prepare_downloads() -> None:
    _core.set_certificate_authorities(os.fsencode(certificate_authorities()))


def load(
    source: str | os.PathLike[str],
    *,
    threads: int = 0,
    device: str = "cpu",
    precision: Precision = "f32",
    labels: Sequence[str] = (),
    pictures: Mapping[str, object] | None = None,
) -> Pipeline:
    """Loads a model with its task, from FOLDER[:VARIANT], an .onnx file or hf://ORG/NAME[@REVISION][:VARIANT].

    The options are the command's. With 0 threads, a run may use every CPU. A bare model for photos needs its `labels`,
    and in `pictures` the command's flags for preparing them, as in {"resize": "crop", "short-side": 256}.
    """
    _prepare_downloads()
    flags = {name: str(value) for name, value in (pictures or {}).items()}
    core = _core.Pipeline(os.fsencode(source), model_options(threads, device, precision), flags, labels)
    for warning in core.warnings():
        warnings.warn(f"{os.fspath(source)}: {warning}", stacklevel=2)
    return Pipeline(core)


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


class Detection(NamedTuple):
    """An object in a photo."""

    label: str
    score: float
    box: tuple[float, float, float, float]
    """This is xmin, ymin, xmax and ymax, in the pixels of the upright photo."""


class Pipeline:
    """A model with its task, as `load` returns it. Any number of threads may use it at once.

    A method that takes one item gives one answer, and one that takes a list gives an answer for each.
    """

    def __init__(self, core: _core.Pipeline) -> None:
        self._core = core

    @property
    def task(self) -> str:
        """This is a name such as "embedding" or "text-generation"."""
        return self._core.task()

    def run(self, inputs: Mapping[str, Any], **parameters: Parameter) -> dict[str, NDArray[Any]]:
        """Runs any task, with the inputs, parameters and outputs that it has over the inference protocol."""
        return self._core.run(inputs, _given(**parameters), None)

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        normalize: bool | None = None,
        dimensions: int | None = None,
        prompt_name: str | None = None,
        truncate: bool = False,
    ) -> NDArray[np.float32]:
        """Returns a vector for each text. One that is too long for the model is refused, unless `truncate` is set."""
        self._require("embed", "embedding")
        parameters = _given(normalize=normalize, dimensions=dimensions, prompt_name=prompt_name, truncate=truncate)
        vectors = self._run_texts(texts, "embedding", parameters)
        return vectors[0] if is_one(texts) else vectors

    def rerank(
        self, query: str, texts: Iterable[str], *, raw_scores: bool = False, truncate: bool = False
    ) -> NDArray[np.float32]:
        """Returns how well each text answers the query, from 0 to 1, in the order of the texts."""
        self._require("rerank", "reranking")
        return self._run_texts(texts, "score", {"raw_scores": raw_scores, "truncate": truncate}, query=text_of(query))

    def classify(
        self, items: Any, *, top_k: int | None = None, function_to_apply: str | None = None, truncate: bool = False
    ) -> Any:
        """Returns a dict of labels and scores for each text or photo, with the best label first.

        A photo is a path, the bytes of a file, or an image of Pillow's. By default a photo gets its 5 best labels, and
        a text all. `function_to_apply` is "softmax", "sigmoid" or "none".
        """
        self._require("classify", "text-classification", "image-classification")
        if top_k is not None and top_k < 1:
            raise InvalidArgument(f"top_k must be at least 1, not {top_k}")
        if self.task == "image-classification":
            rankings = self._run_photos(
                items, ["label", "score"], _given(top_k=top_k, function_to_apply=function_to_apply)
            )
        else:
            scores = self._run_texts(items, "scores", _given(function_to_apply=function_to_apply, truncate=truncate))
            labels = self._core.outputs()[-1].labels
            rankings = [sorted(zip(labels, row, strict=True), key=lambda pair: -pair[1]) for row in scores.tolist()]
        answers: list[dict[str, float]] = [{} for _ in rankings]
        for answer, ranking in zip(answers, rankings, strict=True):
            for label, score in ranking[:top_k]:
                answer.setdefault(label, score)  # Two classes may share a name, as ImageNet's cranes do.
        return answers[0] if is_one(items) else answers

    def detect(
        self, photos: File, *, threshold: float | None = None, iou: float | None = None, top_k: int | None = None
    ) -> Any:
        """Returns a list of Detections for each photo, with the best first. Photos are as for `classify`."""
        self._require("detect", "object-detection")
        found = self._run_photos(photos, ["label", "score", "box"], _given(threshold=threshold, iou=iou, top_k=top_k))
        answers = [[Detection(label, score, tuple(box)) for label, score, box in objects] for objects in found]
        return answers[0] if is_one(photos) else answers

    def transcribe(
        self, sounds: File, *, language: str | None = None, task: str | None = None, prompt: str | None = None
    ) -> Any:
        """Returns the text of each sound, which is a path or the bytes of a file.

        `task` is "transcribe", or "translate" for English. `prompt` suggests spellings.
        """
        self._require("transcribe", "automatic-speech-recognition")
        parameters = _given(language=language, task=task, prompt=prompt)
        replies = self._run_in_parts("audio", sounds, contents_of, _FILES_IN_A_REQUEST, parameters)
        texts = [text for _, outputs in replies for text in outputs["text"]]
        return texts[0] if is_one(sounds) else texts

    def generate(
        self,
        prompt: str | Sequence[Mapping[str, Any]],
        *,
        raw: bool = False,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: str | Sequence[str] | None = None,
        settings: Mapping[str, Any] | None = None,
        on_text: Callable[[str], object] | None = None,
    ) -> str:
        """Returns the reply to a text, or to a list of messages in OpenAI's form.

        A text is a user's message, unless `raw` is set or the model has no chat template. `settings` holds any other
        member of a request to the server, such as "top_k" or "response_format". `on_text` gets each part of the reply
        as it is made, and stops it by raising an exception.
        """
        import json

        self._require("generate", "text-generation")
        request = {**(settings or {})}
        request |= _given(max_tokens=max_tokens, temperature=temperature, top_p=top_p, seed=seed, stop=stop)
        if request.get("n", 1) != 1 or request.get("tools"):
            raise InvalidArgument("generate returns one text; for 'n' or 'tools', use `cameo serve`")
        if not isinstance(prompt, str):
            request["messages"] = list(prompt)
        elif raw or self._core.details()["chat"] == "no":
            request["prompt"] = prompt
        else:
            request["messages"] = [{"role": "user", "content": prompt}]
        return str(self._core.run({"request": [json.dumps(request)]}, {}, on_text)["text_output"][0])

    def _require(self, method: str, *tasks: str) -> None:
        if self.task not in tasks:
            raise InvalidArgument(f"this model is for {self.task}, but {method} needs one for {' or '.join(tasks)}")

    def _run_texts(self, texts: Any, output: str, parameters: Mapping[str, Any], **shared: str) -> NDArray[Any]:
        import numpy as np

        replies = self._run_in_parts("text", texts, text_of, _core.MAX_ROWS, parameters, **shared)
        if parts := [outputs[output] for _, outputs in replies]:
            return np.concatenate(parts)
        (shape,) = (port.shape for port in self._core.outputs() if port.name == output)
        return np.empty([0 for _ in shape or [0]], np.float32)

    def _run_photos(self, photos: Any, names: list[str], parameters: Mapping[str, Any]) -> list[list[Any]]:
        """Returns the answers about each photo, each as its values of the named outputs."""
        answers: list[list[Any]] = []
        for count, outputs in self._run_in_parts("image", photos, contents_of, _FILES_IN_A_REQUEST, parameters):
            part: list[list[Any]] = [[] for _ in range(count)]
            for row, *values in zip(*(outputs[name].tolist() for name in ["row", *names]), strict=True):
                part[row].append(values)
            answers += part
        return answers

    def _run_in_parts(
        self,
        name: str,
        items: Any,
        read: Callable[[Any], object],
        size: int,
        parameters: Mapping[str, Any],
        **shared: str,
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """Runs the items in requests of up to `size`. Gives each request's number of items, and its outputs."""
        rows = listed(items)
        for first in range(0, len(rows), size):
            part = [read(item) for item in rows[first : first + size]]
            try:
                outputs = self._core.run({name: part, **shared}, parameters, None)
            except InvalidArgument as error:
                if first == 0:
                    raise
                raise InvalidArgument(f"counting from item {first}: {error}") from None
            yield len(part), outputs
