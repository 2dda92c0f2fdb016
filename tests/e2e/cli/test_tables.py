"""A table gives the same predictions however it was saved, or an error that names the row and the column."""

import csv
import io
import json
import os
import resource
import subprocess
import unicodedata

import numpy as np
import pandas as pd
import pytest

import toy_tables
from toy_tables import CLEAN

FRAME = pd.read_csv(io.StringIO(CLEAN))
HEADER, BODY = CLEAN.split("\n", 1)
MATRIX = "g (float[n, 3] x) => (float[n, 3] y) { y = Identity(x) }"


def echo(kind):
    return f"g ({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}"


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return toy_tables.churn(tmp_path_factory.mktemp("tables") / "churn.onnx")


@pytest.fixture
def score(cameo, save_model, tmp_path):
    """Returns what is printed for a table or, if a failing status is given, the error."""

    def run(model, table, *flags, name="rows.csv", status=0, **options):
        (tmp_path / name).write_bytes(table if isinstance(table, bytes) else table.encode())
        path = save_model(model) if isinstance(model, str) else model
        process = cameo("run", path, "-i", name, *flags, status=status, cwd=tmp_path, **options)
        return process.stderr if status else process.stdout

    return run


SPELLINGS = {
    "clean.csv": CLEAN,
    "excel.csv": "\ufeff" + FRAME.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n"),
    "mac.CSV": unicodedata.normalize("NFD", CLEAN).replace("\n", "\r").rstrip(),
    "tabs.tsv": FRAME.to_csv(sep="\t", na_rep="NA").replace("Paulo\tNA", "Paulo\t"),
    "quoted.csv": FRAME.to_csv(quoting=csv.QUOTE_ALL, index=False).replace("Paris", " Paris "),
    "reversed.csv": FRAME.iloc[:, ::-1].to_csv(),
    "titles.csv": f"Age,,,,\nExported,2024,,,\n\n{HEADER.upper().replace(',', ' , ')}\n{BODY},,,,\n  \n",
    "separator.csv": "sep=,\n" + CLEAN.replace("\n", ",\n\n"),
    "thousands.csv": CLEAN.replace("1234.25", '"1,234.25"').replace("52000.5", "5.20005E+4"),
    "points.csv": FRAME.to_csv(sep=";", decimal=",").replace("1234,", "1.234,").replace("52000", "52\u00a0000"),
    "utf-16.tsv": FRAME.to_csv(sep="\t").encode("utf-16"),
    "big-endian.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "shouted.csv": CLEAN.replace("Paris", "PARIS.").replace("Zürich", "zürich\u00a0"),
    "wide.csv": CLEAN.replace("1234.25", "\uff11\uff12\uff13\uff14\uff0e25").replace("Paris", "\uff30aris"),
    "totals.csv": CLEAN + "Total,173,178235.6,,\n",
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "fenced.json": f"```json\n{FRAME.to_json(orient='records')}\n```",
    "utf-16.json": FRAME.to_json(orient="records", force_ascii=False).encode("utf-16"),
    "nested.json": FRAME.assign(tags=[[{"age": 1}, []]] * 5).iloc[:, ::-1].to_json(orient="records"),
    "records.json": FRAME.to_json(orient="records", indent=2),
    "lines.jsonl": FRAME.to_json(orient="records", lines=True).replace('"age":null,', ""),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_scikit_learns_predictions(score, churn, name):
    result = pd.read_csv(io.StringIO(score(churn, SPELLINGS[name], "--keep=id", name=name)))
    assert list(result) == ["id", "output_label", "output_probability.leaves", "output_probability.stays"]
    labels, probabilities = toy_tables.predictions(FRAME)
    assert (list(result["id"]), list(result["output_label"])) == ([1, 2, 3, 4, 5], labels)
    np.testing.assert_allclose(result["output_probability.leaves"], probabilities, atol=1e-6)


@pytest.mark.parametrize(
    ("table", "text"),
    [
        (CLEAN.replace("1234.25", "#DIV/0!"), "row 3, column 'income': '#DIV/0!' is not a number"),
        (CLEAN.replace("\n", "\r\n\r\n").replace("1234.25", "1e39"), "row 5, column 'income': float32 cannot hold"),
        (CLEAN.replace("1234.25", '"12,5"'), "row 3, column 'income': '12,5' is not a number with a decimal point"),
        (CLEAN.replace("1234.25", "12,5"), "row 3 has 6 cells, but row 1 has 5"),
        (CLEAN[:-15], "row 6 has 4 cells"),
        (CLEAN.replace("bad service", '5" nail'), "row 3, column 5: a quote is out of place"),
        (CLEAN + '6,1,1,Oslo,"open', "row 7, column 5: its quote is never closed"),
        (CLEAN + "Total,173,99,,\n", "row 7 looks like a row of totals, but does not add up"),
        (CLEAN.replace("income", "wage"), "no column named income; its columns are id, age, wage"),
        (CLEAN.replace("id,", "age,"), "columns 1 and 2 could both be 'age'"),
        (CLEAN.encode("cp1252"), "row 2, column 'city': 'Z\\xfcrich' is not UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "not valid UTF-16 at byte"),
        (CLEAN.replace("1234.25", "10²"), "'10²' is not a number"),
        (HEADER, "no rows"),
        ("", "no rows"),
        ('[{"age": 1, "income": [2]}]', "record 1: 'income' must be a single value"),
        ('[{"age": 1}]', "no column named income, city, note"),
        (FRAME.to_json(orient="records")[:-1], "record 6: it is not valid JSON"),
    ],
    ids=lambda value: value[:30] if "\n" not in str(value) and isinstance(value, str) else "",
)
def test_a_fault_is_named_and_nothing_is_saved(score, churn, tmp_path, table, text):
    (tmp_path / "scores.csv").write_text("old")
    assert text in score(churn, table, "-o", "scores.csv", status=1)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["rows.csv", "scores.csv"]
    assert (tmp_path / "scores.csv").read_text() == "old"


def test_a_late_fault_leaves_no_part_of_the_result(score, tmp_path):
    lookup = "g (int64[n] x) => (float[n] y) <float[1] table = {1}> { y = Gather(table, x) }"
    assert "rows.csv: row 1002: " in score(lookup, "x\n" + "0\n" * 1000 + "5\n0\n", "-o", "scores.csv", status=1)
    assert "would overwrite" in score(lookup, "x\n0\n", "-o", "./rows.csv", status=1)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "rows.csv"]


def test_an_interrupted_run_leaves_nothing(cameo_binary, save_model, tmp_path):
    os.mkfifo(tmp_path / "rows.csv")
    command = [cameo_binary, "run", save_model(echo("float")), "-i", "rows.csv", "-o", "scores.csv"]
    with subprocess.Popen(command, cwd=tmp_path) as process, (tmp_path / "rows.csv").open("wb", 0) as pipe:
        pipe.write(b"1\n" * (2 << 20))  # The pipe holds far less, so most of this has been scored.
        process.kill()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.onnx", "rows.csv"]


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ("1.5,2,\n4,5,6\n", []),
        ("1,5;2;\n4;5;6\n", []),
        ("Flowers,,\n\na,b,c\n1.5,2,NA\n4,5,6\n", []),
        ("Rows,2,\na,b,c\n1.5,2,NA\n4,5,6\n", []),
        (",0,1,2\n0,1.5,2,\n1,4,5,6\n", []),
        ("0,1,2\n1.5,2,\n4,5,6\n", ["--header=yes"]),
        ("c,id,B,a\n,7,2,1.5\n6,8,5,4\n", ["--columns=a,b,c"]),
        ('[{"a": 1.5, "b": 2, "c": null}, {"c": 6, "b": "5", "a": 4}]', []),
    ],
)
def test_a_matrix_takes_the_columns_in_order(score, table, flags):
    assert score(MATRIX, table, *flags) == "y.0,y.1,y.2\n1.5,2.0,\n4.0,5.0,6.0\n"


