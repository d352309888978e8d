"""Explanations as strict JSON. docs/rules.md describes the format.

Counts are the record. Figures derived from them are written for readers, and checked on reading.
"""

from .reading import from_document, load_batch, loads
from .values import BATCH, ONE
from .writing import dump_batch, dumps, to_document

__all__ = [
    "BATCH",
    "ONE",
    "dump_batch",
    "dumps",
    "from_document",
    "load_batch",
    "loads",
    "to_document",
]
