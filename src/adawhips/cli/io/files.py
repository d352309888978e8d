"""CSV and Parquet files as chunks of untyped columns, found by name."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from ..._data.source import _some

SEPARATORS = ",;\t|"
HEADER_LINES = 100  # the header is among a file's first lines
CHUNK_CHARACTERS = 2**22  # of a CSV file
CHUNK_CELLS = 2**20  # of a Parquet file

# Scores a row as the header; the first row with the best score is taken.
Fitness = Callable[[list[str]], int]
# Some lines' columns, the line among them on which each row starts, and the lines used up.
Parsed = tuple[list[pa.Array], NDArray[np.int64], int]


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
        with self._reading(), self._text() as text:
            lines = list(islice(text, HEADER_LINES))
        if not any(line.strip() for line in lines):
            raise ValueError(f"{path} is empty; expected a header and rows.")
        rows = [row for separator in SEPARATORS for row in _rows(lines, separator)]
        best = max(rows, key=lambda r: (fitness(r[0]), len(r[0]) > 1, -r[1]), default=None)
        if best is None:
            raise ValueError(f"{path} has no header that can be read; expected a CSV file.")
        self.header, self._header_line, self.separator = best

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
        # pyarrow's own streaming reader decodes on a background thread, which can hang the exit.
        with self._reading(), self._text() as text:
            done = len(list(islice(text, self._header_line)))
            while lines := text.readlines(CHUNK_CHARACTERS):
                columns, places, n_lines = self._regular(lines) or self._irregular(
                    lines, text, done
                )
                keep = ~_empty_rows(columns)
                wanted = [columns[position] for position in positions]
                if not keep.all():
                    wanted = [column.filter(pa.array(keep)) for column in wanted]
                if keep.any():
                    yield Chunk(wanted, places[keep] + done)
                done += n_lines

    def _regular(self, lines: list[str]) -> Parsed | None:
        """Parse quickly, if every line is one whole row."""
        names = [str(position) for position in range(len(self.header))]
        data = pa.array(["".join(lines)], pa.large_string()).buffers()[2]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, newlines_in_values=True, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        # A quote that is open at the end holds the last line break.
        if len(table) != len(lines) or (table.columns[-1][-1].as_py() or "").endswith(("\r", "\n")):
            return None
        columns = [column.combine_chunks() for column in table.columns]
        return columns, np.arange(len(lines)) + 1, len(lines)

    def _irregular(self, lines: list[str], rest: Iterator[str], done: int) -> Parsed:
        """Parse row by row, and on into `rest` if the last cell goes on.

        pyarrow would let a quote that is never closed swallow the rows after it.
        """
        reader = csv.reader(chain(lines, rest), delimiter=self.separator, strict=True)
        rows, places, width = [], [], len(self.header)
        while (line := reader.line_num + 1) <= len(lines):
            where = f"{self.path}, line {done + line},"
            try:
                row = next(reader)
            except csv.Error as error:
                raise ValueError(
                    f"{where} has a quote that is not closed at the end of its cell ({error}). "
                    "Close it or remove it."
                ) from None
            if len(row) == width:
                rows.append(row)
                places.append(line)
            elif "".join(row).strip():
                raise ValueError(
                    f"{where} has {len(row)} cells ({lines[line - 1].strip()[:40]!r}), but the "
                    f"header has {width}. Correct or remove the line, and put "
                    f"quotes around cells that hold {self.separator!r}."
                )
        columns = [pa.array([row[j] or None for row in rows], pa.string()) for j in range(width)]
        return columns, np.array(places, dtype=np.int64), reader.line_num


def _rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], int, str]]:
    """Each row that could be the header, with its last line and the separator."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((row, reader.line_num, separator) for row in reader if any(row))
    except csv.Error:  # under the wrong separator, a wide row is one overlong cell
        return


def _empty_rows(columns: list[pa.Array]) -> NDArray[np.bool_]:
    empty = np.ones(len(columns[0]), dtype=bool)
    for column in columns:
        empty &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not empty.any():
            break
    return empty
