"""com.microsoft.Tokenizer, alone and in what scikit-learn exports."""

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import linear_model, pipeline
from sklearn.feature_extraction import text

TEXTS = np.array(["Hello  wörld, it's ß;x", "", "a ball;all b ", ";;"], object)
REVIEWS = [
    "The food was good, and the room was warm",
    "Good wine. GOOD bread!",
    "a warm welcome and good soup",
    "The soup was cold, and the bread was bad",
    "Bad wine; bad, bad room",
    "a cold welcome",
]


@pytest.fixture
def tokenizer(node):
    return lambda texts, **options: node(
        "com.microsoft.Tokenizer", texts, **{"mark": 0, "mincharnum": 1, "pad_value": "#"} | options
    )


@pytest.mark.parametrize(("mark", "mincharnum"), [(0, 1), (1, 2)])
@pytest.mark.parametrize(
    "rule",
    [
        *({"separators": patterns} for patterns in [[" "], ["[ ,]+", ";", "l"], ["a|a b"], [r"\b"]]),
        *({"tokenexp": pattern} for pattern in [r"\b\w\w+\b", r"\pL+", "l|ll", "a*"]),
    ],
    ids=str,
)
def test_tokenizer(agree, tokenizer, rule, mark, mincharnum):
    agree(*tokenizer(TEXTS.reshape(2, 2), mark=mark, mincharnum=mincharnum, **rule))


@pytest.mark.parametrize("rule", [{"separators": [""]}, {"tokenexp": "."}], ids=str)
def test_each_character_is_a_token(agree, tokenizer, rule):
    agree(*tokenizer(np.array(["é\nß", "a"], object), mark=1, **rule))


@pytest.mark.parametrize(("texts", "shape"), [([" ", ""], (2, 0)), ([], (0,)), ([[], []], (2, 0))])
def test_no_tokens_leave_no_marks(run, tokenizer, texts, shape):
    assert run(*tokenizer(np.array(texts, object), mark=1, separators=[" "]))["y"].shape == shape


def test_a_wrong_pattern_is_refused(refusal, tokenizer):
    assert "pattern is not valid" in refusal(*tokenizer(TEXTS, tokenexp="(a"))
    assert "either 'separators' or 'tokenexp'" in refusal(*tokenizer(TEXTS))


def test_text_that_is_not_utf8_is_refused(refusal, tokenizer):
    model, _ = tokenizer(TEXTS[:1], tokenexp="a", fed=0)
    model.graph.initializer[0].string_data[0] = b"caf\xe9"
    model.graph.input.append(onnx.helper.make_tensor_value_info("unread", onnx.TensorProto.FLOAT, []))
    assert "not valid UTF-8" in refusal(model, {"unread": np.float32(0)})


@pytest.mark.parametrize(
    "vectorizer",
    [text.TfidfVectorizer(), text.TfidfVectorizer(ngram_range=(1, 2)), text.CountVectorizer()],
    ids=["words", "pairs", "counts"],
)
@pytest.mark.parametrize("texts", [["GOOD warm soup!", "the wine was bad", "", "unheard of"], ["?"]], ids=len)
def test_a_classifier_of_text(run, vectorizer, texts):
    fitted = pipeline.make_pipeline(vectorizer, linear_model.LogisticRegression()).fit(REVIEWS, [1, 1, 1, 0, 0, 0])
    model = to_onnx(fitted, initial_types=[("x", StringTensorType([None, 1]))], options={"zipmap": False})
    for flags in [[], ["--no-optimize"]]:
        outputs = run(model, {"x": np.array(texts, object)[:, None]}, *flags)
        np.testing.assert_allclose(outputs["probabilities"], fitted.predict_proba(texts), atol=1e-5)
