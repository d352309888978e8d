"""JSON Lines files: an object on each line, in which an absent key is a missing value."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .files import Chunk, TextFile, name_key

# Numbers keep their text, so that an ID or a level keeps every digit.
_decode = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str).decode
_TRUTH_WORDS: dict[Any, str] = {True: "True", False: "False"}


class JsonObjects(NamedTuple):
    objects: list[dict[str, Any]]
    places: NDArray[np.int64]  # each one's line


class JsonLinesFile(TextFile):
    def __init__(self, path: Path, encoding: str) -> None:
        super().__init__(path, encoding)
        self.header = []
        if (first := next(self._records(), None)) is None:
            raise ValueError(f"{path} is empty; expected a JSON object on each line.")
        self.header = list(dict.fromkeys(chain.from_iterable(first.objects)))

    def _records(self) -> Iterator[JsonObjects]:
        with self.text() as text:
            done = 0
            while lines := self.next_lines(text, len(self.header)):
                filled = ~np.fromiter(map(str.isspace, lines), bool, len(lines))
                if len(places := np.flatnonzero(filled) + done + 1):
                    yield JsonObjects(self._parse([*compress(lines, filled)], places), places)
                done += len(lines)

    def _parse(self, lines: list[str], places: NDArray[np.int64]) -> list[dict[str, Any]]:
        """All lines in one call, which is much quicker; then one by one, to find a fault."""
        with suppress(ValueError, RecursionError):
            objects = _decode(f"[{','.join(lines)}]")
            if len(objects) == len(lines) and set(map(type, objects)) == {dict}:
                return objects
        return [*map(self._record, lines, places.tolist())]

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
            for key in set().union(*records.objects).difference(self.header):
                if name_key(key) in wanted:  # it would be read as a missing value
                    raise ValueError(
                        f"{self.path} spells the key {wanted[name_key(key)]!r} also as {key!r}. "
                        "Use one spelling."
                    )
            columns = [self._column(records, name) for name in names]
            yield Chunk(columns, records.places, np.arange(len(records.places)) + n_rows + 1)
            n_rows += len(records.places)

    def _column(self, records: JsonObjects, name: str) -> pa.Array:
        cells: list[Any] = [*map(dict.get, records.objects, repeat(name))]
        kinds = set(map(type, cells))
        if kinds & {list, dict}:
            line = records.places[[isinstance(cell, list | dict) for cell in cells].index(True)]
            raise ValueError(
                f"{self.path}, line {line}, has a list or an object under {name!r}; expected a "
                "number, text, true, false or null."
            )
        return pa.array(
            map(_TRUTH_WORDS.get, cells, cells) if bool in kinds else cells, pa.string()
        )
