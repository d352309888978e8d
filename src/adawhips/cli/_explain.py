"""`adawhips explain`: from a model file and tables to a file of rules."""

from __future__ import annotations

import re
import sys
from argparse import Namespace
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import numpy as np
import pandas as pd
import pyarrow as pa

from .._runtime.extras import require
from ..explainer import AdaWHIPS
from ._arguments import explainer_options
from .io.files import File, name_key
from .io.model_files import load_model
from .io.rows import FileRows, Reader
from .io.writers import Part, replacing, writer_for


def explain(options: Namespace) -> None:
    write = writer_for(options.output)
    inputs = [options.model, options.reference, options.data, options.holdout]
    with replacing(options.output, filter(None, inputs)) as output:
        model = load_model(options.model, options.trust)
        reader = Reader(model, options)
        data = reader.open(options.data, options.id)  # before the fit, so that a slip shows at once
        with closing(_parts(_fitted(model, reader, options), reader, data, options.id)) as parts:
            write(parts, output)


def _fitted(model: object, reader: Reader, options: Namespace) -> AdaWHIPS:
    settings = explainer_options(options)
    if excluded := settings.get("exclude_features"):
        alike = {name_key(name): name for name in reader.names}
        settings["exclude_features"] = [
            name if name in reader.names else alike.get(name_key(name), name) for name in excluded
        ]
    explainer = AdaWHIPS(model, **settings)
    paths = {"X": options.reference, "X_holdout": options.holdout}
    tables = {
        name: reader.whole(reader.open(path, options.outcome))
        for name, path in paths.items()
        if path is not None
    }
    arguments = {name: rows.frame for name, rows in tables.items()}
    arguments |= {name.replace("X", "y"): rows.extra for name, rows in tables.items()}
    with _in_file_terms(tables):
        return explainer.fit(**arguments)


def _parts(explainer: AdaWHIPS, reader: Reader, data: File, id_name: str | None) -> Generator[Part]:
    done = 0
    for rows in _with_progress(reader.rows(data, id_name), data):
        frame = rows.frame
        keys = pa.array(np.arange(len(frame)) + done + 1) if id_name is None else rows.extra
        frame.index = pd.Index((keys.fill_null("") if id_name else keys).to_pandas())
        with _in_file_terms({"X": rows}):
            batch = explainer.explain(frame, progress=False)
        yield Part(batch, id_name or "row", keys)
        done += len(frame)


@contextmanager
def _in_file_terms(tables: dict[str, FileRows]) -> Iterator[None]:
    """The explainer names what the model refuses by position; a user needs the file and line."""
    try:
        yield
    except ValueError as error:
        pattern = r"(?<=refuses |rows of )(X|X_holdout)\b(: row (\d+) \(counting from 0\))?"
        if (found := re.search(pattern, str(error))) is None:
            raise
        file, _, places, _ = tables[found[1]]
        line = f": {file.unit} {places[int(found[3])]}" if found[2] else ""
        message = f"{found.string[: found.start()]}{file.path}{line}{found.string[found.end() :]}"
        raise ValueError(message) from error


def _with_progress(chunks: Iterator[FileRows], data: File) -> Iterator[FileRows]:
    if not sys.stderr.isatty():
        yield from chunks
        return
    tqdm = require("tqdm", "cli").tqdm
    with tqdm(total=data.estimate_rows(), unit=" rows", unit_scale=True, leave=False) as bar:
        for rows in chunks:
            yield rows
            bar.update(len(rows.frame))
