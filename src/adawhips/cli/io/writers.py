"""Write tables to a file, whole or not at all."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._runtime.extras import require

# The last four are the full-width signs, which East Asian spreadsheets also run.
_FORMULA = "^([\t\r\n]|[\\s\0]*[-=+@\uff1d\uff0b\uff0d\uff20])"
_JSON_ROWS = 8192  # whose text is built at once
to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def output_kind(path: Path, *others: str) -> str:
    """The end of the output's name: that of a table, or one of `others`."""
    if (kind := path.suffix.lower()) not in (kinds := [*TABLE_WRITERS, *others]):
        raise ValueError(f"--output is {path}; expected a name that ends in {', '.join(kinds)}.")
    if kind == ".html":
        require("jinja2", "cli")
    return kind


@contextmanager
def replacing(path: Path, inputs: Iterable[Path]) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only if the block ends well."""
    target = Path(os.path.realpath(path))  # write through a link, as a shell would
    if target.exists():
        if not target.is_file():
            raise ValueError(f"--output is {path}, which is not a file. Choose another name.")
        for other in inputs:
            if other.exists() and target.samefile(other):
                raise ValueError(
                    f"--output would overwrite the input {other}. Choose another name."
                )
    draft = target.with_name(f".adawhips-{uuid4().hex[:12]}.part")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        if draft.exists():
            draft.unlink()


def result_table(columns: Mapping[str, Any], fingerprint: str, threshold: float | None) -> pa.Table:
    """Some results, each with what traces it to its model."""
    arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
    n_rows = len(arrays["rule"])
    if threshold is not None:
        arrays["threshold"] = pa.array(np.full(n_rows, threshold))
    return pa.table(arrays | {"model_fingerprint": pa.repeat(fingerprint, n_rows)})


def _for_each_value(convert: Callable[[pa.Array], pa.Array], column: pa.ChunkedArray) -> pa.Array:
    """Rows share few rules, and so few texts and figures. Each is converted once."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return convert(encoded.dictionary).take(encoded.indices)


def _inert(texts: pa.Array, before: str = "'", after: str = "") -> pa.Array:
    """Text with an apostrophe before whatever a spreadsheet would run. Numbers stay numbers."""
    starts = pc.match_substring_regex(texts, _FORMULA)
    runs = pc.and_not(starts, pc.match_substring_regex(texts, r"^[+-]\d+(\.\d+)?$"))
    return pc.if_else(runs, pc.binary_join_element_wise(before, texts, after, ""), texts)


def _write_csv(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for number, table in enumerate(tables):
        columns = table.columns
        for at, column in enumerate(table.schema):
            if column.name == "rule":  # which means the same in brackets
                columns[at] = _for_each_value(lambda rules: _inert(rules, "(", ")"), columns[at])
            elif column.type == pa.string():
                columns[at] = _for_each_value(_inert, columns[at])
        safe = pa.table(columns, _inert(pa.array(table.column_names)).to_pylist())
        pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=number == 0))


def _write_parquet(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    from pyarrow import parquet

    first = next(tables := iter(tables))
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _json_values(values: pa.Array) -> pa.Array:
    if pa.types.is_integer(values.type):
        return values.cast(pa.string()).fill_null("null")
    if pa.types.is_floating(values.type):  # JSON has no infinity
        numbers = pc.if_else(pc.is_finite(values), values, None).to_pylist()
        return pa.array(["null" if number is None else repr(number) for number in numbers])
    return pa.array(map(to_json, values.to_pylist()), pa.string())


def _write_json_lines(tables: Iterable[pa.Table], file: BinaryIO) -> None:
    for table in tables:
        for start in range(0, len(table), _JSON_ROWS):
            pieces: list[Any] = []
            for name, column in zip(
                table.column_names, table.slice(start, _JSON_ROWS).columns, strict=True
            ):
                key = f"{', ' if pieces else '{'}{to_json(name)}: "
                pieces += [key, _for_each_value(_json_values, column)]
            lines = pc.binary_join_element_wise(*pieces, "}\n", "")
            file.write("".join(lines.to_pylist()).encode())


TABLE_WRITERS: dict[str, Callable[[Iterable[pa.Table], BinaryIO], None]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
