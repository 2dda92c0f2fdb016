"""ai.onnx.ml, mostly through what scikit-learn, LightGBM and XGBoost export."""

import json

import lightgbm
import numpy as np
import onnx
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, impute, linear_model, pipeline, preprocessing, svm, tree
from sklearn.feature_extraction import DictVectorizer

FEATURES, SPECIES = datasets.load_iris(return_X_y=True)
FEATURES = FEATURES.astype(np.float32)
TARGETS = {
    "three classes": SPECIES,
    "two classes": SPECIES % 2,
    "named classes": np.array(["setosa", "versicolor", "virginica"])[SPECIES],
    "a number": FEATURES @ [1, -2, 3, 0.5],
    "two numbers": FEATURES[:, :2] * FEATURES[:, 2:],
}
CLASSIFIERS = [
    ensemble.RandomForestClassifier(7, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
    tree.DecisionTreeClassifier(random_state=0),
    linear_model.LogisticRegression(max_iter=500),
    svm.LinearSVC(),
    svm.SVC(kernel="rbf"),
    svm.SVC(kernel="poly", degree=2),
    svm.SVC(kernel="rbf", probability=True, random_state=0),
]
OTHERS = [
    (ensemble.ExtraTreesRegressor(5, random_state=0), "two numbers"),
    (ensemble.GradientBoostingRegressor(n_estimators=5), "a number"),
    (linear_model.Ridge(), "two numbers"),
    (svm.SVR(kernel="sigmoid", gamma=0.01), "a number"),
    (svm.OneClassSVM(), "a number"),
    (preprocessing.StandardScaler(), "a number"),
    (preprocessing.Binarizer(threshold=3), "a number"),
    *((preprocessing.Normalizer(norm), "a number") for norm in ["l1", "l2", "max"]),
    (preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"), "a number"),
]
CLASSES = ["three classes", "two classes", "named classes"]

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


@pytest.fixture
def rows(random):
    return (FEATURES[::4] + random.normal(0, 0.3, FEATURES[::4].shape)).astype(np.float32)


def with_holes(rows, random):
    return np.where(random.random(rows.shape) < 0.2, np.float32("nan"), rows)


@pytest.mark.parametrize(("estimator", "target"), [(e, t) for e in CLASSIFIERS for t in CLASSES] + OTHERS, ids=str)
def test_scikit_learn(agree, rows, estimator, target):
    agree(to_onnx(estimator.fit(FEATURES, TARGETS[target]), FEATURES), {"X": rows}, 1e-4)


@pytest.mark.parametrize("target", ["three classes", "two classes"])
def test_a_linear_svm_gives_the_probabilities_that_its_author_saw(run, rows, target):
    """ONNX Runtime is no judge here: it sums the support vectors in float32, and is off by more than 1e-4."""
    estimator = svm.SVC(kernel="linear", probability=True, random_state=0).fit(FEATURES, TARGETS[target])
    outputs = run(to_onnx(estimator, FEATURES, options={"zipmap": False}), {"X": rows})
    np.testing.assert_allclose(outputs["probabilities"], estimator.predict_proba(rows), atol=2e-5)


def test_a_pipeline_that_fills_in_missing_values(agree, rows, random):
    steps = pipeline.make_pipeline(
        impute.SimpleImputer(), preprocessing.MinMaxScaler(), linear_model.LogisticRegression()
    )
    agree(to_onnx(steps.fit(FEATURES, SPECIES), FEATURES), {"X": with_holes(rows, random)})


@pytest.mark.parametrize(
    "encoder", [preprocessing.OneHotEncoder(handle_unknown="ignore"), preprocessing.OrdinalEncoder()], ids=str
)
def test_encoders_of_strings(agree, encoder):
    words = np.array([["red", "small"], ["grün", "large"], ["blue", "small"]])
    agree(to_onnx(encoder.fit(words), words), {"X": np.array([["grün", "small"], ["mauve", "large"]], object)})


@pytest.mark.parametrize("target", ["three classes", "two classes", "a number"])
@pytest.mark.parametrize("library", [lightgbm, xgboost], ids=lambda library: library.__name__)
def test_boosted_trees_with_missing_values(agree, rows, random, library, target):
    kind = "Regressor" if target == "a number" else "Classifier"
    estimator = getattr(library, ("LGBM" if library is lightgbm else "XGB") + kind)(n_estimators=8, n_jobs=1)
    estimator.fit(with_holes(FEATURES, random), TARGETS[target])
    convert = getattr(onnxmltools, f"convert_{library.__name__}")
    agree(convert(estimator, initial_types=[("X", FloatTensorType([None, 4]))]), {"X": with_holes(rows, random)})


def test_a_forest_runs_on_the_cpu_executor(run, steps, rows):
    run(to_onnx(CLASSIFIERS[0].fit(FEATURES, SPECIES), FEATURES), {"X": rows})
    assert ("Trees", "cpu") in steps()


def test_a_map_goes_in_and_labelled_probabilities_come_out(cameo, tmp_path):
    from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType

    samples = [{"hot": 1.0, "wet": 2.0}, {"cold": 3.0}]
    steps = pipeline.make_pipeline(DictVectorizer(), linear_model.LogisticRegression()).fit(samples, ["tea", "ice"])
    declared = DictionaryType(StringTensorType([1]), FloatTensorType([1]))
    onnx.save(to_onnx(steps, initial_types=[("weather", declared)]), tmp_path / "model.onnx")
    (tmp_path / "in.json").write_text('{"wet": 2, "unheard of": 9, "cold": 0.5}')
    outputs = json.loads(cameo("run", tmp_path / "model.onnx", "-i", tmp_path / "in.json", "--json").stdout)
    ice, tea = steps.predict_proba([{"wet": 2, "cold": 0.5}])[0]
    assert outputs == {"output_label": ["tea"], "output_probability": [pytest.approx({"ice": ice, "tea": tea})]}


@pytest.mark.parametrize(("form", "expected"), [("DENSE", [5, 7]), ("SPARSE", [0, 5, 0, 7])])
def test_cast_map_orders_by_key(cameo, save_model, tmp_path, form, expected):
    model = save_model(f"""g (map(int64, float) x) => (int64[1, n] y) {{
        y = ai.onnx.ml.CastMap<cast_to = "TO_INT64", map_form = "{form}", max_map = 4>(x) }}""")
    (tmp_path / "in.json").write_text('{"3": 7, "1": 5}')
    assert json.loads(cameo("run", model, "-i", tmp_path / "in.json", "--json").stdout) == {"y": [expected]}


def stumps(modes, votes="target", **changes):
    """One tree for each mode. Tree i compares feature 0 with 1, and votes 2**i if that holds and -0.25 if not."""
    trees = range(len(modes))
    return {
        "nodes_treeids": [i for i in trees for _ in range(3)],
        "nodes_nodeids": [0, 1, 2] * len(modes),
        "nodes_modes": [name for mode in modes for name in (f"BRANCH_{mode}", "LEAF", "LEAF")],
        "nodes_featureids": [0, 0, 0] * len(modes),
        "nodes_values": [1.0, 0.0, 0.0] * len(modes),
        "nodes_truenodeids": [1, 0, 0] * len(modes),
        "nodes_falsenodeids": [2, 0, 0] * len(modes),
        f"{votes}_treeids": [i for i in trees for _ in range(2)],
        f"{votes}_nodeids": [1, 2] * len(modes),
        f"{votes}_ids": [0, 0] * len(modes),
        f"{votes}_weights": [weight for i in trees for weight in (2.0**i, -0.25)],
    } | changes


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_comparison_at_its_edges(agree, node, aggregate, dtype):
    one = dtype(1)
    x = np.array([[-np.inf], [np.nextafter(one, 0)], [one], [np.nextafter(one, 2)], [np.inf], [np.nan]], dtype)
    modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
    trees = stumps(modes, nodes_missing_value_tracks_true=[nan for nan in (1, 0, 0, 1, 0, 1) for _ in range(3)])
    agree(*node("ai.onnx.ml.TreeEnsembleRegressor", x, n_targets=1, aggregate_function=aggregate, **trees))


def test_two_classes_share_one_score(run, node):
    trees = stumps(
        ["LEQ"], "class", class_weights=[2.0, 0.0], classlabels_strings=["no", "yes"], post_transform="LOGISTIC"
    )
    outputs = run(*node("ai.onnx.ml.TreeEnsembleClassifier", np.float32([[0], [5]]), outputs=["y", "z"], **trees))
    assert outputs["y"].tolist() == ["yes", "no"]
    np.testing.assert_allclose(outputs["z"], [[0.1192029, 0.8807971], [0.5, 0.5]], 1e-6)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "circle"),
        ({"nodes_truenodeids": [9, 0, 0]}, "no node 9"),
        ({"nodes_featureids": [7, 0, 0]}, "features"),
        ({"target_ids": [0, 3]}, "target 3"),
        ({"nodes_values": [1.0]}, "nodes_values"),
    ],
)
def test_a_damaged_tree_is_refused(cameo, node, tmp_path, changes, words):
    model, _ = node("ai.onnx.ml.TreeEnsembleRegressor", np.float32([[0]]), **stumps(["LEQ"], **changes))
    onnx.save(model, tmp_path / "model.onnx")
    assert words in cameo("check", tmp_path / "model.onnx", status=1).stdout


