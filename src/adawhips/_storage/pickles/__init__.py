"""How `pickle`, `joblib` and `copy` save our objects: format 2. See docs/saving.md.

Each object is saved as a call of `load` with the name of its kind and its listed fields. A file
thus names no other module of ours, and everything but `load` is free to move. This package must
know every class that it rebuilds, so it alone imports from the layers above it.
"""

from __future__ import annotations

import copyreg
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ..._models.fingerprints import digest
from . import format_1
from .kind import Kind
from .registry import KINDS

VERSION = 2


def load(version: int, name: str, fields: dict[str, Any], checksum: str | None) -> Any:
    """Rebuild one object. Saved files call this by its full name, so it must never move."""
    kind = KINDS.get(name)
    if version != VERSION or kind is None or not fields.keys() <= set(kind.fields):
        raise ValueError(
            f"The file holds {name!r} in format {version}, with the fields {', '.join(fields)}; "
            f"this adawhips cannot read all of that. It reads formats up to {VERSION}. Upgrade "
            "adawhips. If the file came from this version, it is damaged."
        )
    if kind.checked and checksum != _checksum(fields):
        raise ValueError(
            f"The saved file is damaged: the checksum of its {name} differs. Make it again."
        )
    return kind.build(fields)


def _save(name: str, kind: Kind, instance: Any) -> tuple[Any, ...]:
    fields = kind.read(instance)
    return load, (VERSION, name, fields, _checksum(fields) if kind.checked else None)


def _checksum(fields: dict[str, Any]) -> str:
    return digest(_plain_parts(fields))[:16]


def _plain_parts(value: Any) -> Iterator[Any]:
    """The numbers, text and arrays in a value.

    Our own objects have a checksum each, and those of other libraries may change on loading.
    """
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        yield from (value.shape, np.atleast_1d(value))
    elif sparse.issparse(value):
        yield from (value.shape, value.data, value.indices, value.indptr)
    elif type(value) is frozenset:
        yield sorted(value)
    elif type(value) in (dict, list, tuple) or isinstance(value, np.ndarray):
        items = value.items() if type(value) is dict else value
        if set(map(type, items)) <= {str, int, float, bool, type(None)}:
            yield list(items)  # at once, since a column may have very many levels
        else:
            for item in items:
                yield from _plain_parts(item)


for _name, _kind in KINDS.items():
    copyreg.pickle(_kind.cls, partial(_save, _name, _kind))
format_1.register()
