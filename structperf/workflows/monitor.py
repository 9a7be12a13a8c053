"""Whether new rows are still like a model's training rows, and with labels how it does on them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from structperf._typing import Array, Floats, Matrix
from structperf.data.chunks import Chunk
from structperf.data.model_rows import read_rows
from structperf.data.roles import GROUP, RawTargets, query_codes, role_values
from structperf.data.source import Source
from structperf.io.errors import Notify, count, from_row, in_file
from structperf.model import cells
from structperf.model.drift import Drift, DriftCounter
from structperf.model.layout import Layout
from structperf.model.model import Model
from structperf.model.schema import warn
from structperf.workflows.models import refuse_unread, trained_roles
from structperf.workflows.options import Roles, refuse_unused, require

if TYPE_CHECKING:
    from structperf.workflows.performance import Performance

# Of more labelled rows than this, a random sample is judged.
MAX_LABELLED = 250_000


@dataclass(frozen=True)
class Monitored:
    """The drift of some rows and, if they have labels, the model's performance on them."""

    drift: Drift
    performance: Performance | None = None

    @property
    def alarms(self) -> dict[str, str]:
        """The cause of each alarm, by its column, "(score)", "(calibration)" or limit."""
        table = self.drift.table
        found = table.cause[table.alarm].to_dict()
        return found if self.performance is None else found | self.performance.alarms

    def summary(self) -> dict[str, Any]:
        """Return all but the table of columns, as plain values."""
        shares = self.drift.flagged, self.drift.expected_flagged
        flagged, expected = (None if x is None else x.squeeze().tolist() for x in shares)
        found = {"n_rows": self.drift.n_rows, "flagged": flagged, "expected_flagged": expected}
        return found if self.performance is None else found | self.performance.summary()


def monitor(model: Any, X: Matrix, y: Matrix = None, **keywords: Any) -> pd.DataFrame:
    """Compare new rows with those that a model was trained on.

    Parameters
    ----------
    model
        A fitted estimator of this library, a pipeline that ends in one, or what ``load`` returns.
    X : frame, array, sparse matrix or path
        A file is read a chunk at a time, with its labels if it has the column of training.
    y : array-like, optional
        The true labels.
    **keywords
        ``qid``, ``amount``, ``cost``, ``sensitive_features`` or ``sample_weight``, for the model's
        decisions and its measure. For a file, these and ``y`` name columns.

    Returns
    -------
    DataFrame
        Indexed by the columns in use, then "(score)". "psi" is the population stability index,
        "alarm" says whether the change is large and beyond chance, "cause" what changed, and
        "shift" how much of the change in the mean score is due to the column. An alarm on the
        calibration or on a limit adds a row. ``attrs`` holds "n_rows", "flagged" and
        "expected_flagged", and with labels "measure", "value", "calibration" and "limits".
    """
    from structperf.adapters import as_model

    model, given = as_model(model), {key: x for key, x in keywords.items() if x is not None}
    if unknown := given.keys() - {"qid", "amount", "cost", GROUP, "sample_weight"}:
        raise TypeError(f"monitor() got an unexpected keyword argument {unknown.pop()!r}")
    if isinstance(X, str | os.PathLike):
        targets = [] if y is None else [y] if isinstance(y, str) else y
        found = monitor_file(model, Source(os.fspath(X)), warn, targets, given)
    else:
        found = _monitor_memory(model, X, y, given)
    table = found.drift.table
    for name, cause in ({} if found.performance is None else found.performance.alarms).items():
        table.loc[name] = np.nan, True, cause, np.nan
    table.attrs.update(found.summary())
    return table


def _monitor_memory(model: Model, X: Matrix, y: Matrix, keywords: dict[str, Any]) -> Monitored:
    counter, batch = DriftCounter(model), model.batch(X, check=False)
    if isinstance(X, pd.DataFrame):  # as in the training file
        named = {role: name for role, name in trained_roles(model).items() if name in X}
        keywords = {role: X[name] for role, name in named.items()} | keywords
    counter.add(batch, **{role: keywords.get(role) for role in model.needs})
    if y is None:
        return Monitored(counter.result())
    from structperf.workflows.labelled import labelled
    from structperf.workflows.performance import performance

    return Monitored(counter.result(), performance(model, labelled(model, batch, y, **keywords)))


