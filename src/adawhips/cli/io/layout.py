"""Which columns the files must have, and how each is read."""

from __future__ import annotations

import warnings
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from ..._data.errors import some_names
from ...explainer import AdaWHIPS
from ...term import Term
from .cells import BadCell, Notation, as_text, is_text
from .fields import Field, coded_field, known_field, likely_field, possible_fields, saved_fields
from .files import NUMBER, Chunk, File, name_key
from .frames import FrameMaker, locating
from .model_inputs import ModelInputs, model_classes, model_columns
from .opening import chunks_of, notation_of, open_file, open_with_columns
from .trials import choose_fields, trial_rows


class Layout:
    """The fields and the classes of a model or a saved explainer.

    What the model does not tell about a column is taken from the first chunk of the file `first`.
    `terms` are those of stored rules, which may speak of columns that this model does not read.
    """

    def __init__(
        self, model: Any, first: Path, options: Namespace, terms: Sequence[Term] = ()
    ) -> None:
        self._options, self._first = options, first
        self._shown: Sequence[str]  # the columns' names in rules
        if isinstance(model, AdaWHIPS):
            self._shown, fields = model.feature_names_, self._saved_fields(model)
            self.classes = model.classes_.tolist()
            self.class_names = options.class_names or model.class_names
        else:
            self._shown = self._names(*model_columns(model))
            fields = self._model_fields(model, self._shown)
            self.classes, self.class_names = model_classes(model), options.class_names
        by_shown_name = dict(zip(self._shown, fields, strict=True))
        self.fields = [*(by_shown_name | self._term_fields(terms, by_shown_name)).values()]

    def column_named(self, name: str) -> str:
        """The name that rules use for a column which the user may have spelled as a file does."""
        if name in self._shown:
            return name
        return next((shown for shown in self._shown if name_key(shown) == name_key(name)), name)

    def _saved_fields(self, explainer: AdaWHIPS) -> list[Field]:
        schema = explainer._fitted.predictor.schema
        names = schema.keys or (schema.names if explainer.feature_names is not None else None)
        return saved_fields(schema, explainer.model, self._names(names, len(schema.names)))

    def _names(self, names: Sequence[str] | None, width: int) -> Sequence[str]:
        """The model's own names, or else those given. Nothing can check a guessed order."""
        given = self._options.features
        if names is not None:
            if given is not None:
                raise ValueError(
                    f"The model names its columns, {some_names(names)}. Drop --features."
                )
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
        if not given or len(set(given)) < len(given) or width not in (0, len(given)):
            raise ValueError(
                f"--features gives {len(given)} names ({some_names(given)}), but the model needs "
                f"{width or 'all'} different ones. List its columns, in order."
            )
        return given

    def _header_names(self, width: int) -> list[str]:
        options = self._options
        aside = {"", name_key(options.id or ""), name_key(options.outcome or "")}

        def names(row: list[str]) -> list[str]:
            return [cell.strip() for cell in row if name_key(cell) not in aside]

        file = open_file(self._first, options.encoding, lambda row: len(names(row)) >= width)
        if _looks_like_values(file.header):
            raise ValueError(f"{file.path} has no header; expected a first row of column names.")
        return names(file.header)

    def _sample(self, names: Sequence[str]) -> tuple[File, Chunk]:
        file = open_with_columns(self._first, self._options.encoding, names)
        return file, next(chunks_of(file, names))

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
            else possible_fields(name, cells, notation_of(file, self._options))[0]
            for shown, name, cells in zip(texts, names, chunk.columns, strict=True)
        }

    def _model_fields(self, model: Any, names: Sequence[str]) -> list[Field]:
        read = [name for name, use in ModelInputs(model, names).known.items() if use.is_read]
        file, chunk = self._sample(read)
        sample, notation = (
            dict(zip(read, chunk.columns, strict=True)),
            notation_of(file, self._options),
        )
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
                maker = FrameMaker(file, fields, notation_of(file, self._options), keep_unseen=True)
                return maker.frame(Chunk(cells, chunk.places[rows], chunk.row_numbers[rows]))

        return choose_fields(model, choices, trial_frame)


def _looks_like_values(header: list[str]) -> bool:
    """A name may be a whole number, such as a year. Mostly numbers are names only as 0, 1, ..."""
    numbers = [name.strip() for name in header if NUMBER.fullmatch(name)]
    if numbers == [str(at) for at in range(len(numbers))]:
        return False
    return 2 * len(numbers) > len(header) or not all(map(str.isdigit, numbers))


def _plain_values(cells: pa.Array, notation: Notation) -> Any:
    """A column as numbers if it holds nothing else, and otherwise as categories."""
    if not is_text(cells) or pa.types.is_dictionary(cells.type):
        return cells.to_pandas()
    with suppress(BadCell):
        notation.learn_mark(as_text(cells))
        return notation.numbers(as_text(cells))
    return pd.Categorical(cells.to_pylist())
