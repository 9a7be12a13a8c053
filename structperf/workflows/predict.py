"""The score and label of each row of a file, in input order and in bounded memory.

Rows are scored a chunk at a time and wait in a DuckDB table, which spills to a temporary folder.
So nothing is written if a later row has a fault.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection, DuckDBPyRelation

from structperf._typing import Array
from structperf.data import database
from structperf.data.chunks import Chunk
from structperf.data.model_rows import read_rows, written_labels
from structperf.data.parquet import open_parquet
from structperf.data.roles import GROUP, query_codes
from structperf.data.source import Source
from structperf.io.errors import Notify, count, from_row, in_file, quote
from structperf.model import cells
from structperf.model.card import Scorecard, is_card
from structperf.model.explanations import reason_table, worded
from structperf.model.model import Model
from structperf.workflows.models import trained_roles
from structperf.workflows.options import Roles, refuse_unused, require

_JSON_TYPES = ("BIGINT", "BOOLEAN", "DOUBLE")


@dataclass(frozen=True)
class PredictOptions:
    """What to give beside each row's score and label; see ``structperf predict --help``."""

    keep: Sequence[str] = ()
    top: int | float | None = None
    probability: bool = False
    reasons: int | None = None
    wording: Mapping[str, str] = field(default_factory=dict)
    all_scores: bool = False
    roles: Roles = field(default_factory=dict)


@contextmanager
def predict(
    model: Model, source: Source, request: PredictOptions, note: Notify
) -> Iterator[DuckDBPyRelation]:
    """Yield the columns to keep and then the model's, with a row for each row of the file."""
    _check(model, request, note)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="structperf-"))
        connection = stack.enter_context(
            database.connect(memory_limit="256MB", threads=1, temp_directory=scratch)
        )
        with in_file(source.path):
            stored = _stored(connection, source, request.keep, stack)
            written = [name for name in dict.fromkeys(request.keep) if name not in stored]
            found = _score(connection, model, source, request, written, note)
        tables = ["scored", *["stored"] * bool(stored)]
        if model.task == "ranking" or request.top is not None:
            found = _with_places(connection, model, request.top, found, note)
            tables.append("places")
        kept = stored | {name: f"kept_{at}" for at, name in enumerate(written)}
        names = _kept_names(request.keep, found, note)
        selected = {names[column]: kept[column] for column in names} | found
        aliased = ('{} AS "{}"'.format(sql, n.replace('"', '""')) for n, sql in selected.items())
        yield connection.sql(f"SELECT {', '.join(aliased)} FROM {' POSITIONAL JOIN '.join(tables)}")


def _check(model: Model, request: PredictOptions, note: Notify) -> None:
    """Refuse what the model would not use."""
    top, used = {"top": request.top}, [*model.needs, "qid"]
    refuse_unused(request.roles, "names a column that this model does not decide by", used)
    if model.task != "ranking" and request.top is None:
        refuse_unused({"qid": request.roles.get("qid")}, "is for a ranker, or for --top")
    if model.task in ("classes", "labels"):
        refuse_unused(top, "needs one score a row, but this model has many")
    else:
        refuse_unused({"all_scores": request.all_scores}, "is for many classes or labels")
    if GROUP in model.needs:
        refuse_unused(top, "would replace this model's threshold for each group")
    if request.top is not None and model.provenance.held_out:
        note("warning: --top replaces the model's cut, so its limits need not hold")
    if request.reasons:
        worded(model, request.wording)
    else:
        refuse_unused({"wording": request.wording}, "is for --reasons")
    if model.task == "ranking":
        refuse_unused({"probability": request.probability}, "is not for a model that only ranks")
    if request.probability and model.checked_calibration() and model.provenance.optimistic:
        note(
            "warning: the model had few training rows for its features, so the probabilities may "
            "be too near 0 and 1"
        )


def _stored(
    connection: DuckDBPyConnection, source: Source, keep: Sequence[str], stack: ExitStack
) -> dict[str, str]:
    """Make a view of the kept columns that a Parquet file stores; they never pass through Python.

    Return the name of each in the view.
    """
    if not keep or source.find_format() != "parquet":
        return {}
    table = stack.enter_context(open_parquet(source))
    places = {name: table.index.find(name) for name in keep if table.index.matches(name)}
    places = {name: at for name, at in places.items() if at < len(table.types)}
    if places:
        paths = list(map(database.literal, table.sizes))
        rows = connection.read_parquet(paths, hive_partitioning=False, union_by_name=True)
        fields = (f"#{at + 1} AS stored_{at}" for at in set(places.values()))
        rows.project(", ".join(fields)).create_view("stored")
    return {name: f"stored_{at}" for name, at in places.items()}


