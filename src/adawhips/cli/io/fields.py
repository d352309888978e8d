"""How each of the model's columns is to be read from a file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..._data.dates import ISO_DATE, from_days
from ..._data.levels import plain
from ..._data.schema import Schema
from ..._ensemble import DROPPED
from .cells import TRUTH, Notation, as_text, distinct_cells, is_text, tidy
from .model_inputs import Input, ModelInputs

FEW_LEVELS = 50  # a column of text with more values is not checked for new ones
_NUMBER = r"^[-+\x{2212}]?([.,]?\d[\d.,' ]*(e[+-]?\d+)?|inf|infinity)$"

FieldKind = Literal["number", "whole", "boolean", "level", "text", "date", "stored", "dropped"]


class Field(NamedTuple):
    """One column. Numbers, booleans and dates that a Parquet file has typed keep their type.

    A "level" is matched to `levels`, "text" stays as it is written, and "stored" is any other type.
    """

    name: str
    kind: FieldKind
    levels: tuple[Any, ...] = ()
    dtype: Any = None  # of levels, if they need a certain one; of dates, a time zone or `date`
    gaps: tuple[Any, ...] = (np.nan,)  # the model's spellings of a missing level
    expects_new: bool = False  # whether a value outside `levels` is ordinary


def known_field(column: Input, sample: pa.Array, notation: Notation) -> Field | None:
    """The field, if the model tells what it takes. `sample` holds cells of the reference file."""
    name, gaps = column.name, tuple(column.gaps.values()) or (np.nan,)
    if column.dtype == "category":
        ordered = pa.types.is_dictionary(sample.type) and sample.type.ordered
        return _categorical(name, pd.CategoricalDtype(column.levels, ordered))
    if column.levels:
        levels = tuple(dict.fromkeys([*column.levels, *column.markers]))
        return Field(name, "level", levels, column.dtype, gaps)
    if column.as_text:
        return Field(name, "text", gaps=gaps)
    if column.markers:
        return Field(name, "level", tuple(column.markers), "object", expects_new=True)
    return _numeric(name, sample, notation) if column.as_numbers else None


def coded_field(name: str, sample: pa.Array, was_categorical: bool) -> Field:
    """A column of which the model knows only the codes. A guessed order would go unnoticed."""
    if pa.types.is_dictionary(sample.type):
        return _categorical(name, sample.to_pandas().dtype)
    if is_numeric(sample) and not was_categorical:
        return Field(name, "whole")  # the codes themselves
    raise ValueError(
        f"The model reads {name!r} by its category codes and stored no levels, as XGBoost did "
        "before 3.1. Give a saved explainer, or a Parquet --reference in which that column holds "
        "the codes, or text in the training data's categorical dtype."
    )


def likely_field(column: Input, sample: pa.Array, notation: Notation) -> Field | None:
    """The field of a column that passed through unknown code, if the file bears its levels out."""
    if column.as_text:
        return known_field(column, sample, notation) if is_text(sample) else None
    if not column.levels:
        return None
    known = {str(plain(level)).removesuffix(".0") for level in column.levels}
    codes, cells = distinct_cells(sample.drop_null())
    found = np.array([tidy(str(cell)).removesuffix(".0") in known for cell in cells], dtype=bool)
    # Arithmetic could turn one set of numbers into another, so these are left to the file.
    are_numbers = column.dtype is None and not isinstance(plain(column.levels[0]), str)
    if are_numbers or 2 * found[codes].sum() <= len(codes):
        return None
    return known_field(column, sample, notation)


def possible_fields(name: str, sample: pa.Array, notation: Notation) -> list[Field]:
    """Where the model tells nothing: the usual reading of the cells, then any other."""
    if pa.types.is_dictionary(sample.type):
        return [_categorical(name, sample.to_pandas().dtype)]
    if pa.types.is_timestamp(sample.type) or pa.types.is_date(sample.type):
        return [Field(name, "date", dtype=getattr(sample.type, "tz", date))]
    if not is_text(sample):
        return [_numeric(name, sample, notation) if is_numeric(sample) else Field(name, "stored")]
    cells = as_text(sample).unique().drop_null()
    present = cells.filter(notation.without_gaps(cells).is_valid())
    is_many = len(cells) > FEW_LEVELS
    as_written = Field(name, "level", tuple(cells.to_pylist()), "object", expects_new=is_many)
    if _all_match(notation.without_gaps(present), f"{_NUMBER}|^(true|false)$"):
        may_be_codes = not is_many or pc.any(pc.match_substring_regex(cells, r"^0\d")).as_py()
        return [_numeric(name, sample, notation), as_written][: 1 + may_be_codes]
    if _all_match(pc.utf8_trim_whitespace(present), f"^{ISO_DATE.pattern}$"):
        times = [pd.to_datetime(text, errors="coerce") for text in present[:100].to_pylist()]
        zones = {time.tzinfo for time in times}
        return [Field(name, "date", dtype=zones.pop() if len(zones) == 1 else "UTC"), as_written]
    tidied = as_written._replace(levels=tuple(dict.fromkeys(map(tidy, present.to_pylist()))))
    return [tidied] if tidied.levels == as_written.levels else [tidied, as_written]


def _saved_field(schema: Schema, at: int, dtype: Any, own: Input) -> Field:
    """A column of a saved explainer, which remembers its reference rows' levels and `dtype`."""
    column, name, types = schema.columns[at], own.name, pd.api.types
    originals = schema.originals.get(at, {})
    levels = tuple(schema.original_levels(at))
    gaps = tuple(own.gaps.values()) or (originals.get(None, np.nan),)
    example = from_days(np.zeros(1), schema.date_layouts[at])[0] if column.is_date else None
    if column == DROPPED:
        return Field(name, "dropped")
    if isinstance(dtype, pd.CategoricalDtype):
        in_order = dict.fromkeys([*dtype.categories.tolist(), *levels])
        field = _categorical(name, pd.CategoricalDtype([*in_order], dtype.ordered))
        return field._replace(expects_new=not levels)
    if types.is_bool_dtype(dtype):
        return Field(name, "boolean")
    if own.as_text:
        return Field(name, "text", gaps=gaps)
    if levels:
        return Field(
            name, "level", levels, "object" if types.is_object_dtype(dtype) else None, gaps
        )
    if types.is_datetime64_any_dtype(dtype) or isinstance(example, date):
        zone = getattr(dtype, "tz", getattr(example, "tzinfo", None))
        return Field(name, "date", dtype=date if type(example) is date else zone)
    if types.is_numeric_dtype(dtype) or (column.levels is None and not column.is_date):
        return Field(name, "whole" if types.is_integer_dtype(dtype) else "number")
    if types.is_timedelta64_dtype(dtype):
        return Field(name, "stored")
    return Field(name, "level", (), "object", gaps, expects_new=True)


