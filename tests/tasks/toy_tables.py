"""A scikit-learn pipeline for numbers, categories and free text, all with missing cells."""

import functools

import numpy as np
import pandas as pd
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

CLEAN = """\
id,age,income,city,note
1,34,52000.5,Zürich,"good, very good"
2,,1234.25,Paris,bad service
3,51,,,"slow and ""fine""\"
4,28,0.125,São Paulo,
5,60,125000.75,Oslo,good service
"""


@functools.cache
def pipeline():
    numbers = np.random.default_rng(0)
    cities = np.array(["Zürich", "Paris", "São Paulo", np.nan], object)
    words = ["good", "bad", "service", "slow", "very", "fine"]
    rows = pd.DataFrame(
        {
            "age": numbers.choice([np.nan, *range(20, 70)], 200),
            "income": numbers.uniform(0, 1e5, 200),
            "city": numbers.choice(cities, 200),
            "note": [" ".join(numbers.choice(words, 3)) for _ in range(200)],
        }
    )
    features = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "income"]),
        (OneHotEncoder(handle_unknown="ignore"), ["city"]),
        (TfidfVectorizer(), "note"),
    )
    return make_pipeline(features, LogisticRegression()).fit(rows, numbers.choice(["leaves", "stays"], 200))


def churn(path):
    types = [(name, FloatTensorType([None, 1])) for name in ["age", "income"]]
    types += [(name, StringTensorType([None, 1])) for name in ["city", "note"]]
    model = to_onnx(pipeline(), initial_types=types, options={TfidfVectorizer: {"locale": "C"}})
    path.write_bytes(model.SerializeToString())
    return path


def predictions(rows):
    """Returns scikit-learn's labels, and its probabilities of leaving."""
    rows = rows.fillna({"note": ""})
    return list(pipeline().predict(rows)), pipeline().predict_proba(rows)[:, 0]