def _score(
    connection: DuckDBPyConnection,
    model: Model,
    source: Source,
    request: PredictOptions,
    keep: Sequence[str],
    note: Notify,
) -> dict[str, str]:
    """Fill the table ``scored``, and return the SQL of each of the model's columns."""
    named, qid = trained_roles(model) | dict(request.roles), request.roles.get("qid")
    require(named, model.needs)
    needs_lists = model.provenance.by_query and (model.task == "ranking" or request.top)
    if needs_lists and (qid := named.get("qid")) is None:
        note("there is no --qid, so all rows are ranked as one query")
    wanted = {"columns": [*keep, *filter(None, [qid])], "roles": {r: named[r] for r in model.needs}}
    start = 0
    for chunk in read_rows(model, source, note, **wanted):
        with from_row(start):
            results = _results(model, chunk, request)
            columns = {f"result_{at}": column for at, column in enumerate(results.values())}
            columns |= {f"kept_{at}": chunk.columns[name] for at, name in enumerate(keep)}
            columns["query"] = np.zeros(chunk.X.n_rows, np.int8)
            if qid is not None:
                query_codes(chunk.columns[qid], qid)  # refuses an empty one
                codes, texts = cells.distinct(chunk.columns[qid])
                columns["query"] = np.array(texts, dtype=object)[codes]
        types = {f"kept_{at}": (chunk.types or {}).get(name) for at, name in enumerate(keep)}
        _append(connection, columns, types, is_first=not start)
        start += chunk.X.n_rows
    return {name: f"result_{at}" for at, name in enumerate(results)}


def _append(
    connection: DuckDBPyConnection, columns: dict[str, Any], types: dict[str, Any], is_first: bool
) -> None:
    """Add a chunk. Text is typed here, since DuckDB would guess from each chunk's first cells."""
    fields = [
        f"{name}::{types[name] if types.get(name) in _JSON_TYPES else 'VARCHAR'} AS {name}"
        if column.dtype.kind not in "biuf"
        else name
        for name, column in columns.items()
    ]
    series = {name: pd.Series(c, dtype=c.dtype, copy=False) for name, c in columns.items()}
    rows = connection.from_df(pd.DataFrame(series, copy=False)).project(", ".join(fields))
    (rows.create if is_first else rows.insert_into)("scored")


def _results(model: Model, chunk: Chunk, request: PredictOptions) -> dict[str, Any]:
    """Return the model's columns. A ranker's label is filled in once all rows are scored."""
    sums, names = model.scores(chunk.X), written_labels(model)
    scores = model.reported_scores(sums, **chunk.keywords)
    rows: dict[str, Any] = {"score": scores.max(axis=1) if scores.ndim > 1 else scores}
    rows["label"] = (
        scores if model.rule is None else _labels(names, model.decisions(sums, **chunk.keywords))
    )
    if is_card(model):
        rows["points"] = Scorecard(model).points_of(sums[:, 0])
    if request.all_scores:
        rows |= {f"score_{name}": column for name, column in zip(names, scores.T, strict=True)}
    if request.probability:
        titles = [f"probability_{name}" for name in names] if scores.ndim > 1 else ["probability"]
        rows |= zip(titles, model.probabilities(sums).T, strict=True)
    if request.reasons:
        table = reason_table(model, chunk.X, request.reasons, wording=request.wording)
        rows |= {str(name): column.array for name, column in table.items()}
    return rows


def _labels(names: list[str], decided: Array) -> Any:
    """Return the labels as written; several are joined by commas."""
    if decided.ndim == 1:
        return pd.Categorical.from_codes(decided.astype(np.intp), pd.Index(names, dtype=object))
    return np.array([",".join(names[at] for at in np.flatnonzero(on)) for on in decided], object)


def _with_places(
    connection: DuckDBPyConnection,
    model: Model,
    top: int | float | None,
    found: dict[str, str],
    note: Notify,
) -> dict[str, str]:
    """Make the view ``places`` of each row's place in its query, and return the columns with it.

    Of tied rows the earlier comes first.
    """
    from structperf.losses.checks import cutoff_rows

    counted = "SELECT query, count(*) AS size FROM scored GROUP BY query"
    sizes = connection.sql(f"SELECT DISTINCT size FROM ({counted})").fetchnumpy()["size"]
    depths = [min(int(cutoff_rows(top or 1, size)), size) for size in sizes.tolist()]
    connection.from_df(pd.DataFrame({"size": sizes, "depth": depths})).create("depths")
    order = f"{found['score']} DESC, rowid"
    connection.execute(f"""
        CREATE TABLE places AS SELECT place, place <= depth AS chosen
        FROM (
            SELECT rowid AS line, query,
                   row_number() OVER (PARTITION BY query ORDER BY {order}) AS place
            FROM scored
        ) JOIN ({counted}) USING (query) JOIN depths USING (size)
        ORDER BY line
    """)
    if top is not None and top > sizes.max():
        note(f"--top {top} flags every row, as no list has more than {count(sizes.max(), 'row')}")
    if model.task == "ranking":
        return found | {"label": "place"} | ({} if top is None else {"top": "chosen::BIGINT"})
    negative, positive = ("'{}'".format(name.replace("'", "''")) for name in written_labels(model))
    return found | {"label": f"if(chosen, {positive}, {negative})"}


def _kept_names(columns: Sequence[str], results: dict[str, str], note: Notify) -> dict[str, str]:
    """Return the name in the output of each column to keep."""
    taken, names = {name.lower() for name in results}, {}
    for column in dict.fromkeys(columns):
        name = column
        while name.lower() in taken:
            name = f"input_{name}"
        if name != column:
            note(f"column {quote(column)} is kept as {quote(name)}, as its name is taken")
        names[column] = name
        taken.add(name.lower())
    return names
