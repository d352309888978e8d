"""The reference, holdout and data files, each read as the model's columns."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from ..._data.errors import Refusal
from ..._data.source import _some
from ..._runtime.extras import require
from ...explainer import AdaWHIPS
from ...term import Term
from .cells import BadCell, Levels, Notation, as_text, is_text, no_other_class
from .csv_files import CsvFile, HeaderScore
from .fields import Field, coded_field, known_field, likely_field, possible_fields, saved_fields
from .files import NUMBER, Chunk, File, ParquetFile, name_key
from .frames import FrameMaker, locating
from .json_lines import JsonLinesFile
from .model_inputs import ModelInputs, model_classes, model_columns
from .totals import Totals
from .trials import choose_fields, trial_rows


class FileRows(NamedTuple):
    file: File
    frame: pd.DataFrame
    places: NDArray[np.int64]
    row_numbers: NDArray[np.int64]
    extra: Any  # the IDs or the outcomes, where asked for


def open_file(path: Path, encoding: str, score: HeaderScore) -> File:
    path.stat()  # the system's own words for a path that is wrong
    if not path.is_file():
        raise ValueError(
            f"{path} is a folder or a pipe; expected a CSV, Parquet or JSON Lines file."
        )
    suffix = file_kind(path)
    if suffix in (".parquet", ".pq"):
        return ParquetFile(path)
    if suffix in (".jsonl", ".ndjson"):
        return JsonLinesFile(path, encoding)
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".zip"):
        raise ValueError(
            f"{path} is not CSV, Parquet or JSON Lines. Save its table as one of those."
        )
    return CsvFile(path, encoding, score)


def file_kind(path: Path) -> str:
    """The end of a file's name, before any that tells its compression."""
    return (path.with_suffix("") if path.suffix in (".gz", ".bz2", ".zst") else path).suffix.lower()


def open_with_columns(path: Path, encoding: str, wanted: Sequence[str]) -> File:
    keys = set(map(name_key, wanted))
    file = open_file(path, encoding, lambda row: len(keys & {*map(name_key, row)}) / len(keys))
    file.positions(wanted)
    return file


