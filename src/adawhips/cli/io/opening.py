"""Open a file of rows as the format that its name tells."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from .cells import Notation
from .csv_files import CsvFile, HeaderScore
from .files import Chunk, File, ParquetFile, name_key
from .json_lines import JsonLinesFile


def open_file(path: Path, encoding: str, score: HeaderScore) -> File:
    path.stat()  # the system's own words for a path that is wrong
    if not path.is_file():
        raise ValueError(
            f"{path} is a folder or a pipe; expected a CSV, Parquet or JSON Lines file."
        )
    suffix = file_kind(path)
    if suffix in (".parquet", ".pq"):
        return ParquetFile(path)
    if suffix in (".jsonl", ".ndjson"):
        return JsonLinesFile(path, encoding)
    if suffix in (".xlsx", ".xls", ".ods", ".json", ".zip"):
        raise ValueError(
            f"{path} is not CSV, Parquet or JSON Lines. Save its table as one of those."
        )
    return CsvFile(path, encoding, score)


def file_kind(path: Path) -> str:
    """The end of a file's name, before any that tells its compression."""
    return (path.with_suffix("") if path.suffix in (".gz", ".bz2", ".zst") else path).suffix.lower()


def open_with_columns(path: Path, encoding: str, wanted: Sequence[str]) -> File:
    keys = set(map(name_key, wanted))
    file = open_file(path, encoding, lambda row: len(keys & {*map(name_key, row)}) / len(keys))
    file.positions(wanted)
    return file


def chunks_of(file: File, wanted: Sequence[str]) -> Iterator[Chunk]:
    empty = True
    for chunk in file.chunks(file.positions(wanted)):
        empty = False
        yield chunk
    if empty:
        raise ValueError(f"{file.path} has a header but no rows; expected at least one.")


def notation_of(file: File, options: Namespace) -> Notation:
    mark = options.decimal if isinstance(file, CsvFile) else None
    return Notation(mark, file.separator, options.missing)
