"""Score a search system's rankings against judgments, by trec_eval's rules."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from structperf.losses.base import Measure
from structperf.losses.registry import get_measure, parameters
from structperf.losses.retrieved import score_retrieved
from structperf.metrics import inputs
from structperf.metrics.scoring import Empty, check_empty, fill_empty

IDS = ["query_id", "doc_id"]


def score_run(
    name: str | Measure,
    qrels: pd.DataFrame,
    run: pd.DataFrame,
    *,
    empty: Empty = "zero",
    **params: Any,
) -> pd.Series:
    """Return the measure of each judged query, as ``trec_eval -c`` and ir-measures give it.

    A relevant document that the run lacks counts as never found, and one that was not judged as
    not relevant. A judged query that the run lacks scores 0. Ties go to the greater ``doc_id``.
    Unless it is given, the ``gain`` of ``dcg`` and ``ndcg`` is the grade itself.

    Parameters
    ----------
    name : str or Measure
        A measure of an order; ``params`` are its parameters.
    qrels, run : DataFrame
        Each has the columns ``query_id`` and ``doc_id``, which are compared as text, and
        ``relevance`` or ``score``. :mod:`structperf.io.trec` reads them from files.
    empty : {"zero", "skip", "one"}
        What a query with no relevant document counts as.
    """
    check_empty(empty)
    measure, qrels, run = run_measure(name, **params), checked_qrels(qrels), ranked(run)
    judged, queries = pd.factorize(qrels["query_id"])
    codes = queries.get_indexer(run["query_id"])
    if (codes < 0).all():
        raise ValueError(
            f"the run and the qrels share no query: they start with {run['query_id'].iloc[0]!r} "
            f"and {queries[0]!r}"
        )
    found = run[codes >= 0].merge(qrels, "left", on=IDS)["relevance"].fillna(0).to_numpy()
    grades = qrels["relevance"].to_numpy()
    relevant = grades > 0
    values = score_retrieved(
        measure, found.clip(0), codes[codes >= 0], grades[relevant], judged[relevant], queries.size
    )
    counted = fill_empty(values, np.bincount(judged, relevant) == 0, empty)
    return pd.Series(values[counted], pd.Index(queries[counted], name="qid"), name=measure.name)


def run_measure(name: str | Measure, **params: Any) -> Measure:
    """Return the measure that a name stands for in :func:`score_run`."""
    measure = get_measure(name, **({"gain": "linear"} if _is_graded(name) else {}) | params)
    if measure.kind != "scores" or measure.needs_amount or "binary" not in measure.tasks:
        raise ValueError(
            f"a run is scored by a measure of its order, such as ndcg@10, map or mrr, which "
            f"{measure.name} is not"
        )
    return measure


def ranked(run: pd.DataFrame) -> pd.DataFrame:
    """Return a checked run with each query's rows together, best first."""
    table = _checked("run", run, "score")
    query, document = pd.factorize(table["query_id"])[0], pd.factorize(table["doc_id"], True)[0]
    return table.iloc[np.lexsort((-document, -table["score"].to_numpy(), query))]


def checked_qrels(qrels: pd.DataFrame) -> pd.DataFrame:
    """Return the three columns of judgments, with the ids as text."""
    table = _checked("qrels", qrels, "relevance")
    if np.isinf(table["relevance"]).any():
        raise ValueError("a relevance in the qrels is infinite")
    return table


def _is_graded(name: str | Measure) -> bool:
    return "gain" in parameters(name) and get_measure(name).graded


def _checked(name: str, frame: pd.DataFrame, number: str) -> pd.DataFrame:
    if missing := [c for c in (*IDS, number) if c not in getattr(frame, "columns", ())]:
        raise ValueError(
            f"the {name} must be a data frame with the columns query_id, doc_id and {number}, "
            f"but has no {missing[0]}"
        )
    table = pd.DataFrame({c: inputs.as_column(c, frame[c]) for c in IDS}).astype(str)
    table[number] = inputs.as_numbers(number, frame[number]).astype(np.float64)
    if (twice := table.duplicated(IDS)).any():
        query, document = table.loc[twice.idxmax(), IDS]
        raise ValueError(f"the document {document!r} is twice in the {name} of the query {query!r}")
    return table