def saved_fields(schema: Schema, model: Any, names: Sequence[str]) -> list[Field]:
    inputs = ModelInputs(model, names).known.values()
    if (reference := schema.reference).is_frame:
        dtypes = (
            reference.native if reference.is_pandas else reference.frame.to_pandas()
        ).dtypes.tolist()
    else:
        dtypes = [schema.template.dtype] * len(inputs)
    return [_saved_field(schema, at, dtypes[at], own) for at, own in enumerate(inputs)]


def is_numeric(column: pa.Array) -> bool:
    types = pa.types
    checks = types.is_floating, types.is_integer, types.is_decimal, types.is_boolean
    return any(check(column.type) for check in checks)


def _categorical(name: str, dtype: pd.CategoricalDtype) -> Field:
    return Field(name, "level", tuple(dtype.categories.tolist()), dtype)


def _numeric(name: str, sample: pa.Array, notation: Notation) -> Field:
    """Integers stay integers, as they do for pandas: some models compute apart with them."""
    if not is_text(sample):
        is_boolean, is_whole = pa.types.is_boolean(sample.type), pa.types.is_integer(sample.type)
        return Field(name, "boolean" if is_boolean else "whole" if is_whole else "number")
    first = (as_text(sample[:1])[0].as_py() or "").strip().lower()
    if first not in notation.missing and first not in TRUTH:
        # Fractions further down are no harm: only a chunk without any is handed over as integers.
        return Field(name, "whole" if re.fullmatch(r"[+-]?\d+", first) else "number")
    words = set(notation.without_gaps(as_text(sample).unique()).drop_null().to_pylist())
    return Field(name, "boolean" if words and words <= TRUTH.keys() else "number")


def _all_match(cells: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, pattern), min_count=0).as_py()
