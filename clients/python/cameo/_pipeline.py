"""A model with its task, which takes what people have in place of tensors."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import InvalidArgument
from ._installation import certificate_authorities
from ._options import Precision, model_options

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Parameter = bool | int | float | str | None


@cache
def _prepare_downloads() -> None:
    _core.set_certificate_authorities(os.fsencode(certificate_authorities()))


def load(
    source: str | os.PathLike[str], *, threads: int = 0, device: str = "cpu", precision: Precision = "f32"
) -> Pipeline:
    """Loads a model with its task, from FOLDER[:VARIANT], an .onnx file or hf://ORG/NAME[@REVISION][:VARIANT].

    The options are the command's. With 0 threads, a run may use every CPU.
    """
    _prepare_downloads()
    core = _core.Pipeline(os.fsencode(source), model_options(threads, device, precision))
    for warning in core.warnings():
        warnings.warn(f"{os.fspath(source)}: {warning}", stacklevel=2)
    return Pipeline(core)


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _texts(texts: str | Iterable[str]) -> list[str]:
    rows = [texts] if isinstance(texts, str) else list(texts)
    for number, text in enumerate(rows):
        if not isinstance(text, str):
            raise InvalidArgument(f"text {number} is {type(text).__name__}, not str")
    return rows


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
        vectors = self._run_rows("embedding", {"text": _texts(texts)}, parameters)
        return vectors[0] if isinstance(texts, str) else vectors

    def rerank(
        self, query: str, texts: Iterable[str], *, raw_scores: bool = False, truncate: bool = False
    ) -> NDArray[np.float32]:
        """Returns how well each text answers the query, from 0 to 1, in the order of the texts."""
        self._require("rerank", "reranking")
        rows = _texts(texts)
        columns = {"query": _texts([query]) * len(rows), "text": rows}
        return self._run_rows("score", columns, {"raw_scores": raw_scores, "truncate": truncate})

    def classify(self, items: Any, *, raw_scores: bool = False, truncate: bool = False) -> Any:
        """Returns a dict of each label's score for each text, with the best label first."""
        self._require("classify", "text-classification")
        scores = self._run_rows(
            "scores", {"text": _texts(items)}, _given(raw_scores=raw_scores or None, truncate=truncate)
        )
        labels = self._core.outputs()[-1].labels
        answers = [dict(sorted(zip(labels, row, strict=True), key=lambda pair: -pair[1])) for row in scores.tolist()]
        return answers[0] if isinstance(items, str) else answers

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

    def _run_rows(self, output: str, columns: Mapping[str, list[Any]], parameters: Mapping[str, Any]) -> NDArray[Any]:
        """Runs any number of rows, although a request to a task has a limit."""
        import numpy as np

        count = len(next(iter(columns.values())))
        if count == 0:
            (shape,) = (port.shape for port in self._core.outputs() if port.name == output)
            return np.empty([0 for _ in shape or [0]], np.float32)
        parts = []
        for first in range(0, count, _core.MAX_ROWS):
            inputs = {name: rows[first : first + _core.MAX_ROWS] for name, rows in columns.items()}
            try:
                parts.append(self._core.run(inputs, parameters, None)[output])
            except InvalidArgument as error:
                if first == 0:
                    raise
                raise InvalidArgument(f"counting from item {first}: {error}") from None
        return np.concatenate(parts)
