"""A new model in which a person has replaced or dropped terms, or has stated another prior."""

from __future__ import annotations

import copy
import os
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Floats, Matrix
from structperf.adapters import as_model
from structperf.data.source import Source
from structperf.decisions.evidence import with_evidence, with_prior
from structperf.estimators.base import Estimator
from structperf.estimators.outcome import stated_shares
from structperf.estimators.revised import RevisedClassifier
from structperf.io.errors import Notify
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.tasks import for_task
from structperf.model.columns import Columns
from structperf.model.model import Model
from structperf.model.revision import Revision
from structperf.model.schema import warn
from structperf.model.score_profile import with_score_profile
from structperf.model.terms import Linear, Term
from structperf.store.file_model import FileModel
from structperf.workflows import pairs
from structperf.workflows.evaluate import measure_of
from structperf.workflows.labelled import Labelled, labelled, target_of
from structperf.workflows.options import Bootstrap
from structperf.workflows.revise.edits import Edits
from structperf.workflows.revise.refitting import recalibrated, recut
from structperf.workflows.revise.tables import read_table, table_of


def term_table(model: Any, X: Matrix = None, y: Matrix = None, **keywords: Any) -> pd.DataFrame:
    """Return a model's terms as a frame to edit and hand to :func:`revise`, a row for each bin.

    Its columns are "term", "bin", for pairs "and bin", and "points": what the bin adds to the score
    of the positive class, or a card's points. K classes or labels have "points for" each. With
    ``X`` and ``y``, "rows" and "rate" count those in each bin; ``keywords`` are as for ``revise``.
    """
    model = as_model(model)
    if X is None:
        return table_of(model)
    X, y = gathered(X, y)
    columns = model.batch(X).columns
    return table_of(model, columns, columns and labelled(model, columns, y, **keywords))


def revise(
    model: Any,
    X: Matrix,
    y: Matrix,
    terms: Any = None,
    prior: Any = None,
    *,
    reason: str = "",
    sample_weight: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    sensitive_features: ArrayLike | None = None,
) -> Any:
    """Return a new model with some terms replaced or dropped, or with only another prior.

    No term is trained. The calibration and the cut are fitted to ``X`` and ``y``, for the model's
    measure and within its limits. What the change cost on those rows is added to ``revisions_``.

    Parameters
    ----------
    model
        A fitted estimator or pipeline, or what ``load`` returns. It is left as it is.
    terms : dict, data frame or path, optional
        By a term's name, or that of a column which is to get one: None to drop it, its rows of
        :func:`term_table` or of a card's ``table()``, a dict of points by bin, a number for a
        slope, or values shaped like those in ``terms_``. Or else the whole table, as a frame or a
        CSV file, which drops the terms that it lacks.
    prior : float, or dict or list by class, optional
        The true share of positives, or of each class. By default the one that was last stated.
    reason : str
        Why the change was made, for the record.
    sample_weight, qid, groups, amount, cost, sensitive_features : array-like, optional
        As in ``fit``.

    Returns
    -------
    An estimator of the same class if that can hold the new terms, and else one classifier over the
    raw columns. A ``Model`` gives a ``Model``, and a model of the command line another such.
    """
    holds = isinstance(model, Estimator) and (terms is None or model.model_.opaque is None)
    before: Model = model.model_ if holds else as_model(model)
    if isinstance(terms, str | os.PathLike):
        terms = read_table(Source(os.fspath(terms)), before, warn)
    # The values of ``terms_`` and ``coef_`` are high for classes_[1].
    labels: Any = before.labels
    is_flipped = before.task == "binary" and getattr(model, "classes_", labels)[1] != labels[1]
    edits = Edits.of(before, terms, sign=-1 if is_flipped else 1)
    keywords = {"sample_weight": sample_weight, "qid": qid, "groups": groups, "amount": amount}
    keywords |= {"cost": cost, "sensitive_features": sensitive_features}
    X, y, *beside = gathered(X, y, *keywords.values())
    keywords = dict(zip(keywords, beside, strict=True))
    _check_keywords(before, keywords)
    reader = edits.reader
    X = X if before.opaque is not None else reader.batch(X).columns
    rows = labelled(reader, X, y, **keywords)
    return like(model, revised(edits, X, rows, prior, reason, warn))


