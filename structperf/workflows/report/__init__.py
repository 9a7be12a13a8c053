"""A page of HTML on a model, for a reviewer who did not build it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from numpy.typing import ArrayLike

from structperf._typing import Matrix
from structperf.adapters import as_model
from structperf.constraints import Constraint, as_constraints
from structperf.data.roles import GROUP
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.model.card import is_card
from structperf.model.expressions import Batch
from structperf.model.model import Model
from structperf.workflows.evaluate import check_groups, evaluate, measure_of
from structperf.workflows.labelled import Labelled, labelled
from structperf.workflows.options import Bootstrap
from structperf.workflows.report import breakdowns, description, performance
from structperf.workflows.report.drift import drift
from structperf.workflows.report.page import Report
from structperf.workflows.report.review import Review
from structperf.workflows.report.terms import terms

__all__ = ["Report", "report", "report_on"]

TITLE = "Model report"


def report(
    model: Any,
    X: Matrix,
    y: Matrix,
    time: ArrayLike | None = None,
    sensitive_features: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    qid: ArrayLike | None = None,
    amount: ArrayLike | None = None,
    cost: ArrayLike | None = None,
    loss: str | Measure | None = None,
    constraints: Sequence[Constraint] | None = None,
    title: str = TITLE,
) -> Report:
    """Judge a model on labelled rows, best ones that it was not trained on, and write it up.

    The result has ``save(path)``, ``html`` and ``findings``, and a notebook shows it.

    Parameters
    ----------
    model
        A fitted estimator or pipeline, or what ``load`` returns.
    time : array-like of dates or numbers, optional
        Adds the figures by period.
    sensitive_features : array-like, optional
        Adds the figures by group.
    sample_weight, qid, amount, cost : array-like, optional
        As in ``fit``.
    groups : array-like, optional
        Ids of rows that depend on each other, such as one patient's. They widen the intervals.
    loss : str or Measure, optional
        The measure to lead with; by default, the one that the model was trained for.
    constraints : list, optional
        Limits to check beside the model's own.
    """
    fitted = as_model(model)
    batch = fitted.batch(X, check=False)  # the section on drift says more than that warning
    keywords = {"time": time, GROUP: sensitive_features, "sample_weight": sample_weight}
    keywords |= {"groups": groups, "qid": qid, "amount": amount, "cost": cost}
    rows = labelled(fitted, batch, y, **keywords)
    measure = None if loss is None else get_measure(loss)
    return report_on(fitted, rows, batch, measure, as_constraints(constraints), title=title)


def report_on(
    model: Model,
    rows: Labelled,
    batch: Batch,
    measure: Measure | None = None,
    limits: Sequence[Constraint] = (),
    bootstrap: Bootstrap | None = None,
    title: str = TITLE,
    source: str = "",
) -> Report:
    """Write the report of rows that are scored already. ``source`` says where they are from."""
    bootstrap, groups = bootstrap or Bootstrap(), rows.keywords.get(GROUP)
    check_groups(groups)
    # The groups get a section of their own, which resamples them for one measure only.
    ungrouped = rows._replace(keywords={k: v for k, v in rows.keywords.items() if k != GROUP})
    evaluation = evaluate(model, ungrouped, measure or measure_of(model), bootstrap=bootstrap)
    limits = list(dict.fromkeys([*model.provenance.limits, *limits]))
    checks = rows.checks([one for one in limits if groups is not None or not one.needs_groups])

    columns = batch.columns
    if columns is None:  # another library's model may take what is no table of ours
        with suppress(ValueError, TypeError):
            columns = model.schema.read(batch.X, check=False)
    review = Review(model, rows, columns, evaluation.measures[0], limits, bootstrap)
    sections = [
        description.the_model(review),
        performance.performance(review, evaluation),
        *performance.calibration(review),
        *description.limits(review, checks),
        *breakdowns.by_period(review),
        *breakdowns.by_group(review),
        *breakdowns.weakest_segments(review),
        drift(review, batch),
    ]
    # A card is short enough to come first, and other models' terms are an appendix.
    sections.insert(1 if is_card(model) else len(sections), terms(review))
    judged = f"Judged on {len(rows.scores):,} rows" + f" of {source}" * bool(source)
    return Report(title, judged, sections)
