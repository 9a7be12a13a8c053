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
from structperf.cli.results import Rows, Spool
from structperf.cli.scoring import Predictions
from structperf.io.errors import FileError, count, in_file, quote
from structperf.io.models.file_model import FileModel
from structperf.io.tables.dataset import query_codes
from structperf.io.tables.new_rows import read_chunks
from structperf.io.tables.table import joined
from structperf.losses.checks import cutoff_rows


def run(args: Namespace) -> None:
    model = common.load_file_model(args)
    if args.output is not None:
        results.check_path(args.output, args.json)
        common.check_output(args.output, args.data, args.model)
    if args.probability:
        _check_probability(model, args.model)
    kept = _kept_names(args, model)
    with Spool() as scored, Spool() as finished:
        with in_file(args.data):
            types, qid = _score(args, model, kept, scored)
        for rows in (
            _ranked(scored, args.top, qid) if model.ranks else _labelled(scored, args.top, model)
        ):
            if args.probability:
                calibration = model.calibration
                rows["probability"] = calibration(rows["score"]) if calibration else rows["score"]
            finished.add(rows)
        results.write(finished, args.output, args.json, types)


def _check_probability(model: FileModel, path: str) -> None:
    if model.ranks:
        raise FileError(f"{path}: --probability needs a classifier, but this model only ranks")
    if model.calibration is None and not model.scores_are_probabilities:
        raise FileError(f"{path}: this model is too old to give probabilities; fit it again")
    if model.calibration is not None and model.calibration.optimistic:
        output.note(
            "warning: the model had few training rows for its features, so the probabilities "
            "may be too near 0 and 1"
        )


def _kept_names(args: Namespace, model: FileModel) -> dict[str, str]:
    """Return the name in the output of each column to keep."""
    taken = {"score", "label", *["probability"] * args.probability, *["top"] * model.ranks}
    names = {}
    for column in dict.fromkeys(args.keep):
        name = column
        while name.lower() in taken:
            name = f"input_{name}"
        if name != column:
            output.note(f"column {quote(column)} is kept as {quote(name)}, as its name is taken")
        names[column] = name
        taken.add(name.lower())
    return names


def _score(
    args: Namespace, model: FileModel, kept: dict[str, str], spool: Spool
) -> tuple[dict[str, str], Array | None]:
    """Fill the spool. Return the kept columns' SQL types and, for a ranker, the queries."""
    qid = "qid" if model.schema is None else model.schema.qid
    optional, queries, types = [qid] if model.ranks and qid else [], [], {}
    source = common.source_of(args)
    for chunk in read_chunks(
        source, model.preprocessing, model.schema, output.note, [*kept], optional
    ):
        scores, positive, _ = Predictions.of(model, chunk.X)
        rows = {name: chunk.columns[column] for column, name in kept.items()}
        spool.add({**rows, "score": scores, "label": positive})
        queries += [joined([chunk.columns[name]]) for name in optional if name in chunk.columns]
        types = {kept[name]: kind for name, kind in (chunk.types or {}).items() if name in kept}
    if model.ranks and not queries and getattr(model.estimator, "by_query_", True):
        output.note("there is no qid, so all rows are ranked as one query")
    return types, query_codes(joined(queries), optional[0]) if queries else None


def _labelled(spool: Spool, top: int | float | None, model: FileModel) -> Iterator[Rows]:
    labels = np.array(model.written_labels, dtype=object)
    if top is not None and top > spool.n_rows:
        output.note(f"--top {top} flags every row, as the file has {count(spool.n_rows, 'row')}")
    flags = None if top is None else _best(spool, _top_rows(top, spool.n_rows))
    for rows in spool:
        positive = rows["label"] if flags is None else next(flags)
        yield {**rows, "label": labels[positive.astype(np.intp)]}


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
        k -= np.count_nonzero(tied)


def _descending_keys(scores: Floats) -> Array:
    """Return unsigned integers that rise as the scores fall."""
    bits = (scores + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    return np.where(scores < 0, bits, bits ^ np.uint64(2**63 - 1))
