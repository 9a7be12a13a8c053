"""``structperf predict``: one line of score and label for each row, in input order.

The rows are scored a chunk at a time and wait in a temporary file. So memory does not grow with
the file, and nothing is written if a later row has a fault.
"""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import pandas as pd

from structperf._typing import Array, Bools, Floats
from structperf.cli import common, output, results
from structperf.cli.reasons import reasons
from structperf.cli.results import Rows, Spool
from structperf.cli.saved import load_file_model
from structperf.cli.scoring import Predictions
from structperf.data.new_rows import Chunk, read_chunks
from structperf.data.roles import query_codes
from structperf.data.table import joined
from structperf.io.errors import count, in_file, quote
from structperf.losses.checks import cutoff_rows
from structperf.metrics.response import fitted_attribute
from structperf.store.file_model import FileModel


def run(args: Namespace) -> None:
    model = load_file_model(args.model)
    if args.output is not None:
        results.check_path(args.output, args.json)
        common.check_output(args.output, args.data, args.model)
    with in_file(args.model):
        _check_options(args, model)
    with Spool() as scored, Spool() as finished:
        with in_file(args.data):
            types, qid = _score(args, model, scored)
        if model.ranks or args.top is not None:
            for rows in (
                _ranked(scored, args.top, qid) if model.ranks else _top(scored, args.top, model)
            ):
                finished.add(rows)
        results.write(finished if finished.n_rows else scored, args.output, args.json, types)


def _check_options(args: Namespace, model: FileModel) -> None:
    if model.has_many and args.top is not None:
        raise ValueError("--top needs one score a row, but this model has one for each class")
    if args.probability:
        model.check_probabilities()
        if any(calibration.optimistic for calibration in model.calibrations):
            output.note(
                "warning: the model had few training rows for its features, so the probabilities "
                "may be too near 0 and 1"
            )


def _score(args: Namespace, model: FileModel, spool: Spool) -> tuple[dict[str, str], Array | None]:
    """Fill the spool. Return the kept columns' SQL types and, for a ranker, the queries."""
    qid = args.qid or ("qid" if model.schema is None else model.schema.qid)
    by_query, named = [qid] if model.ranks and qid else [], model.roles | common.roles_of(args)
    common.check_roles(named, model.needs)
    roles, optional = (
        {role: named[role] for role in model.needs},
        {*by_query} - {args.qid, *args.keep},
    )
    kept: dict[str, str] = {}
    queries, types = [], {}
    known = common.source_of(args), model.preprocessing, model.schema, output.note
    for chunk in read_chunks(*known, [*args.keep, *by_query], roles, optional):
        found = _results(args, model, chunk)
        kept = kept or _kept_names(args.keep, [*found, *["top"] * model.ranks])
        spool.add({name: chunk.columns[column] for column, name in kept.items()} | found)
        queries += [joined([chunk.columns[name]]) for name in by_query if name in chunk.columns]
        types = {kept[name]: kind for name, kind in (chunk.types or {}).items() if name in kept}
    if model.ranks and not queries and fitted_attribute(model.estimator, "by_query_", True):
        output.note("there is no qid, so all rows are ranked as one query")
    return types, query_codes(joined(queries), by_query[0]) if queries else None


def _results(args: Namespace, model: FileModel, chunk: Chunk) -> Rows:
    """Return the model's columns. A ranker's label is filled in once all rows are scored."""
    scores, decided, probabilities = Predictions.of(
        model, chunk.X, chunk.keywords, args.probability
    )
    names = model.written_labels
    rows = {"score": scores, "label": None if decided is None else _labels(names, decided)}
    if model.has_many:
        rows["score"] = scores.max(axis=1)
        if args.all_scores:
            rows |= {f"score_{name}": column for name, column in zip(names, scores.T, strict=True)}
    if probabilities is not None:
        titles = [f"probability_{name}" for name in names] if model.has_many else ["probability"]
        rows |= zip(titles, probabilities.reshape(len(scores), -1).T, strict=True)
    if args.reasons:
        found = reasons(model, chunk.X, scores, args.reasons)
        rows |= {f"reason_{at}": column for at, column in enumerate(found.T, 1)}
    return rows


def _labels(names: list[str], decided: Array) -> Array:
    """Return the labels as written; several are joined by commas."""
    if decided.ndim == 1:
        return np.array(names, dtype=object)[decided.astype(np.intp)]
    return np.array([",".join(names[at] for at in np.flatnonzero(on)) for on in decided], object)


def _kept_names(columns: list[str], results: list[str]) -> dict[str, str]:
    """Return the name in the output of each column to keep."""
    taken, names = {name.lower() for name in results}, {}
    for column in dict.fromkeys(columns):
        name = column
        while name.lower() in taken:
            name = f"input_{name}"
        if name != column:
            output.note(f"column {quote(column)} is kept as {quote(name)}, as its name is taken")
        names[column] = name
        taken.add(name.lower())
    return names


def _top(spool: Spool, top: int | float, model: FileModel) -> Iterator[Rows]:
    if top > spool.n_rows:
        output.note(f"--top {top} flags every row, as the file has {count(spool.n_rows, 'row')}")
    for flags, rows in zip(_best(spool, _top_rows(top, spool.n_rows)), spool, strict=True):
        yield rows | {"label": _labels(model.written_labels, flags)}


def _ranked(spool: Spool, top: int | float | None, qid: Array | None) -> Iterator[Rows]:
    """Label each row with its place in its query, from 1; of tied rows the earlier comes first."""
    scores = pd.Series(np.concatenate([rows["score"] for rows in spool]))
    query = np.zeros(scores.size, np.intp) if qid is None else qid
    added = {
        "label": scores.groupby(query).rank(method="first", ascending=False).to_numpy(np.int64)
    }
    if top is not None:
        sizes, size_of = np.unique(np.bincount(query), return_inverse=True)
        depths = np.array([_top_rows(top, size) for size in sizes.tolist()])
        added["top"] = (added["label"] <= depths[size_of][query]).astype(np.int64)
    start = 0
    for rows in spool:
        here = slice(start, start := start + rows["score"].size)
        yield rows | {name: values[here] for name, values in added.items()}


def _top_rows(top: int | float, n_rows: int) -> int:
    return min(int(cutoff_rows(top, n_rows)), n_rows)


def _best(spool: Spool, k: int) -> Iterator[Bools]:
    """Yield for each chunk which rows are among the k best; of tied rows, the earlier ones.

    The k-th best score is found 16 bits at a time, by counting, so no pass holds the scores.
    """
    cut = 0
    for shift in (48, 32, 16, 0):
        counts = np.zeros(1 << 16, np.int64)
        for rows in spool:
            digits = _descending_keys(rows["score"]) >> shift
            counts += np.bincount(
                (digits[digits >> 16 == cut] & 0xFFFF).astype(np.intp), minlength=1 << 16
            )
        digit = int(np.searchsorted(np.cumsum(counts), k))
        cut, k = cut << 16 | digit, k - int(counts[:digit].sum())
    for rows in spool:
        keys = _descending_keys(rows["score"])
        tied = keys == cut
        yield (keys < cut) | (tied & (np.cumsum(tied) <= k))
        k -= int(tied.sum())


def _descending_keys(scores: Floats) -> Array:
    """Return unsigned integers that rise as the scores fall."""
    bits = (scores + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    return np.where(scores < 0, bits, bits ^ np.uint64(2**63 - 1))
