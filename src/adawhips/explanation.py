"""The explanation of one prediction."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ._results.explanation_data import ExplanationData
from ._results.reason import reason_text
from ._results.text import explanation_text
from ._storage import json_format


class Explanation(ExplanationData):
    """A prediction, the rule that explains it, and the rule's figures.

    Precision is agreement with the model, not with the truth. Quote `holdout` or
    `expected_precision`: `precision` is counted on the reference rows, which chose the rule.
    """

    __slots__ = ()

    @property
    def reason(self) -> str:
        """Why the rule has its status."""
        return reason_text(self)

    def __str__(self) -> str:
        return explanation_text(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The JSON document as plain Python values. docs/rules.md has the format."""
        return json_format.to_document(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Explanation:
        """Read what `to_dict` gives. Anything else raises ValueError."""
        return json_format.from_document(data, cls)

    def to_json(self, *, indent: int | None = None) -> str:
        """Strict JSON, with a format version and the provenance. It holds no other row."""
        return json_format.dumps(self.to_dict(), indent)

    @classmethod
    def from_json(cls, text: str | bytes) -> Explanation:
        """Read what `to_json` gives. Anything else raises ValueError."""
        return cls.from_dict(json_format.loads(text))

    # These need extras, so each is imported on use.

    def to_html(self, **options: Any) -> str:
        """The explanation as HTML. Takes the options of `adawhips.report.card_html`."""
        return import_module("adawhips.report").card_html(self, **options)

    def _repr_html_(self) -> str | None:
        return self.to_html(fragment=True) if find_spec("jinja2") else None

    def plot(self, ax: Any = None) -> Any:
        """Draw each term's contrast with Matplotlib, and return the axes."""
        return import_module("adawhips.plots").plot_contrasts(self, ax=ax)
