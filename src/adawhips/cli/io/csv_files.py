"""CSV files as people and spreadsheets save them."""

from __future__ import annotations

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from .files import Chunk, TextFile

SEPARATORS = ",;\t|"
HEADER_LINES = 100  # the header is among a file's first lines

# How much of the wanted header a row is, from 0 to 1.
HeaderScore = Callable[[list[str]], float]
# Some lines' columns, the line among them on which each row starts, and the lines used up.
Parsed = tuple[list[pa.Array], NDArray[np.int64], int]


class Header(NamedTuple):
    names: list[str]
    last_line: int
    separator: str


class CsvFile(TextFile):
    separator: str

    def __init__(self, path: Path, encoding: str, score: HeaderScore) -> None:
        super().__init__(path, encoding)
        with self.text() as text:
            lines = list(islice(text, HEADER_LINES))
        if not any(line.strip() for line in lines):
            raise ValueError(f"{path} is empty; expected a header and rows.")
        if (header := _find_header(lines, score)) is None:
            raise ValueError(f"{path} has no header that can be read; expected a CSV file.")
        self.header, self._header_line, self.separator = header

    def estimate_rows(self) -> int:
        return super().estimate_rows() - self._header_line

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        # pyarrow's own streaming reader decodes on a background thread, which can hang the exit.
        with self.text() as text:
            done, n_rows = len(list(islice(text, self._header_line))), 0
            while lines := self.next_lines(text, len(self.header)):
                parsed = self._parse_plain_lines(lines) or self._parse_row_by_row(lines, text, done)
                columns, places, n_lines = parsed
                wanted = [columns[position] for position in positions]
                filled = ~_empty_rows(columns)
                # As for pandas, a line of separators is a row, and a blank line is none.
                is_row = filled.copy()
                is_row[~filled] = [bool(lines[at - 1].strip(" \r\n")) for at in places[~filled]]
                numbers = n_rows + np.cumsum(is_row)
                if not filled.all():
                    keep = pa.array(filled)
                    wanted = [column.filter(keep) for column in wanted]
                if len(places := places[filled]):
                    yield Chunk(wanted, places + done, numbers[filled], lines[places[-1] - 1])
                done, n_rows = done + n_lines, n_rows + int(is_row.sum())

    def _parse_plain_lines(self, lines: list[str]) -> Parsed | None:
        """Parse quickly, if every line is one whole row."""
        names = [str(position) for position in range(len(self.header))]
        data = pa.array(["".join(lines)], pa.large_string()).buffers()[2]
        block = min(data.size + 1, 2**31 - 1)  # each block would cost memory for every column
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=block, column_names=names),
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

    def _parse_row_by_row(self, lines: list[str], rest: Iterator[str], done: int) -> Parsed:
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
            if len(row) != width and "".join(row).strip():
                raise ValueError(
                    f"{where} has {len(row)} cells ({lines[line - 1].strip()[:40]!r}), but the "
                    f"header has {width}. Correct or remove the line, and put "
                    f"quotes around cells that hold {self.separator!r}."
                )
            rows.append(row if len(row) == width else [""] * width)
            places.append(line)
        columns = [pa.array([row[j] or None for row in rows], pa.string()) for j in range(width)]
        return columns, np.array(places, dtype=np.int64), reader.line_num


def _find_header(lines: list[str], score: HeaderScore) -> Header | None:
    """The first row with the best score, under any separator."""
    best, best_rank = None, (-1.0, False, 0)
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        # Under the wrong separator, a wide row is one overlong cell.
        with suppress(csv.Error):
            for row in filter(any, reader):
                if best_rank[:2] == (1, True) and reader.line_num >= -best_rank[2]:
                    break  # no later row can beat a whole header
                if (rank := (score(row), len(row) > 1, -reader.line_num)) > best_rank:
                    best, best_rank = Header(row, reader.line_num, separator), rank
    return best


def _empty_rows(columns: list[pa.Array]) -> NDArray[np.bool_]:
    empty = np.ones(len(columns[0]), dtype=bool)
    for column in columns:
        empty &= pc.utf8_is_space(column).fill_null(True).to_numpy(zero_copy_only=False)
        if not empty.any():
            break
    return empty