def test_a_matrix_is_never_filled_by_a_guess(score):
    assert score(MATRIX, "a,y,b,c\n1,cat,2,3\n", "--keep=y") == "input.y,y.0,y.1,y.2\ncat,1.0,2.0,3.0\n"
    assert score(MATRIX, "5,6,7\n1,2,3\n", "--keep=1") == "1,y.0,y.1,y.2\n5,5.0,6.0,7.0\n1,1.0,2.0,3.0\n"
    assert "--columns" in score(MATRIX, "id,a,b,c\n1,2,3,4\n", status=1)
    assert "--header" in score(MATRIX, "0,1,2\n1,2,3\n", status=1)
    assert "--header" in score(MATRIX, "age,2020,2021\n1,2,3\n", status=1)
    assert "row 1, column '1'" in score(MATRIX, "?,?,?\n1,2,3\n", status=1)
    assert score(MATRIX, "inf,inf,inf\n1,2,3\n").count("\n") == 3
    assert "--decimal" in score(MATRIX, '[{"a": 1.234, "b": 2, "c": 3}]', "--decimal=comma", status=1)
    assert "--header" in score(echo("string"), "a\nb\n", status=1)
    assert "row 2, column 'a'" in score(MATRIX, "a,b,c\nm,m,m\n1,2,3\n", status=1)
    assert "--decimal" in score(MATRIX, "1.234;2;3\n", status=1)
    assert score(MATRIX, "1.234;2;3\n", "--decimal=comma").endswith("\n1234.0,2.0,3.0\n")
    assert "takes no table" in score("g (float[n, 2, 2] x) => (y) { y = Neg(x) }", "1\n", status=1)


def test_a_single_column_may_have_decimal_commas(score):
    assert score(echo("float"), "price\n1,5\n\u22122,5\n", "--decimal=comma") == "y\n1.5\n-2.5\n"


