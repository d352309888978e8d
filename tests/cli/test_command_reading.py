"""Files as people and spreadsheets save them give the library's rules, or name their fault."""

import csv
import gzip
import unicodedata
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from command_case import Command, clinic, pipeline, rules_of

pa = pytest.importorskip("pyarrow")

from adawhips.cli.io import files  # noqa: E402
from adawhips.cli.io.cells import BadCell, Notation  # noqa: E402
from adawhips.cli.io.csv_files import CsvFile  # noqa: E402

X, Y = clinic()
CLEAN = X.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("clinic"), pipeline().fit(X, Y)
    joblib.dump(model, folder / "model.joblib")
    (folder / "clean.csv").write_bytes(CLEAN.encode())
    return folder, model, rules_of(model, X)


@pytest.fixture
def command(saved, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    return Command(capfd, saved[0] / "model.joblib", saved[0] / "clean.csv", "--trust")


def written(content, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def with_cell(column, text, row=3, **how):
    rows = X.astype({column: object})
    rows.loc[row, column] = text
    return written(rows.to_csv(index=False, **how))


SAME = {
    "clean": CLEAN,
    "byte-order mark, CRLF, all quoted": "\ufeff"
    + X.to_csv(index=False, quoting=1, lineterminator="\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "semicolons, decimal commas": X.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": X.to_csv(index=False, decimal=","),
    "tabs": X.to_csv(index=False, sep="\t"),
    "separator line": "sep=;\n" + X.to_csv(index=False, sep=";"),
    "title rows": f'"Clinic, by\nage"\n\nage,all,,,,\n{CLEAN}',
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n,,\n", 5) + ", ,,,,\n\n",
    "header case and padding": f" {HEADER.upper().replace(',', ' , ')}\n{BODY}",
    "padded cells": CLEAN.replace(",", " , "),
    "other columns and order": X.iloc[:, ::-1].assign(note='5" nail,\nsee "x"').to_csv(),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "accents apart": unicodedata.normalize("NFD", CLEAN),
    "spelled gaps": X.to_csv(index=False, na_rep="#N/A"),
    "question marks": X.to_csv(index=False, na_rep=" ? "),
    "whole numbers with points": X.astype({"grade": float, "age": float}).to_csv(index=False),
    "spreadsheet truth": CLEAN.replace("True", "TRUE").replace("False", "FALSE"),
    "no final line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_saved_file_gives_the_rules_of_the_frame(command, saved, variant):
    assert command.rules(reference=written(SAME[variant])) == saved[2]


def test_the_clinic_has_rules_that_a_misreading_would_change(saved):
    assert all(any(part in rule for rule in saved[2]) for part in ("NA", '"01"', "grade", "dose"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_has_to_be_named(command, saved, encoding):
    name = written(CLEAN.encode(encoding))
    assert "--encoding" in command.error(reference=name)
    assert command.rules(f"--encoding={encoding}", reference=name) == saved[2]


def test_a_bad_byte_far_down_is_reported(command):
    assert "--encoding" in command.error(data=written((CLEAN + BODY * 9).encode() + b"\xe9\n"))


def test_parquet_and_compressed_csv(command, saved):
    X.astype({"region": "category", "grade": "int8"}).to_parquet("in.PARQUET")
    assert command.rules(reference="in.PARQUET") == saved[2]
    assert command.rules(data=written(gzip.compress(CLEAN.encode()), "in.csv.gz")) == saved[2]
    X.assign(age=pd.Timestamp(0)).to_parquet("dates.parquet")
    assert "row 1, column 'age'" in command.error(data="dates.parquet")
    assert "as Parquet" in command.error(data=written(CLEAN, "text.parquet"))


def test_chunks_change_neither_rules_nor_line_numbers(command, saved, monkeypatch):
    monkeypatch.setattr(files, "CHUNK_CHARACTERS", 1500)
    monkeypatch.setattr(files, "CHUNK_CELLS", 800)
    X.to_parquet("in.parquet")
    assert command.rules(reference="in.parquet") == saved[2]
    text = "Title\n" + CLEAN.replace("\n", "\n  \n\n")
    found = command.output(reference=written(text))
    assert found.rule.tolist() == saved[2]
    assert found.row.tolist() == [str(row + 1) for row in range(len(X))]
    message = command.error(data=written(text + "old,1,EU,01,1,True\n"))
    assert f"line {text.count(chr(10)) + 1}, column 'age'" in message


def test_a_last_row_called_total_is_refused_whatever_its_figures(command):
    rows = X[:3].set_axis(["Ann", "Bob", "Total"])
    assert "totals" in command.error(data=written(rows.to_csv()))


def test_a_row_of_empty_cells_keeps_its_number(command):
    first, second = BODY.split("\n")[:2]
    found = command.output(data=written(f"{HEADER}\n{first}\n,,,,,\n\n{second}\n,,,,,\n"))
    assert found.row.tolist() == ["1", "3"]


@pytest.mark.parametrize(
    ("name", "figures", "is_totals"),
    [
        ("Total", X.sum, True),
        ("Gesamt", X.sum, True),
        ("Average", X.mean, True),
        ("Total knee", lambda numeric_only: X.iloc[0], False),
    ],
)
def test_a_closing_row_of_totals_is_refused(command, monkeypatch, name, figures, is_totals):
    monkeypatch.setattr(files, "CHUNK_CHARACTERS", 3000)
    age, dose = figures(numeric_only=True)[["age", "daily dose"]]
    text = (
        X.assign(name="someone").to_csv(index=False) + f"{age:.1f},{dose:.2f},EU,01,1,True,{name}"
    )
    assert command.run(data=written(text)) == is_totals
    assert ("line 242, looks like a row of totals" in command.said) == is_totals


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows"),
        (HEADER + "\n,,,,,\n", "no rows"),
        (BODY, "no header"),
        (X.drop(columns="ward").to_csv(), "lacks the columns 'ward'"),
        (CLEAN.replace("\n", ",age\n", 1), "more than one column named 'age'"),
        (f"{HEADER}\nyears,mg,,,,\n{BODY}", "line 2, column 'age', holds 'years'"),
        (f"{HEADER}\n50,1,5,EU,01,1,True\n{BODY}", "line 2, has 7 cells"),
        (f"{CLEAN}Total,240\n", "line 242, has 2 cells"),
        (X.assign(n="x").to_csv(index=False).replace(",x", ',"x', 1), "line 2, has a quote"),
        (X.assign(n="x").to_csv(index=False).replace(",x", ',"x', 2), "line 2, has a quote"),
        (f"{HEADER}\n\x1b[2J,1,EU,01,1,True\n", r"holds '\x1b[2J'"),
    ],
    ids=range(12),
)
def test_a_faulty_file_is_named_with_its_fault(command, content, cause):
    message = command.error(data=written(content))
    assert "in.csv" in message
    assert cause in message
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv"]


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("age", "#DIV/0!", "expected a number"),
        ("age", "1,234", "--decimal"),
        ("daily dose", "1,5", "--decimal"),
        ("region", "eu", "it knows 'EU'"),
        ("region", "n/a", "it knows 'NA'"),
        ("ward", "2", "it knows '02'"),
        ("grade", "high", "expected a number"),
        ("smoker", "2", "true or false"),
    ],
)
def test_a_faulty_cell_is_named_with_its_line(command, column, cell, cause):
    message = command.error(data=with_cell(column, cell))
    assert f"in.csv, line 5, column {column!r}" in message
    assert cause in message


@pytest.mark.parametrize("file", ["reference", "holdout", "data"])
@pytest.mark.parametrize(("cell", "cause"), [("", "a missing value"), ("inf", "inf")])
def test_a_row_that_the_model_refuses_is_named_by_its_line(command, file, cell, cause):
    message = command.error(**{file: with_cell("age", cell)})
    assert f"in.csv: line 5 has {cause}" in message
    assert "'age'" in message


def test_a_reference_that_the_pipeline_refuses_is_named(command):
    assert "in.csv" in command.error(reference=with_cell("daily dose", "inf", row=0))


@pytest.mark.parametrize(("cell", "options"), [("Asia", ()), ("eu", ["--keep-unseen"])])
def test_a_new_category_goes_to_the_model_with_a_warning(command, saved, cell, options):
    rows = X.assign(region=X.region.where(X.index != 3, cell))
    found = command.output(*options, data=with_cell("region", cell))
    assert found.rule.tolist() == rules_of(saved[1], X, rows)
    assert command.said.startswith("adawhips: warning: ")
    assert f"'region' holds {cell!r}" in command.said


@pytest.mark.parametrize("size", [1, 20, 100, 10_000])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_any_text_survives_any_chunk_boundary(tmp_path, monkeypatch, size, ending):
    monkeypatch.setattr(files, "CHUNK_CHARACTERS", size)
    rng, pieces = np.random.default_rng(size), ["a", "é", ",", '"', " ", "\n", "\r\n", "b" * 5]
    rows = [["x" + "".join(rng.choice(pieces, rng.integers(4))) for _ in "abc"] for _ in range(150)]
    path, starts = tmp_path / "in.csv", []
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator=ending).writerows([["a", "b", "c"], *rows])
    for row in [["header"], *rows]:
        starts.append((starts or [1])[-1] + 1 + "".join(row).count("\n"))
    chunks = list(CsvFile(path, "utf-8", lambda row: "a" in row).chunks([0, 1, 2]))
    columns = [
        [cell for chunk in chunks for cell in chunk.columns[j].to_pylist()] for j in range(3)
    ]
    assert columns == [list(column) for column in zip(*rows, strict=True)]
    assert [line for chunk in chunks for line in chunk.places] == starts[:-1]


def read_numbers(cells, separator, stated=None):
    notation, column = Notation(stated, separator), pa.array(cells)
    notation.learn_mark(column)
    return notation.numbers(column)


@pytest.mark.parametrize(
    ("cells", "separator", "stated", "expected"),
    [
        (["1.234", "-1e3", " 007 ", "\u22122"], ",", None, [1.234, -1000, 7, -2]),
        (["1,234", "0,5", None, "n/a"], ";", None, [1.234, 0.5, np.nan, np.nan]),
        (["1.234", "12.5"], ";", None, [1.234, 12.5]),
        (["1", "-2", "1e3", "TRUE"], ";", None, [1, -2, 1000, 1]),
        (["1,234", "1,234,567.5", "2.5"], ",", ".", [1234, 1234567.5, 2.5]),
        (["1.234", "1 234,5", "1,234", "1,5E+3"], ";", ",", [1234, 1234.5, 1.234, 1500]),
    ],
)
def test_numbers(cells, separator, stated, expected):
    np.testing.assert_array_equal(read_numbers(cells, separator, stated), expected)


@pytest.mark.parametrize(
    ("cells", "separator", "stated"),
    [
        (["1", "1,234"], ",", None),
        (["1", "1,234"], ";", None),
        (["1", "1.234"], ";", None),
        (["0,5", "1.234"], ";", None),
        (["0.5", "1,5"], "\t", None),
        (["1", "1,5"], ",", "."),
        (["1", "1.5"], ";", ","),
        (["1", "5%"], ",", None),
    ],
)
def test_unclear_numbers_are_never_guessed(cells, separator, stated):
    with pytest.raises(BadCell) as caught:
        read_numbers(cells, separator, stated)
    assert caught.value.row == 1


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_every_float_survives_its_text(separator, mark):
    rng = np.random.default_rng(0)
    values = rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)
    cells = [repr(value).replace(".", mark) for value in values.tolist()]
    np.testing.assert_array_equal(read_numbers(cells, separator), values)
