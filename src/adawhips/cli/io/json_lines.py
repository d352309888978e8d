"""JSON Lines files: an object on each line, in which an absent key is a missing value."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .files import Chunk, TextFile, name_key

# Numbers keep their text, so that an ID or a level keeps every digit.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
_TRUTH_WORDS: dict[Any, str] = {True: "true", False: "false"}

Records = dict[int, dict[str, Any]]  # by line


class JsonLinesFile(TextFile):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        self.header = []
        if (first := next(self._records(), None)) is None:
            raise ValueError(f"{path} is empty; expected a JSON object on each line.")
        self.header = _keys(first)

    def _records(self) -> Iterator[Records]:
        with self.text() as text:
            done = 0
            while lines := self.next_lines(text, len(self.header)):
                numbered = enumerate(lines, done + 1)
                records = {at: self._record(line, at) for at, line in numbered if line.strip()}
                if records:
                    yield records
                done += len(lines)

    def _record(self, line: str, number: int) -> dict[str, Any]:
        try:
            record = _decode(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise ValueError(
                f"{self.path}, line {number}, holds {line.strip()[:40]!r}; expected one whole JSON "
                'object, such as {"age": 61, "ward": "ICU"}.'
            )
        return record

    def chunks(self, positions: Sequence[int]) -> Iterator[Chunk]:
        names, n_rows = [self.header[position] for position in positions], 0
        wanted = {name_key(name): name for name in names}
        for records in self._records():
            for key in set(_keys(records)).difference(self.header):
                if name_key(key) in wanted:  # it would be read as a missing value
                    raise ValueError(
                        f"{self.path} spells the key {wanted[name_key(key)]!r} also as {key!r}. "
                        "Use one spelling."
                    )
            columns = [self._column(records, name) for name in names]
            yield Chunk(columns, np.array([*records]), np.arange(len(records)) + n_rows + 1)
            n_rows += len(records)

    def _column(self, records: Records, name: str) -> pa.Array:
        cells = [record.get(name) for record in records.values()]
        try:
            return pa.array(cells, pa.string())
        except pa.ArrowTypeError:
            pass
        for line, cell in zip(records, cells, strict=True):
            if isinstance(cell, list | dict):
                raise ValueError(
                    f"{self.path}, line {line}, has a list or an object under {name!r}; expected "
                    "a number, text, true, false or null."
                )
        return pa.array([_TRUTH_WORDS.get(cell, cell) for cell in cells], pa.string())


def _keys(records: Records) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(records.values())))