@pytest.mark.parametrize(("encoding", "text"), [("windows-1252", "€ü"), ("Shift_JIS", "表"), ("utf-16le", "a😀")])
def test_an_encoding_can_be_named(score, encoding, text):
    # The file has several blocks, which end in the middle of characters.
    body = (text * 500 + "\n") * 1500
    assert score(echo("string"), ("x\n" + body).encode(encoding), "--encoding", encoding) == "y\n" + body
    assert score(echo("string"), f"\ufeffx\n{text}", "--encoding", encoding) == f"y\n{text}\n"
    assert "no encoding" in score(echo("string"), "x\na", f"--encoding={encoding}//IGNORE", status=1)


def test_only_a_last_row_that_adds_up_is_left_out(score):
    def values(rows):
        return [row["y"] for row in json.loads(score(echo("int32"), "name,x\n" + rows, "--json"))]

    assert values("a,1\n" * 300 + "Total,300\n") == [1] * 300
    assert values("men,1\nwomen,2\nTotal,3\nboys,4\n") == [1, 2, 3, 4]
    assert values("Total,7\n") == [7]
    assert score(echo("string"), "x\na\nb\nsum\n") == "y\na\nb\nsum\n"


def test_the_inputs_type_decides_how_a_cell_is_read(score):
    assert score(echo("int64"), "x\n9007199254740993\n12.0\nTRUE\n").split() == ["y", "9007199254740993", "12", "1"]
    assert score(echo("string"), 'x\n007\n""\n\nNA\n') == 'y\n007\n""\nNA\n'
    assert score(echo("bool"), "x\nFalse\n1\n") == "y\nfalse\ntrue\n"
    for kind, cell, text in [("int64", "1.5", "not an integer"), ("int8", '""', "missing"), ("uint8", "256", "hold")]:
        error = score(echo(kind), f"x\n{cell}\n", status=1)
        assert "row 2, column 'x'" in error and text in error


def test_a_category_is_given_as_the_model_spells_it(score):
    graph = 'g (string[n] x) => (y) { y = ai.onnx.ml.OneHotEncoder<cats_strings = [" Private", "NA", "nan"]>(x) }'
    rows = json.loads(score(graph, 'x\n Private\nNA\n""\nOther\n', "--json"))
    assert [row["y"] for row in rows] == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize(("categories", "cell"), [('"mW", "MW", "kW"', "KW"), ('"None", "Some"', "NONE")])
def test_a_look_alike_is_refused_if_its_spelling_may_matter(score, categories, cell):
    graph = f"g (string[n] x) => (y) {{ y = ai.onnx.ml.OneHotEncoder<cats_strings = [{categories}]>(x) }}"
    assert f"row 2, column 'x': '{cell}' may mean" in score(graph, f"x\n{cell}\n", status=1)


def test_infinity_can_be_read_again(score):
    assert list(pd.read_csv(io.StringIO(score(echo("float"), "x\ninf\n1\n")))["y"]) == [np.inf, 1]
    assert score(echo("float"), "x\n-1e999\n1e999\n1e-999\n") == "y\n-1e999\ninf\n0.0\n"
    assert json.loads(score(echo("float"), "x\ninf\n-inf\n", "--json")) == [{"y": np.inf}, {"y": -np.inf}]


def test_no_cell_becomes_a_formula(score):
    texts = ["=1+1", "+A1", "-A1", "@SUM(A1)", "a;=1", "a\n =1", "-5", "a-b", "-inf"]
    table = pd.DataFrame({"x": texts, "=id": [f" {text}" for text in texts]}).to_csv(quoting=csv.QUOTE_ALL)
    header, *rows = csv.reader(io.StringIO(score(echo("string"), table, "--keep", "=id")))
    safe = ["'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "a;'=1", "a\n '=1", "-5", "a-b", "'-inf"]
    assert (header, rows) == (["'=id", "y"], [[f" {text}", text] for text in safe])
    assert [row["y"] for row in json.loads(score(echo("string"), table, "--json"))] == texts
    assert score(echo("float"), "x\n-inf\n-1\n") == "y\n-1e999\n-1.0\n"


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (100 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


@pytest.mark.parametrize(
    ("name", "head", "row"), [("a.csv", "x,id\n", "1,{}\n"), ("a.jsonl", "", '{{"x":1,"id":"{}"}}\n')]
)
def test_a_table_larger_than_the_memory_goes_through(score, tmp_path, name, head, row):
    table = head + row.format("a" * 300) * 400_000
    score(echo("float"), table, "--keep=id", "-o", "out.csv", "--threads=1", name=name, preexec_fn=capped)
    assert (tmp_path / "out.csv").stat().st_size == len("id,y\n") + 400_000 * len("a" * 300 + ",1.0\n")
    for file in [name, "out.csv"]:
        (tmp_path / file).unlink()


@pytest.mark.parametrize(
    ("start", "filler", "text"),
    [
        ('x\n"', "a", "row 2, column 1: a cell may have 1048576 bytes"),
        ("x\n1", ",", "a row may have 65536 cells"),
        ('[{"x": "', "a", "a record may have 16777216 bytes"),
        ('[{"x": ', "[", "nested 64 deep"),
    ],
)
def test_a_table_past_a_limit_is_refused_under_a_cap(score, start, filler, text):
    assert text in score(echo("float"), start + filler * (20 << 20), "--threads=1", status=1, preexec_fn=capped)