def revised(
    edits: Edits,
    X: Columns | Matrix,
    rows: Labelled,
    prior: Any,
    reason: str,
    note: Notify,
) -> Model:
    """Return the revised ``Model``, given rows that ``edits.reader`` has read."""
    before, record = edits.model, edits.model.provenance
    if prior is not None and before.task in ("labels", "ranking"):
        raise ValueError("prior is the true share of each class, so labels and rankings take none")
    measure, stated = _measure(before), stated_shares(prior, before.labels)
    if before.task == "ranking" and not edits.changes:
        raise ValueError("a model that only ranks has no calibration or cut; change some term")
    old, keywords = before.scores(X), dict(rows.keywords)
    if before.task != "ranking":
        target = _target(before, rows, stated or record.prior)
        keywords |= {} if target.weight is None else {"sample_weight": target.weight}
    was = Labelled.of(before, old, rows.y, keywords)
    model = edits.applied(X, was, note)
    sums, base = model.scores(X) if edits.changes else old, model.intercept
    if before.task != "ranking":
        is_training = _are_training_rows(before, X, old, rows.keywords.get("sample_weight"))
        model = recalibrated(model, target, sums, before, old)
        model = recut(model, measure, target, sums + (model.intercept - base), was, is_training)
        sums = sums if model.opaque is not None else model.scores(X)
    now = Labelled.of(model, sums, rows.y, keywords)

    low, high = now.change(was, measure, Bootstrap(n_resamples=500))
    changed = None
    if now.decided is not None:
        differs = (now.decided != was.decided).reshape(len(sums), -1).any(axis=1)
        changed = float(np.average(differs, weights=keywords.get("sample_weight")))
    costs = measure.full_name, was.score(measure), now.score(measure), low, high, changed
    revision = Revision(*edits.names, stated, *costs, len(sums), reason)  # type: ignore[arg-type,call-arg]
    known: Any = {"prior": stated, "label_shares": np.array(stated)} if stated else {}
    record = replace(model.provenance, revisions=(*record.revisions, revision), **known)
    needed = {name: keywords[name] for name in model.needs}
    model = replace(model, provenance=record)
    return with_score_profile(model, X, keywords.get("sample_weight"), sums, **needed)


def like(original: Any, model: Model) -> Any:
    """Return a revised model with the interface of the one that it was made from."""
    if isinstance(original, Model):
        return model
    if isinstance(original, FileModel):  # its estimator would still hold the old terms
        return FileModel(model, None)
    terms, kind = model.terms, type(original)
    holds = isinstance(original, Estimator) and (
        terms is original.model_.terms
        or (hasattr(kind, "terms_") and all(isinstance(term, Term) for term in terms))
        or (hasattr(kind, "coef_") and [type(term) for term in terms] == [Linear])
    )
    if not holds and model.task == "ranking":
        return model
    estimator = copy.copy(original) if holds else RevisedClassifier()
    estimator.__dict__.pop("_stream", None)
    estimator.model_ = model
    if hasattr(estimator, "prior") and (shares := model.provenance.revisions[-1].prior):
        estimator.prior = shares[1] if model.task == "binary" else list(shares)
    return estimator


def _check_keywords(model: Model, given: dict[str, Any]) -> None:
    record, measure = model.provenance, _measure(model)
    needed = {*model.needs, *["qid"] * record.by_query}
    needed |= {"sensitive_features" for limit in record.limits if limit.needs_groups}
    if missing := sorted(name for name in needed if given[name] is None):
        raise ValueError(f"this model was fitted with {missing[0]}, so pass it for these rows too")
    needed |= {"sample_weight", "groups", *["qid"] * (model.task == "ranking")}
    if unused := [name for name in given if given[name] is not None and name not in needed]:
        raise ValueError(f"{unused[0]} is read by neither this model nor {measure.name}")


def _measure(model: Model) -> Measure:
    """Return what the rule is to serve. Another library's model predicts the likeliest class."""
    if model.provenance.real_targets:
        return pairs.ORDERED_PAIRS
    if model.task == "ranking":
        return measure_of(model)
    likeliest = get_measure("accuracy" if model.task == "binary" else "hamming")
    return for_task(model.provenance.measure or likeliest, model.task)[0]


def _target(model: Model, rows: Labelled, shares: tuple[float, ...] | None) -> Any:
    y, n_labels = rows.y, len(model.labels)  # type: ignore[arg-type]
    if y.ndim == 1:
        counts = np.bincount(y, rows.keywords.get("sample_weight"), n_labels)
        if counts.size > n_labels or not counts.all():
            raise ValueError(f"the rows must hold each of the classes {model.labels}, and no other")
    target = with_evidence(target_of(y, rows.keywords, n_labels if y.ndim == 1 else 2))
    return with_prior(target, shares and (shares[1] if len(shares) == 2 else shares))


def _are_training_rows(model: Model, X: Matrix, sums: Floats, weight: Floats | None) -> bool:
    """Say whether some rows are as many as in training and, if that is known, score alike."""
    record: Any = model.provenance
    is_known = model.opaque is None and record.scores and record.scores.column_means is not None
    if record.n_rows != len(sums) or not is_known:
        return record.n_rows == len(sums)
    found: Any = with_score_profile(model, X, weight, sums).provenance.scores
    return bool(np.allclose(found.column_means[1], record.scores.column_means[1], atol=1e-6))
