"""What every kind of table file offers: chunks of columns, found by name."""

from __future__ import annotations

import io
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..._data.errors import some_names

CHUNK_CHARACTERS = 2**22  # of a text file
CHUNK_CELLS = 2**20  # of a Parquet file
# A chunk costs some time for each column, so past this many columns chunks grow with the width.
WIDE = 1024
NUMBER = re.compile(r"\s*[+-]?\d+([.,]\d+)?\s*")


class Chunk(NamedTuple):
    columns: list[pa.Array]
    places: NDArray[np.int64]  # each row's line in a text file, or its number in Parquet
    row_numbers: NDArray[np.int64]  # from 1, and rows with only empty cells count too
    last_line: str = ""  # of a CSV file: the last row as it is written


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """A column name without its case and padding. LightGBM stores spaces as underscores."""
    plain = unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold()
    return re.sub(r"\s+", "_", plain)


class File:
    """A table on disk."""

    header: list[str]
    unit = "row"  # what a chunk's places count
    separator: str | None = None

    def __init__(self, path: Path) -> None:
        self.path = path

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        raise NotImplementedError

    def estimate_rows(self) -> int:
        raise NotImplementedError

    def stored_values(self, position: int, column: pa.Array) -> Any:
        """A column that is not text, as pandas would read it from this file."""
        return column.to_pandas()

    def was_categorical(self, name: str) -> bool:
        """Whether the file says so. Parquet keeps the order of levels only if they are text."""
        return False

    def positions(self, wanted: Sequence[str]) -> list[int]:
        """Where the named columns are. An exact name wins over one in another case."""
        alike = defaultdict(list)
        for position, name in enumerate(self.header):
            alike[name_key(name)].append(position)
            if not name_key(name):  # an index, as pandas names it on reading
                alike[name_key(f"Unnamed: {position}")].append(position)
        rivals = Counter(map(name_key, set(wanted)))
        found = {}
        for name in wanted:
            near = alike[name_key(name)]
            exact = [p for p in near if self.header[p].strip() == name.strip()]
            found[name] = exact if exact or rivals[name_key(name)] > 1 else near
        if absent := [name for name in found if not found[name]]:
            if len(absent) == len(found) and any(map(NUMBER.fullmatch, self.header)):
                raise ValueError(
                    f"{self.path} seems to have no header, and so lacks the columns "
                    f"{some_names(absent)}. Add a first row of column names."
                )
            raise ValueError(
                f"{self.path} lacks the columns {some_names(absent)}; its header has "
                f"{some_names(self.header)}. Add or rename them."
            )
        if repeated := [name for name in found if len(found[name]) > 1]:
            raise ValueError(
                f"{self.path} has more than one column named {some_names(repeated)}; expected "
                "one of each. Drop or rename the copies."
            )
        return [found[name][0] for name in wanted]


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
        n_rows = max(CHUNK_CELLS // min(max(len(names), 16), WIDE), 1)
        with self._reading():
            for batch in self._file.iter_batches(n_rows, columns=list(dict.fromkeys(names))):
                numbers = np.arange(len(batch)) + done + 1
                yield Chunk([batch[name] for name in names], numbers, numbers)
                done += len(batch)

    @cached_property
    def _described(self) -> list[dict[str, Any]]:
        return (self._file.schema_arrow.pandas_metadata or {}).get("columns", [])

    def was_categorical(self, name: str) -> bool:
        own = self.header[self.positions([name])[0]]
        kinds = (one["pandas_type"] for one in self._described if one["field_name"] == own)
        return "categorical" in kinds

    @cached_property
    def _nullable(self) -> dict[str, Any]:
        """The columns that were saved with pandas' dtypes such as Float32, which compute apart."""
        return {
            column["field_name"]: pd.api.types.pandas_dtype(column["numpy_type"])
            for column in self._described
            if re.fullmatch(r"(U?Int|Float)\d+|boolean", column["numpy_type"])
        }

    def stored_values(self, position: int, column: pa.Array) -> Any:
        if (dtype := self._nullable.get(self.header[position])) is not None:
            return column.to_pandas(types_mapper=lambda _: dtype)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            return column.to_numpy(zero_copy_only=False)  # the same values, much sooner
        return column.to_pandas()


class TextFile(File):
    """Every cell is read as text, because only the model knows whether `01` is a number."""

    unit = "line"

    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path)
        self._encoding = encoding

    @contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), self._encoding, newline="") as text:
                yield text
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {self._encoding.removesuffix('-sig')} text ({error}). Save it "
                "as UTF-8, or name its --encoding, such as cp1252 or utf-16."
            ) from error
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{self.path} cannot be read: {error}") from error

    def next_lines(self, text: io.TextIOWrapper, width: int = 1) -> list[str]:
        return text.readlines(CHUNK_CHARACTERS * max(width // WIDE, 1))

    def estimate_rows(self) -> int:
        with self.text() as text:
            return sum(1 for _ in text)
