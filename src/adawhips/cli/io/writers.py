"""Write explanations to a file, whole or not at all."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..._runtime.extras import require
from ...explanations import Explanations

HTML_ROWS = 100_000  # a page is built in memory, and a browser has to hold it
# The last four are the full-width signs, which East Asian spreadsheets also run.
_FORMULA = "^([\t\r\n]|[\\s\0]*[-=+@\uff1d\uff0b\uff0d\uff20])"


class Part(NamedTuple):
    """The explanations of one chunk, and the column that tells its rows apart."""

    batch: Explanations
    key_name: str
    keys: pa.Array


Writer = Callable[[Iterable[Part], BinaryIO], None]


def writer_for(path: Path) -> Writer:
    writers: dict[str, Writer] = {
        ".csv": _write_csv,
        ".parquet": _write_parquet,
        ".jsonl": _write_json_lines,
        ".ndjson": _write_json_lines,
        ".html": _write_html,
    }
    if (writer := writers.get(path.suffix.lower())) is None:
        raise ValueError(f"--output is {path}; expected a name that ends in {', '.join(writers)}.")
    if writer is _write_html:
        require("jinja2", "cli")
    return writer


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


def _tables(parts: Iterable[Part]) -> Iterator[pa.Table]:
    for batch, key_name, keys in parts:
        columns = batch.to_columns()
        # Rows share few rules, so each text is converted, checked and stored once.
        texts = pa.array(batch._catalogue.texts, pa.string())
        rules = pa.DictionaryArray.from_arrays(batch._catalogue.rule_of_row.astype("i4"), texts)
        arrays = {
            name: rules if name == "rule" else pa.array(values, from_pandas=True)
            for name, values in columns.items()
        }
        yield pa.table({"id" if key_name in arrays else key_name: keys, **arrays})


def _inert(column: pa.Array, before: str = "'", after: str = "") -> pa.Array:
    """Text with an apostrophe before whatever a spreadsheet would run. Numbers stay numbers."""
    if pa.types.is_dictionary(column.type):  # rules, which mean the same in brackets
        return _inert(column.dictionary, "(", ")").take(column.indices)
    if column.type != pa.string():
        return column
    starts = pc.match_substring_regex(column, _FORMULA)
    runs = pc.and_not(starts, pc.match_substring_regex(column, r"^[+-]\d+(\.\d+)?$"))
    return pc.if_else(runs, pc.binary_join_element_wise(before, column, after, ""), column)


def _write_csv(parts: Iterable[Part], file: BinaryIO) -> None:
    for number, table in enumerate(_tables(parts)):
        names = _inert(pa.array(table.column_names)).to_pylist()
        safe = pa.table([_inert(column.combine_chunks()) for column in table.columns], names)
        pyarrow.csv.write_csv(safe, file, pyarrow.csv.WriteOptions(include_header=number == 0))


def _write_parquet(parts: Iterable[Part], file: BinaryIO) -> None:
    from pyarrow import parquet

    tables = _tables(parts)
    first = next(tables)
    schema = first.schema.set(first.column_names.index("rule"), pa.field("rule", pa.string()))
    with parquet.ParquetWriter(file, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _write_json_lines(parts: Iterable[Part], file: BinaryIO) -> None:
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
    for table in _tables(parts):
        for batch in table.to_batches(max_chunksize=4096):
            file.write("".join(f"{encode(row)}\n" for row in batch.to_pylist()).encode())


def _write_html(parts: Iterable[Part], file: BinaryIO) -> None:
    batches, n_rows = [], 0
    for part in parts:
        batches.append(part.batch)
        if (n_rows := n_rows + len(part.batch)) > HTML_ROWS:
            raise ValueError(
                f"--data has more than {HTML_ROWS:,} rows, the most that an HTML page takes. "
                "Write .csv, .parquet or .jsonl."
            )
    file.write(Explanations.concat(batches).to_html().encode())
