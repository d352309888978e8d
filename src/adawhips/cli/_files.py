"""CSV and Parquet files as chunks of untyped columns, found by name."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from .._source import _some

SEPARATORS = ",;\t|"
HEADER_LINES = 100  # the header is among a file's first lines
BLOCK_BYTES = 2**20  # what pyarrow parses at a time, and so the longest row
CHUNK_CELLS = 2**20

# Scores a row as the header; the first row with the best score is taken.
Fitness = Callable[[list[str]], int]


class Chunk(NamedTuple):
    columns: list[pa.Array]
    places: NDArray[np.int64]  # each row's line in a CSV file, or its number in Parquet


def name_key(name: str) -> str:
    """A column name without its case and padding. LightGBM stores spaces as underscores."""
    plain = unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold()
    return re.sub(r"\s+", "_", plain)


class File:
    """A table on disk."""

    header: list[str]
    unit = "row"
    separator: str | None = None

    def __init__(self, path: Path) -> None:
        self.path = path

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        raise NotImplementedError

    def estimate_rows(self) -> int:
        raise NotImplementedError

    def positions(self, wanted: Sequence[str]) -> list[int]:
        """Where the named columns are. An exact name wins over one in another case."""
        alike = defaultdict(list)
        for position, name in enumerate(self.header):
            alike[name_key(name)].append(position)
        rivals = Counter(map(name_key, set(wanted)))
        found = {}
        for name in wanted:
            near = alike[name_key(name)]
            exact = [p for p in near if self.header[p].strip() == name.strip()]
            found[name] = exact if exact or rivals[name_key(name)] > 1 else near
        if absent := [name for name in found if not found[name]]:
            raise ValueError(
                f"{self.path} lacks the columns {_some(absent)}; its header has "
                f"{_some(self.header)}. Add or rename them."
            )
        if repeated := [name for name in found if len(found[name]) > 1]:
            raise ValueError(
                f"{self.path} has more than one column named {_some(repeated)}; expected one of "
                "each. Drop or rename the copies."
            )
        return [found[name][0] for name in wanted]


def open_file(path: Path, encoding: str, fitness: Fitness) -> File:
    path.stat()  # the system's own words for a path that is wrong
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe; expected a CSV or Parquet file.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return ParquetFile(path)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip"):
        raise ValueError(f"{path} is not CSV or Parquet. Save its table as one of those.")
    return CsvFile(path, encoding, fitness)


class ParquetFile(File):
    def __init__(self, path: Path) -> None:
        from pyarrow import parquet

        super().__init__(path)
        with self._reading():
            self._file = parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
            self.header = self._file.schema_arrow.names

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} cannot be read as Parquet: {error}") from error

    def estimate_rows(self) -> int:
        return self._file.metadata.num_rows

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        names, done = [self.header[position] for position in positions], 0
        n_rows = max(CHUNK_CELLS // max(len(names), 16), 1)
        with self._reading():
            for batch in self._file.iter_batches(n_rows, columns=list(dict.fromkeys(names))):
                yield Chunk([batch[name] for name in names], np.arange(len(batch)) + done + 1)
                done += len(batch)


class CsvFile(File):
    """Every cell is read as text, because only the model knows whether `01` is a number."""

    unit = "line"
    separator: str

    def __init__(self, path: Path, encoding: str, fitness: Fitness) -> None:
        super().__init__(path)
        self._encoding = encoding
        self._quotes_checked = False
        with self._reading(), self._text() as text:
            lines = list(islice(iter(lambda: text.readline(BLOCK_BYTES), ""), HEADER_LINES + 1))
        if not any(line.strip() for line in lines):
            raise ValueError(f"{path} is empty; expected a header and rows.")
        rows = [row for separator in SEPARATORS for row in _rows(lines, separator)]
        best = max(rows, key=lambda r: (fitness(r[0]), len(r[0]) > 1, -r[1]), default=None)
        if best is None:
            raise ValueError(f"{path} has no header that can be read; expected a CSV file.")
        self.header, self._header_line, self.separator = best
        self._has_rows = len(lines) > self._header_line

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(pa.input_stream(self.path), self._encoding, newline="")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self._encoding.removesuffix('-sig')} text ({error}). Save it "
                "as CSV UTF-8, or name its --encoding, such as cp1252 or utf-16."
            ) from error
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} cannot be read as CSV: {error}") from error

    def estimate_rows(self) -> int:
        with self._reading(), self._text() as text:
            return sum(1 for _ in text) - self._header_line

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        # Blocks are small because pyarrow reads dozens ahead; they are joined to spread overheads.
        tables, places, n_rows = [], [], 0
        for block, lines in self._blocks() if self._has_rows else ():
            tables.append([block.column(position) for position in positions])
            places.append(lines)
            n_rows += len(lines)
            if n_rows * max(len(positions), 16) >= CHUNK_CELLS:
                yield _joined(tables, places)
                tables, places, n_rows = [], [], 0
        if n_rows:
            yield _joined(tables, places)

    def _blocks(self) -> Iterator[tuple[pa.RecordBatch, NDArray[np.int64]]]:
        """The rows that are not empty, with their lines."""
        names = [str(position) for position in range(len(self.header))]
        skipped: list[int] = []
        ragged: list[Any] = []

        def odd_row(row: Any) -> str:
            if row.text.replace(self.separator, "").strip():
                ragged.append(row)
                return "error"
            skipped.append(row.number)
            return "skip"

        line = self._header_line + 1
        with self._reading():
            try:
                for block in pyarrow.csv.open_csv(
                    self.path,
                    pyarrow.csv.ReadOptions(
                        use_threads=False,  # with threads, a row's number is unknown
                        block_size=BLOCK_BYTES,
                        skip_rows=self._header_line,
                        column_names=names,
                        encoding=self._encoding,
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self.separator,
                        newlines_in_values=True,
                        ignore_empty_lines=False,  # so that they are counted
                        invalid_row_handler=odd_row,
                    ),
                    pyarrow.csv.ConvertOptions(
                        column_types=dict.fromkeys(names, pa.string()),
                        null_values=[""],
                        strings_can_be_null=True,
                    ),
                ):
                    if not len(block):
                        continue
                    if any(map(_has_line_break, block.columns)):
                        self._check_quotes()
                    lines = np.arange(line, line + len(block) + len(skipped))
                    lines = lines[~np.isin(lines, skipped)][: len(block)]
                    line = int(lines[-1]) + 1
                    skipped[:] = [number for number in skipped if number >= line]
                    empty = _empty_rows(block)
                    yield (block.filter(~empty), lines[~empty]) if empty.any() else (block, lines)
            except pa.ArrowInvalid:
                if not ragged or "\n" in ragged[0].text:
                    self._check_quotes()
                if not ragged:
                    raise
                raise ValueError(
                    f"{self.path}, line {ragged[0].number}, has {ragged[0].actual_columns} cells "
                    f"({ragged[0].text[:40]!r}), but the header has {len(names)}. Complete or "
                    f"remove the line, and put quotes around cells that hold {self.separator!r}."
                ) from None

    def _check_quotes(self) -> None:
        """pyarrow lets a quote that is never closed swallow the rows after it. `csv` does not."""
        if self._quotes_checked:
            return
        self._quotes_checked = True
        with self._text() as text:
            body = islice(text, self._header_line, None)
            reader, done = csv.reader(body, delimiter=self.separator, strict=True), 0
            try:
                for _ in reader:
                    done = reader.line_num
            except csv.Error as error:
                raise ValueError(
                    f"{self.path}, line {self._header_line + done + 1}, has a quote that is not "
                    f"closed at the end of its cell ({error}). Close it or remove it."
                ) from None


def _rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], int, str]]:
    """Each row that could be the header, with its last line and the separator."""
    reader = csv.reader(lines[:HEADER_LINES], delimiter=separator, skipinitialspace=True)
    try:
        yield from ((row, reader.line_num, separator) for row in reader if any(row))
    except csv.Error:  # under the wrong separator, a wide row is one overlong cell
        return


def _joined(tables: list[list[pa.Array]], places: list[NDArray[np.int64]]) -> Chunk:
    columns = [pa.concat_arrays(parts) for parts in zip(*tables, strict=True)]
    return Chunk(columns, np.concatenate(places))


def _has_line_break(column: pa.Array) -> bool:
    text = bytes(column.buffers()[2] or b"")  # all the cells at once
    return b"\n" in text or b"\r" in text


def _empty_rows(block: pa.RecordBatch) -> NDArray[np.bool_]:
    empty = np.ones(len(block), dtype=bool)
    for column in block.columns:
        empty &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not empty.any():
            break
    return empty
