"""The answer to a what-if question about one row."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._data.dates import Date
from .._ensemble import Level
from .._syntax.printer import name_text, value_text
from .wording import class_text

CAVEAT = "Such a change alters the model's decision. It need not alter the real outcome."


class Change(NamedTuple):
    """One column's value in the row (None if it is missing), and the value in the answer."""

    old: Level | None
    new: Level


@dataclass(frozen=True)
class Answer:
    """A small change to one row after which the model decides otherwise, if one was found.

    It tells what would alter the model's decision, not what would alter the real outcome.
    """

    found: bool
    changes: dict[str, Change]  # by column; empty if none was found or none is needed
    distance: float  # NaN if no answer was found
    prediction: Any  # the model's decision on the row as it is
    new_prediction: Any  # and after the changes; None if no answer was found
    prediction_name: str
    new_prediction_name: str | None  # with no answer, the name of `to` if that was given

    @property
    def n_changes(self) -> int:
        return len(self.changes)

    def sentence(
        self, name: Callable[[str], str] = name_text, unit: Callable[[str], str] = lambda _: ""
    ) -> str:
        """The answer on one line, with each column's `name`, and its `unit` after new values."""
        wanted = self.new_prediction_name
        wanted = "otherwise" if wanted is None else class_text(wanted)
        if not self.found:
            return (
                f"The search found no change within the limits that makes the model decide "
                f"{wanted}. One may still exist."
            )
        if not self.changes:
            return f"The model already decides {wanted}."
        *others, last = [
            f"{name(column)}{' were' * (at == 0)} {f'{_shown(new)} {unit(column)}'.rstrip()} "
            f"(now {_shown(_shortened(old, new))})"
            for at, (column, (old, new)) in enumerate(self.changes.items())
        ]
        listed = f"{', '.join(others)} and {last}" if others else last
        return f"The model would decide {wanted} if {listed}."

    def __str__(self) -> str:
        return self.sentence()

    def to_dict(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        return {
            "found": self.found,
            "prediction": _for_json(self.prediction),
            "new_prediction": _for_json(self.new_prediction),
            "n_changes": self.n_changes,
            "distance": self.distance if self.found else None,
            "changes": {
                column: {"old": _for_json(old), "new": _for_json(new)}
                for column, (old, new) in self.changes.items()
            },
        }


def _shortened(old: Level | None, new: Level) -> Level | None:
    """A computed value to six digits, unless that would blur the size of its change."""
    if type(old) is not float or type(new) is not float or old.is_integer() or len(repr(old)) < 13:
        return old
    short = float(f"{old:.6g}")
    return short if abs(short - old) < 0.1 * abs(new - old) else old


def _shown(value: Level | None) -> str:
    # Thousands are marked from five digits on, so that a year stays a year.
    if type(value) is float and 1e4 <= abs(value) < 1e16:
        return f"{value:,}".removesuffix(".0")
    return value_text(value)


def _for_json(value: Any) -> Any:
    if isinstance(value, float) and (isinstance(value, Date) or not math.isfinite(value)):
        return repr(value)
    return value if isinstance(value, Level | None) else str(value)