class Reader:
    """Reads files as the columns of a model or a saved explainer.

    What the model does not tell about a column is taken from the first chunk of the file `first`.
    `terms` are those of stored rules, which may speak of columns that this model does not read.
    """

    def __init__(
        self, model: Any, first: Path, options: Namespace, terms: Sequence[Term] = ()
    ) -> None:
        self._options, self._first = options, first
        self._shown: Sequence[str]  # the columns' names in rules
        if isinstance(model, AdaWHIPS):
            if options.features is not None:
                raise ValueError("A saved explainer has its own column names. Drop --features.")
            schema = model._fitted.predictor.schema
            self._shown, fields = schema.names, saved_fields(schema, model.model)
            self._classes = model.classes_.tolist()
            self._class_names = options.class_names or model.class_names
        else:
            self._shown = self._names(*model_columns(model))
            fields = self._model_fields(model, self._shown)
            self._classes, self._class_names = model_classes(model), options.class_names
        by_shown_name = dict(zip(self._shown, fields, strict=True))
        self._fields = [*(by_shown_name | self._term_fields(terms, by_shown_name)).values()]
        self._needed = [field.name for field in self._fields if field.kind != "dropped"]

    def _names(self, names: Sequence[str] | None, width: int) -> Sequence[str]:
        """The model's own names, or else those given. Nothing can check a guessed order."""
        given = self._options.features
        if names is not None:
            if given is not None:
                raise ValueError(f"The model names its columns, {_some(names)}. Drop --features.")
            return names
        if given is None:
            raise ValueError(
                "The model keeps no column names, so its columns and their order are unknown. List "
                f"them with --features A,B,... or, if the header of {self._first} has them in "
                "order, pass --features header."
            )
        warnings.filterwarnings("ignore", "X has feature names")  # they are only for the rules
        if given == ["header"]:
            given = self._header_names(width)
        if not given or not len(given) == len(set(given)) == (width or len(given)):
            raise ValueError(
                f"--features gives {len(given)} names ({_some(given)}), but the model needs "
                f"{width or 'all'} different ones. List its columns, in order."
            )
        return given

    def _header_names(self, width: int) -> list[str]:
        options = self._options
        aside = {"", name_key(options.id or ""), name_key(options.outcome or "")}

        def names(row: list[str]) -> list[str]:
            return [cell.strip() for cell in row if name_key(cell) not in aside]

        file = open_file(self._first, options.encoding, lambda row: len(names(row)) >= width)
        numbers = [name for name in file.header if NUMBER.fullmatch(name)]
        if numbers != [str(at) for at in range(len(numbers))] and (
            2 * len(numbers) > len(file.header) or not all(map(str.isdigit, numbers))
        ):
            raise ValueError(f"{file.path} has no header; expected a first row of column names.")
        return names(file.header)

    def column_named(self, name: str) -> str:
        """The name that rules use for a column which the user may have spelled as a file does."""
        if name in self._shown:
            return name
        return next((shown for shown in self._shown if name_key(shown) == name_key(name)), name)

    def _sample(self, names: Sequence[str]) -> tuple[File, Chunk]:
        file = open_with_columns(self._first, self._options.encoding, names)
        return file, next(_chunks(file, names))

    def _term_fields(self, terms: Sequence[Term], own: dict[str, Field]) -> dict[str, Field]:
        """Fields for the columns that the terms speak of and the model does not read."""
        texts: dict[str, set[str]] = {}
        for term in terms:
            if term.feature not in own or own[term.feature].kind == "dropped":
                listed = (level for level in term.levels if isinstance(level, str))
                texts.setdefault(term.feature, set()).update(listed)
        if not texts:
            return {}
        names = [own[shown].name if shown in own else shown for shown in texts]
        file, chunk = self._sample(names)
        return {
            shown: Field(name, "level", tuple(texts[shown]), "object", expects_new=True)
            if texts[shown]
            else possible_fields(name, cells, self._notation(file))[0]
            for shown, name, cells in zip(texts, names, chunk.columns, strict=True)
        }

    def _model_fields(self, model: Any, names: Sequence[str]) -> list[Field]:
        read = [name for name, use in ModelInputs(model, names).known.items() if use.is_read]
        file, chunk = self._sample(read)
        sample, notation = dict(zip(read, chunk.columns, strict=True)), self._notation(file)
        inputs = ModelInputs(model, names, lambda name: _plain_values(sample[name], notation))

        choices = {name: [Field(name, "dropped")] for name in names}
        for name in read:
            with locating(file, chunk, [name]):
                cells, known, likely = sample[name], inputs.known[name], inputs.likely[name]
                if known.reads_codes or likely.reads_codes:
                    choices[name] = [coded_field(name, cells, file.was_categorical(name))]
                    continue
                field = known_field(known, cells, notation) or likely_field(likely, cells, notation)
                choices[name] = [field] if field else possible_fields(name, cells, notation)

        def trial_frame(fields: list[Field]) -> pd.DataFrame:
            rows = trial_rows(choices, sample)
            cells = [sample[name].take(rows) for name in read]
            with warnings.catch_warnings(action="ignore"):
                maker = FrameMaker(file, fields, self._notation(file), keep_unseen=True)
                return maker.frame(Chunk(cells, chunk.places[rows], chunk.row_numbers[rows]))

        return choose_fields(model, choices, trial_frame)

    def _notation(self, file: File) -> Notation:
        mark = self._options.decimal if file.separator else None
        return Notation(mark, file.separator, self._options.missing)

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
        for name, _, _, dtype, *_ in self._fields:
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

    def _rows(self, file: File, extra: str | None, read_extra: Any) -> Iterator[FileRows]:
        notation = self._notation(file)
        maker = FrameMaker(file, self._fields, notation, self._options.keep_unseen)
        totals = Totals([field.name for field in self._fields if field.kind in ("number", "whole")])
        chunks = _chunks(file, self._wanted(extra))
        chunk = next(chunks, None)
        while chunk is not None:
            frame, following, beside = maker.frame(chunk), next(chunks, None), None
            if chunk.last_line:
                totals.add(frame)
                if following is None and totals.ends_in_totals(chunk.last_line):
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
        spellings = dict(zip(self._class_names or (), self._classes, strict=False))
        spellings |= {label: label for label in self._classes}
        codes, values = Levels([*spellings], notation, no_other_class([*spellings])).read(cells)
        if None in values:
            row = int(np.argmax(np.array([value is None for value in values])[codes]))
            raise BadCell(row, "has no outcome. Fill it in, remove the row or drop --outcome.")
        return np.array([spellings[value] for value in values])[codes]


def _chunks(file: File, wanted: Sequence[str]) -> Iterator[Chunk]:
    empty = True
    for chunk in file.chunks(file.positions(wanted)):
        empty = False
        yield chunk
    if empty:
        raise ValueError(f"{file.path} has a header but no rows; expected at least one.")


def _plain_values(cells: pa.Array, notation: Notation) -> Any:
    """A column as numbers if it holds nothing else, and otherwise as categories."""
    if not is_text(cells) or pa.types.is_dictionary(cells.type):
        return cells.to_pandas()
    with suppress(BadCell):
        notation.learn_mark(as_text(cells))
        return notation.numbers(as_text(cells))
    return pd.Categorical(cells.to_pylist())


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
