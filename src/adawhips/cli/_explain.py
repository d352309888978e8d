"""`adawhips explain`: from a model file and tables to a file of rules."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

import pandas as pd
import pyarrow as pa

from ..explainer import AdaWHIPS
from ..explanations import Explanations
from ..whatif import Answers
from ._arguments import explainer_options, flag, what_if_options
from .io.files import File
from .io.layout import Layout
from .io.model_files import load_model
from .io.rows import FileRows, RowReader, naming_files, with_progress
from .io.writers import TABLE_WRITERS, output_kind, replacing, result_table, to_json

HTML_ROWS = 100_000  # a page is built in memory, and a browser has to hold it

ExplainedChunk = tuple[FileRows, Explanations]


def explain(options: Namespace) -> int:
    kind = output_kind(options.output, ".html")
    if not options.what_if and (given := what_if_options(options)):
        raise ValueError(f"{flag(next(iter(given)))} limits a what-if answer. Add --what-if.")
    if options.what_if and kind == ".html":
        raise ValueError("The HTML page has no what-if answers. Write .csv, .parquet or .jsonl.")
    inputs = [options.model, options.reference, options.data, options.holdout]
    with replacing(options.output, filter(None, inputs)) as output:
        model = load_model(options.model, options.trust)
        _check_options(model, options)
        layout = Layout(model, options.reference or options.data, options)
        reader = RowReader(layout, options)
        data = reader.open(options.data, options.id)  # before the fit, so that a slip shows at once
        explainer = _explainer(model, layout, reader, options)
        with closing(_explained(explainer, reader, data)) as parts:
            if kind == ".html":
                output.write(_page(parts).encode())
            else:
                limits = _limits(layout, options) if options.what_if else None
                TABLE_WRITERS[kind](_tables(parts, explainer, options.id, limits), output)
    return 0


def _check_options(model: Any, options: Namespace) -> None:
    if not isinstance(model, AdaWHIPS):
        if options.reference is None:
            raise ValueError(
                f"{options.model} is no saved explainer, so it needs --reference: the rows on "
                "which rules are chosen, usually the training rows."
            )
        return
    for name in ("reference", "holdout", "outcome", *explainer_options(options)):
        if name != "n_jobs" and getattr(options, name) is not None:
            raise ValueError(
                f"{options.model} holds a fitted explainer, so {flag(name)} would have no effect. "
                "Drop it, or give the model's own file."
            )


def _explainer(model: Any, layout: Layout, reader: RowReader, options: Namespace) -> AdaWHIPS:
    if isinstance(model, AdaWHIPS):
        model.n_jobs = options.n_jobs
        return model
    settings = explainer_options(options)
    if excluded := settings.get("exclude_features"):
        settings["exclude_features"] = [*map(layout.column_named, excluded)]
    paths = {"X": options.reference, "X_holdout": options.holdout}
    tables = {
        name: reader.whole(reader.open(path, options.outcome))
        for name, path in paths.items()
        if path is not None
    }
    arguments = {name: rows.frame for name, rows in tables.items()}
    arguments |= {name.replace("X", "y"): rows.extra for name, rows in tables.items()}
    with naming_files(**tables):
        return AdaWHIPS(model, **settings).fit(**arguments)


def _explained(explainer: AdaWHIPS, reader: RowReader, data: File) -> Generator[ExplainedChunk]:
    for rows in with_progress(reader.rows_with_ids(data), data):
        labels = rows.row_numbers if rows.extra is None else rows.extra.fill_null("").to_pandas()
        rows.frame.index = pd.Index(labels)
        with naming_files(X=rows):
            batch = explainer.explain(rows.frame, progress=False)
        yield rows, batch


def _page(parts: Iterable[ExplainedChunk]) -> str:
    batches, n_rows = [], 0
    for _, batch in parts:
        batches.append(batch)
        if (n_rows := n_rows + len(batch)) > HTML_ROWS:
            raise ValueError(
                f"--data has more than {HTML_ROWS:,} rows, the most that an HTML page takes. "
                "Write .csv, .parquet or .jsonl."
            )
    return Explanations.concat(batches).to_html()


def _tables(
    parts: Iterable[ExplainedChunk],
    explainer: AdaWHIPS,
    id_name: str | None,
    limits: dict[str, Any] | None,
) -> Iterator[pa.Table]:
    for rows, batch in parts:
        columns = batch.to_columns()
        if limits is not None:
            with naming_files(X=rows):
                columns |= _answer_columns(explainer.what_if(rows.frame, **limits))
        provenance = batch.provenance
        table = result_table(
            columns, provenance.model_fingerprint, provenance.options.get("threshold")
        )
        name, keys = (
            ("row", pa.array(rows.row_numbers)) if id_name is None else (id_name, rows.extra)
        )
        yield table.add_column(0, "id" if name in table.column_names else name, keys)


def _limits(layout: Layout, options: Namespace) -> dict[str, Any]:
    """The keywords of `what_if`, with each column under the name that rules use."""
    limits = what_if_options(options)
    for name in limits.keys() & {"fixed", "only_increase", "only_decrease"}:
        limits[name] = [*map(layout.column_named, limits[name])]
    if "ranges" in limits:
        pairs = [(layout.column_named(c), r) for part in limits["ranges"] for c, r in part.items()]
        limits["ranges"] = dict(pairs)
        if len(limits["ranges"]) < len(pairs):
            raise ValueError("--ranges names a column twice. Give both of its ends in one rule.")
    return limits


def _answer_columns(answers: Answers) -> dict[str, Any]:
    each = list(answers)
    return {
        "what_if": [str(answer) for answer in each],
        "what_if_found": answers.found,
        "what_if_n_changes": answers.n_changes,
        "what_if_distance": answers.distance,
        "what_if_changes": [to_json(answer.to_dict()["changes"]) for answer in each],
    }
