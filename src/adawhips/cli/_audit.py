"""`adawhips audit`: whether stored rules still hold on the rows of a file."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..auditing import Audit, Auditor
from ..explainer import AdaWHIPS
from ._arguments import SLIPPED, model_options
from .io.files import TextFile
from .io.json_lines import JsonLinesFile
from .io.layout import Layout
from .io.model_files import load_model
from .io.opening import file_kind, open_with_columns
from .io.rows import RowReader, naming_files, with_progress
from .io.writers import TABLE_WRITERS, output_kind, replacing, result_table

ENCODING = "utf-8-sig"  # of stored rules, which we wrote ourselves
_IDENTITY = ("rule", "prediction", "model_fingerprint", "threshold")  # rows that share these agree


def audit(options: Namespace) -> int:
    if options.output is None:
        result = _audited(options)
        text = f"{result}\n".encode(sys.stdout.encoding, "backslashreplace")
        sys.stdout.write(text.decode(sys.stdout.encoding))
    else:
        kind = output_kind(options.output, ".txt", ".html")
        with replacing(options.output, [options.model, options.data, *options.rules]) as output:
            result = _audited(options)
            if kind in TABLE_WRITERS:
                table = result_table(
                    result.to_columns(), result.model_fingerprint, result.threshold
                )
                TABLE_WRITERS[kind]([table], output)
            else:
                output.write((result.to_html() if kind == ".html" else f"{result}\n").encode())
    return SLIPPED if result.n_slipped else 0


def _audited(options: Namespace) -> Audit:
    loaded = model = load_model(options.model, options.trust)
    settings = model_options(options)
    if isinstance(loaded, AdaWHIPS):
        model = loaded.model
        own = {
            name: getattr(loaded, name) for name in ("threshold", "feature_names", "class_names")
        }
        settings = own | settings
    auditor = Auditor(chain.from_iterable(map(_stored, options.rules)), model, **settings)
    reader = RowReader(Layout(loaded, options.data, options, auditor.terms), options)
    data = reader.open(options.data, options.outcome)
    with closing(with_progress(reader.rows_with_outcomes(data), data)) as chunks:
        for rows in chunks:
            with naming_files(X=rows):
                auditor.add(rows.frame, rows.extra)
    return auditor.result()


def _stored(path: Path) -> Iterator[Any]:
    """A file of rules, in pieces that an `Auditor` takes."""
    path.stat()  # the system's own words for a path that is wrong
    if (kind := file_kind(path)) in (".json", ".jsonl", ".ndjson"):
        with TextFile(path, ENCODING).text() as text:
            if kind == ".json":
                yield text.read()
                return
            first = next(filter(str.strip, text), "")
            if '"format_version":' in first:  # a log of what `to_json` gives, and no table
                yield from chain([first], text)
                return
    file = open_with_columns(path, ENCODING, ["rule", "prediction"])
    if isinstance(file, JsonLinesFile):  # where a key may first occur on any line
        file.header = list(dict.fromkeys([*file.header, *_IDENTITY]))
    identity = [name for name in _IDENTITY if name in file.header]
    for chunk in file.chunks(range(len(file.header))):
        yield pa.table(chunk.columns, file.header).to_pandas().drop_duplicates(identity)
