"""Which rows the trees are known to read as the model does. The model labels all others.

Two things must hold. Nothing that we know of sets the rows apart from the reference's, such as
float32 before a scaler or None in place of NaN. And the model has been seen to agree with the walk
on this form of table, and on each level and each spelling of a gap that occurs in it.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.adapter import FLOAT32_INTEGERS, Adapter, Form, is_narrow
from .._data.levels import plain, spelling
from .._data.source import NUMPY_NUMBERS, Source, number_dtype
from .._data.table import Table
from .._ensemble import ModelTrees
from .._runtime.chunks import chunks
from .node_inputs import EXACT_INTEGERS, NodeInputs
from .readers.inputs import declared_categories

SAMPLE = 128  # rows on which a new form is tried
WITNESSES = 16  # rows on which each new level or gap is tried
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]


@dataclass
class FormHistory:
    """What has been learnt about one form of table."""

    trusted: bool
    # Numeric columns that may spell a gap otherwise than as NaN, and those that may hold integers.
    nullable: list[int]
    whole: list[int]
    sampled: bool = False
    # The levels and gaps on which the model has agreed, by column and spelling.
    checked: set[Hashable] = field(default_factory=set)


class Trust:
    """Learns as tables arrive. Nothing is saved, so a loaded explainer checks its model anew."""

    def __init__(self, reading: ModelTrees, adapter: Adapter, inputs: NodeInputs) -> None:
        self._inputs = inputs
        self._reading, self._adapter, self._schema = reading, adapter, adapter.schema
        self._histories: dict[Form, FormHistory] = {}
        ensemble, schema = reading.ensemble, adapter.schema
        self._categorical = [at for at in schema.codes if at not in schema.dropped]
        self._doubt = [(at, column) for at, column in enumerate(ensemble.columns) if column.doubt]
        large = (np.abs(ensemble.cut) >= FLOAT32_INTEGERS) & np.isfinite(ensemble.cut)
        self._large_cuts = {
            at: np.unique(ensemble.cut[large & (ensemble.feature == at)])
            for at in np.unique(ensemble.feature[large]).tolist()
        }
        # Without any of these, a form that has been checked once needs no further look.
        self._has_special_values = bool(
            self._categorical or self._doubt or self._large_cuts or reading.absent_is_missing
        )

    def history(self, source: Source) -> FormHistory:
        form = self._adapter.form(source)
        if (history := self._histories.get(form)) is None:
            history = self._histories.setdefault(form, self._new_history(form))
        return history

    def _new_history(self, form: Form) -> FormHistory:
        reading, reference = self._reading, self._adapter.reference_form
        trusted = reading.trees_decide
        if reading.absent_is_missing or reading.dtype_bound:
            trusted &= (form.container == "sparse") == (reference.container == "sparse")
        if reading.dtype_bound:
            trusted &= self._arithmetic(form) == self._arithmetic(reference)
        nullable = [at for at in self._schema.numeric if form.dtypes[at] not in NUMPY_NUMBERS]
        whole = [at for at in self._large_cuts if not form.dtypes[at].startswith("float")]
        return FormHistory(trusted, nullable, whole)

    def _arithmetic(self, form: Form) -> list[str]:
        """All about a form that can change the last bits of a scaler's result."""
        found = []
        for at, name in enumerate(form.dtypes):
            is_flag = name.startswith("bool") and at not in self._schema.codes
            narrow = is_narrow(number_dtype(name.lower())) or is_flag or name.startswith("Sparse")
            found.append(name if narrow else "wide")
        # Libraries differ in the common dtype that they give to mixed columns.
        is_mixed = len({name for name, own in zip(found, form.dtypes, strict=True) if own}) > 1
        return [*found, form.container if is_mixed else ""]

    def trusts(self, source: Source) -> bool:
        """Whether the walk may label rows of this form of table."""
        if not self.history(source).trusted:
            return False
        return not (self._reading.reads_frame_codes and self._has_other_codes(source))

    def _has_other_codes(self, source: Source) -> bool:
        if self not in source.memo:
            given, where = declared_categories(source), self._schema.where(source)
            source.memo[self] = [
                self._schema.names[at]
                for at, levels in declared_categories(self._schema.reference).items()
                if (own := given.get(where[at], [])) != levels[: len(own)]
                and at not in self._schema.dropped
            ]
            if source.memo[self] and source.n_rows:
                warnings.warn(
                    f"{source.what} lists the categories of {source.memo[self][0]!r} otherwise "
                    "than the reference rows do. This XGBoost model reads only their codes, so it "
                    "takes one category for another, and the rules explain those decisions. Give "
                    "the column the dtype that it had in training.",
                    stacklevel=2,
                )
        return bool(source.memo[self])

    def unsure(self, source: Source, table: Table, agrees: Callable[[Rows], bool]) -> Flags | None:
        """The rows that only the model can label, beyond those that the walk flags, if any.

        Rows that stand for whatever is new in the table are first put to `agrees`.
        """
        history = self.history(source)
        is_settled = (
            history.sampled
            and history.trusted
            and not (self._has_special_values or history.nullable)
        )
        if is_settled or not len(table):
            return None
        masks = self._odd_numbers(source, table, history)
        new: dict[Hashable, Rows] = {}
        self._sift_levels(source, history, masks, new)
        self._sift_gaps(source, table, history, masks, new)
        unsure = np.logical_or.reduce(masks) if masks else None
        if history.trusted and (new or not history.sampled):
            sure = np.ones(len(table), np.bool_) if unsure is None else ~unsure
            self._check(table, history, new, sure, agrees)
        return unsure if history.trusted else np.ones(len(table), np.bool_)

    def _check(
        self,
        table: Table,
        history: FormHistory,
        new: dict[Hashable, Rows],
        sure: Flags,
        agrees: Callable[[Rows], bool],
    ) -> None:
        """Only rows that the walk would label count as evidence."""
        witnesses = {key: _spread(rows[sure[rows]], WITNESSES) for key, rows in new.items()}
        sample = [] if history.sampled else [_spread(np.flatnonzero(sure), SAMPLE)]
        if not len(rows := np.unique(np.concatenate([*sample, *witnesses.values()]))):
            return
        sure[rows] = ~self.has_odd_value(table, rows)
        if not len(rows := rows[sure[rows]]):
            return
        if agrees(rows):
            history.checked.update(key for key, own in witnesses.items() if sure[own].any())
            history.sampled = True
        else:
            history.trusted = False

    def has_odd_value(self, table: Table, rows: Rows) -> Flags:
        return np.concatenate([self.odd_cells(part).any(axis=1) for part in in_parts(table, rows)])

    def odd_cells(self, cells: NDArray[Any]) -> Flags:
        """The values for which the walk flags a row: the model may read them otherwise."""
        inputs = self._inputs
        outside = (cells < inputs.lowest) | (cells > inputs.highest)
        return outside | (np.isnan(cells) & ~inputs.missing_ok)

    def doubted_numbers(self, table: Table) -> list[Flags]:
        """For each range that a column doubts, the rows with a number in it."""
        masks = []
        for at, column in self._doubt:
            values = table.column(at)
            for low, high in column.doubt:
                masks.append((values >= low) & (values <= high) & (values != column.marker))
        return masks

    def _odd_numbers(self, source: Source, table: Table, history: FormHistory) -> list[Flags]:
        masks = self.doubted_numbers(table)
        for at in history.whole:  # LightGBM rounds a matrix of integers to float32
            values, cuts = table.column(at), self._large_cuts[at]
            with np.errstate(over="ignore"):
                rounded = values.astype(np.float32).astype(np.float64)
            masks.append(np.searchsorted(cuts, values) != np.searchsorted(cuts, rounded))
        if source.is_sparse and self._reading.absent_is_missing:  # a stored zero is not absent
            X, stored = source.native, np.zeros(len(table), np.bool_)
            stored[np.searchsorted(X.indptr, np.flatnonzero(X.data == 0), "right") - 1] = True
            masks.append(stored)
        return masks

    def _sift_levels(
        self, source: Source, history: FormHistory, masks: list[Flags], new: dict[Hashable, Rows]
    ) -> None:
        """Add rows with a doubtful level to `masks`, and those with an unchecked one to `new`."""
        schema = self._schema
        where = schema.where(source)
        as_codes = schema.holding_codes(source)
        for at in self._categorical:
            codes, cells = source.distinct(where[at])
            known, unsure, fresh = schema.codes[at], [], {}
            for code, cell in enumerate(cells):
                level = plain(cell)
                if at in as_codes and level is not None:
                    key: Any = at, "code", level if level in range(len(known) - 1) else ...
                    is_plain = key[2] is not ...
                else:
                    # Unseen levels all fare alike, and share a key.
                    key = at, spelling(cell), level if level in known else ...
                    is_plain = key in history.checked or self._is_plain(at, key[1], level)
                if _is_huge(level):
                    unsure = list(range(len(cells)))
                    break
                if not is_plain:
                    unsure.append(code)
                elif key not in history.checked:
                    fresh[code] = key
            if unsure:
                masks.append(np.isin(codes, unsure))
            if fresh:
                order = np.argsort(codes, kind="stable")
                ends = np.searchsorted(codes[order], np.arange(len(cells) + 1))
                new.update({key: order[ends[c] : ends[c + 1]] for c, key in fresh.items()})

    def _is_plain(self, at: int, spelled: str, level: Any) -> bool:
        """Whether a cell is spelled as the compiled trees, or the reference, would have it."""
        if level is None:
            own = {spelling(self._adapter.reference_gap(at))}
            if self._adapter.reference_form.dtypes[at] == "object":
                own |= {"NaN", "NoneType"}  # both were tried when the trees were compiled
            return spelled in own or not self._reading.dtype_bound
        originals = self._schema.originals.get(at, {})
        if level in originals:
            return spelled == spelling(originals[level])
        # Where levels are dates or intervals, equal text need not mean an equal level.
        return spelled in ("text", "number") and originals.keys() <= {None}

    def _sift_gaps(
        self,
        source: Source,
        table: Table,
        history: FormHistory,
        masks: list[Flags],
        new: dict[Hashable, Rows],
    ) -> None:
        """The same for gaps in numeric columns. In dicts and the like, we spell those as NaN."""
        reference = self._adapter.reference_form
        if not source.is_frame and (source.is_records or self._schema.reference.is_frame):
            return
        dtypes = self._adapter.form(source).dtypes
        for at in history.nullable:
            is_odd = self._reading.dtype_bound and dtypes[at] == "object" != reference.dtypes[at]
            if (is_odd or at not in history.checked) and (gaps := np.isnan(table.column(at))).any():
                if is_odd:
                    masks.append(gaps)
                else:
                    new[at] = np.flatnonzero(gaps)


def in_parts(table: Table, rows: Rows) -> Iterator[NDArray[Any]]:
    """Some rows as dense matrices, few enough at a time that sparse rows fit in memory."""
    return (table.dense(rows[part]) for part in chunks(len(rows), 1, 8 * table.matrix.shape[1]))


def _is_huge(level: Any) -> bool:
    """One gap can turn a column of these into floats, and so change how every row is read."""
    return not (level is None or isinstance(level, str)) and abs(level) >= EXACT_INTEGERS


def _spread(rows: Rows, most: int) -> Rows:
    """At most so many of the rows, evenly spaced."""
    return rows[:: max(math.ceil(len(rows) / most), 1)]
