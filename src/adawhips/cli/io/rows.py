"""The reference, holdout and data files, each read as the model's columns."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..._data.errors import Refusal
from ..._runtime.extras import require
from .cells import BadCell, LevelReader, Notation, as_text, no_other_class
from .files import File
from .frames import FrameMaker, locating
from .layout import Layout
from .opening import chunks_of, notation_of, open_with_columns
from .totals import Totals


class FileRows(NamedTuple):
    file: File
    frame: pd.DataFrame
    places: NDArray[np.int64]
    row_numbers: NDArray[np.int64]
    extra: Any  # the IDs or the outcomes, where asked for


class RowReader:
    """Reads the reference, holdout and data files alike."""

    def __init__(self, layout: Layout, options: Namespace) -> None:
        self._layout, self._fields, self._options = layout, layout.fields, options
        self._needed = [field.name for field in self._fields if field.kind != "dropped"]

    def open(self, path: Path, extra: str | None = None) -> File:
        """Open a file and check that it has the model's columns, and `extra`."""
        return open_with_columns(path, self._options.encoding, self._wanted(extra))

    def _wanted(self, extra: str | None) -> list[str]:
        return self._needed if extra is None else [*self._needed, extra]

    def whole(self, file: File) -> FileRows:
        """All the rows of a reference or holdout file, and their outcomes."""
        parts = list(self.rows_with_outcomes(file))
        frames = [part.frame for part in parts]
        frame = pd.concat(frames, ignore_index=True) if parts[1:] else frames[0]
        for field in self._fields:  # chunks with different new levels have lost their dtype
            name, dtype = field.name, field.dtype
            if isinstance(dtype, pd.CategoricalDtype) and frame[name].dtype != "category":
                levels = dict.fromkeys(v for one in frames for v in one[name].cat.categories)
                frame[name] = pd.Categorical(frame[name], [*levels], dtype.ordered)
        y = None if parts[0].extra is None else np.concatenate([part.extra for part in parts])
        places = np.concatenate([part.places for part in parts])
        numbers = np.concatenate([part.row_numbers for part in parts])
        return FileRows(file, frame, places, numbers, y)

    def rows_with_outcomes(self, file: File) -> Iterator[FileRows]:
        return self._rows(file, self._options.outcome, self._outcomes)

    def rows_with_ids(self, file: File) -> Iterator[FileRows]:
        return self._rows(file, self._options.id, lambda cells, _: as_text(cells))

    def _rows(
        self, file: File, extra: str | None, read_extra: Callable[[pa.Array, Notation], Any]
    ) -> Iterator[FileRows]:
        notation = notation_of(file, self._options)
        maker = FrameMaker(file, self._fields, notation, self._options.keep_unseen)
        totals = Totals(self._fields)
        chunks = chunks_of(file, self._wanted(extra))
        chunk = next(chunks, None)
        while chunk is not None:
            frame, following, beside = maker.frame(chunk), next(chunks, None), None
            if chunk.last_line:
                totals.add(frame)
                if following is None and totals.ends_in_totals(
                    chunk.last_line.split(file.separator)
                ):
                    raise ValueError(
                        f"{file.path}, line {chunk.places[-1]}, looks like a row of totals; "
                        "expected only cases. Remove it."
                    )
            if extra is not None:
                with locating(file, chunk, [extra]):
                    beside = read_extra(chunk.columns[-1], notation)
            yield FileRows(file, frame, chunk.places, chunk.row_numbers, beside)
            chunk = following

    def _outcomes(self, cells: pa.Array, notation: Notation) -> NDArray[Any]:
        """True labels, written as the model's classes or as their --class-names."""
        spellings = dict(zip(self._layout.class_names or (), self._layout.classes, strict=False))
        spellings |= {label: label for label in self._layout.classes}
        codes, values = LevelReader([*spellings], notation, no_other_class([*spellings])).read(
            cells
        )
        if None in values:
            row = int(np.argmax(np.array([value is None for value in values])[codes]))
            raise BadCell(row, "has no outcome. Fill it in, remove the row or drop --outcome.")
        return np.array([spellings[value] for value in values])[codes]


@contextmanager
def naming_files(**tables: FileRows) -> Iterator[None]:
    """The explainer names a refused row by its table and position; a user needs file and line."""
    try:
        yield
    except Refusal as error:
        if (rows := tables.get(error.what)) is None:
            raise
        place = "" if error.row is None else f"{rows.file.unit} {rows.places[error.row]}"
        raise ValueError(error.reworded(str(rows.file.path), place)) from error


def with_progress(chunks: Iterator[FileRows], file: File) -> Generator[FileRows]:
    if not sys.stderr.isatty():
        yield from chunks
        return
    tqdm = require("tqdm", "cli").tqdm
    with tqdm(total=file.estimate_rows(), unit=" rows", unit_scale=True, leave=False) as bar:
        for rows in chunks:
            yield rows
            bar.update(len(rows.frame))