def monitor_file(
    model: Model,
    source: Source,
    note: Notify,
    targets: Sequence[str] = (),
    roles: Roles | None = None,
) -> Monitored:
    """Read a file once, in bounded memory. ``roles`` name columns that training named otherwise.

    Its labels are judged if ``targets`` name them, or if it has the target of training.
    """
    counter, given, measure = DriftCounter(model), dict(roles or {}), model.provenance.measure
    refuse_unread(model, given)
    roles = trained_roles(model) | given
    roles = {role: name for role, name in roles.items() if role not in ("groups", "time")}
    labels = list(targets) or (model.layout.targets if isinstance(model.layout, Layout) else [])
    optional = {*labels, *roles.values()} - {*targets, *given.values()}
    qid = roles.pop("qid", None)
    # A budget, a sum of money or an order within queries cannot be judged on a sample.
    is_whole = bool(qid or "amount" in roles or isinstance(getattr(measure, "k", None), int))
    sample = _Sample(None if is_whole else MAX_LABELLED)
    wanted = {"columns": [*labels, *filter(None, [qid])], "roles": roles, "optional": optional}
    with in_file(source.path):
        for chunk in read_rows(model, source, note, check=False, **wanted):
            with from_row(counter.n_rows):
                scores = counter.add(chunk.X, **chunk.keywords)
            if labels and chunk.columns.keys() >= set(labels):
                sample.add(chunk, scores)
        drift, judged = counter.result(), None
        try:
            if sample.parts:
                judged = _judge(model, *sample.joined(), labels, qid, roles, note)
            else:
                unused = {role: given.get(role) for role in ("qid", "sample_weight", GROUP)}
                refuse_unused(unused, "is for rows with labels", model.needs)
        except ValueError as error:
            if targets or given:
                raise
            note(f"the labels are not judged: {error}")
    if judged is not None and judged.n_rows < drift.n_rows:
        note(f"the labels are judged on a random sample of {count(judged.n_rows, 'row')}")
    return Monitored(drift, judged)


def _judge(
    model: Model,
    chunk: Chunk,
    scores: Floats,
    targets: Sequence[str],
    qid: str | None,
    roles: Roles,
    note: Notify,
) -> Performance:
    from structperf.workflows.evaluate import coded_truth, measure_of, target_columns
    from structperf.workflows.labelled import Labelled
    from structperf.workflows.performance import performance

    measure, keywords = measure_of(model), chunk.keywords
    if qid is not None and qid in chunk.columns:
        keywords["qid"] = query_codes(chunk.columns[qid], qid)
    if model.task == "ranking":
        keywords.pop("sample_weight", None)
    if GROUP in keywords and GROUP not in model.needs:  # each chunk has chosen its own spellings
        keywords[GROUP] = role_values(GROUP, keywords[GROUP], roles[GROUP])
    needed = [*model.needs, *["amount"] * measure.needs_amount]
    require(dict.fromkeys(keywords, ""), needed + ["qid"] * model.provenance.by_query)
    columns = {name: chunk.columns[name] for name in target_columns(model, targets)}
    y = coded_truth(RawTargets(columns, chunk.lines), model, measure, keywords.get("qid"), note)
    return performance(model, Labelled.of(model, scores, y, keywords), note)


class _Sample:
    """The labels and scores of at most ``size`` rows: those that drew the lowest random keys."""

    def __init__(self, size: int | None) -> None:
        self.parts: list[dict[tuple[str, str], Array]] = []
        self._size, self._limit, self._rng = size, 1.0, np.random.default_rng(0)

    def add(self, chunk: Chunk, scores: Floats) -> None:
        keys = self._rng.random(len(scores))
        part = {("keys", ""): keys, ("scores", ""): scores}
        part |= {} if chunk.lines is None else {("lines", ""): chunk.lines}
        part |= {("keywords", role): values for role, values in chunk.keywords.items()}
        for name, column in chunk.columns.items():
            codes, texts = cells.distinct(column)
            part["columns", name] = np.array(texts, dtype=object)[codes]
        self.parts.append({name: values[keys < self._limit] for name, values in part.items()})
        if self._size and sum(len(part["keys", ""]) for part in self.parts) > 1.5 * self._size:
            self._merge()

    def joined(self) -> tuple[Chunk, Floats]:
        """Return the rows in their own order, without their features, and their scores."""
        whole = self._merge()
        columns, keywords = (
            {name: values for (kind, name), values in whole.items() if kind == wanted}
            for wanted in ("columns", "keywords")
        )
        features: Any = None
        return Chunk(features, columns, keywords, whole.get(("lines", ""))), whole["scores", ""]

    def _merge(self) -> dict[tuple[str, str], Array]:
        whole = {name: np.concatenate([p[name] for p in self.parts]) for name in self.parts[0]}
        if self._size and (keys := whole["keys", ""]).size > self._size:
            self._limit = np.partition(keys, self._size)[self._size]
            whole = {name: values[keys < self._limit] for name, values in whole.items()}
        self.parts = [whole]
        return whole
