"""The error for rows that cannot be explained, in parts that a caller can word in its own way."""

from __future__ import annotations

from collections.abc import Sequence


class Refusal(ValueError):
    """A table, or one of its rows, is refused.

    `wording` is the message, with `{table}` and `{row}` for the two, and `{cause}` for text that
    is not ours and may hold braces.
    """

    def __init__(self, wording: str, what: str, row: int | None = None, cause: str = "") -> None:
        super().__init__(wording, what, row, cause)
        self.wording, self.what, self.row, self.cause = wording, what, row, cause

    def reworded(self, table: str, row: str) -> str:
        """The message with other names for the table and the row, such as a file and a line."""
        return self.wording.format(table=table, row=row, cause=self.cause)

    def __str__(self) -> str:
        return self.reworded(self.what, f"row {self.row} (counting from 0)")


def some_names(names: Sequence[str]) -> str:
    """The first few, in quotes, and how many more there are."""
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(repr, names[:8])) + more


def first_line(error: Exception) -> str:
    """Of a library's message, which may go on with a stack trace."""
    return str(error).strip().partition("\n")[0]