@pytest.mark.parametrize("transform", ["SOFTMAX", "SOFTMAX_ZERO", "LOGISTIC", "PROBIT"])
def test_transforms(agree, node, transform):
    weights = [1.0, 0.0, 0.0, 1.0, 0.0, 0.0] if transform != "PROBIT" else [1.0, 0.0, 0.0, 1.0, 0.5, 0.5]
    x = np.float32([[0.1, 0.9], [0.7, 0.3]])
    agree(*node("ai.onnx.ml.LinearRegressor", x, targets=3, coefficients=weights, post_transform=transform), 1e-4)


def test_label_encoder_matches_nan(run, node):
    x = np.float32([2, np.nan, 7, -1])
    encoder = node("ai.onnx.ml.LabelEncoder", x, keys_floats=[np.nan, 2, -1], values_strings=["none", "two", "minus"])
    assert run(*encoder)["y"].tolist() == ["two", "none", "_Unused", "minus"]


@pytest.mark.parametrize("x", [np.array([20, 5, 10]), np.array(["b", "c", "a"], object)])
def test_category_mapper_goes_both_ways(agree, node, x):
    agree(*node("ai.onnx.ml.CategoryMapper", x, cats_int64s=[10, 20], cats_strings=["a", "b"]))


def test_feature_vectorizer_pads_and_crops(agree, node):
    x = np.float32([[1, 2], [3, 4]])
    agree(*node("ai.onnx.ml.FeatureVectorizer", x, x * 10, fed=2, inputdimensions=[3, 1]))


def test_an_unknown_category_is_named(cameo, save_model, tmp_path):
    model = save_model(
        """g (string[n] x) => (float[n, 1] y) { y = ai.onnx.ml.OneHotEncoder<cats_strings = ["a"], zeros = 0>(x) }"""
    )
    (tmp_path / "in.json").write_text('["a", "zebra"]')
    assert "zebra" in cameo("run", model, "-i", tmp_path / "in.json", status=1).stderr
