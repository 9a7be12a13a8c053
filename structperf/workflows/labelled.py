"""A model's output for some rows beside their truth, and any measure of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from structperf import metrics
from structperf._typing import Array, Floats, Matrix
from structperf.constraints import Constraint, ConstraintCheck, check_constraints, group_column
from structperf.data.roles import GROUP, role_values
from structperf.decisions.evidence import with_prior
from structperf.losses.base import Measure
from structperf.losses.target import Target
from structperf.losses.tasks import for_task
from structperf.metrics import inputs
from structperf.model.fields import Field
from structperf.model.model import Model
from structperf.workflows import pairs
from structperf.workflows.options import Bootstrap


class Labelled(NamedTuple):
    """Scored rows with their truth.

    Attributes
    ----------
    y : array or sparse matrix
        Booleans, grades, class codes, or an indicator of labels.
    scores : ndarray
        One a row, or one for each class or label.
    decided : ndarray or None
        Booleans, class codes or an indicator; None for a model that ranks.
    probabilities : ndarray or None
        Shaped like ``scores``, if the model gives any.
    keywords : dict
        Those of ``qid``, ``groups``, ``time``, ``sample_weight``, ``amount``, ``cost`` and
        ``sensitive_features`` that the rows have.
    """

    y: Matrix
    scores: Floats
    decided: Array | None
    probabilities: Floats | None
    keywords: dict[str, Array]

    @classmethod
    def of(cls, model: Model, sums: Floats, y: Matrix, keywords: dict[str, Array]) -> Labelled:
        """Return the rows whose terms have these ``sums``, as ``Model.scores`` gives them."""
        decided = None if model.rule is None else model.decisions(sums, **keywords)
        scores, chances = model.reported_scores(sums, **keywords), None
        if model.rule is not None and model.calibration is not None:
            chances = model.probabilities(sums)
            chances = chances[:, 0] if model.task == "binary" else chances
        return cls(y, scores, decided, chances, keywords)

    def take(self, rows: Array) -> Labelled:
        columns: list[Any] = [None if column is None else column[rows] for column in self[:-1]]
        columns.append({key: column[rows] for key, column in self.keywords.items()})
        return Labelled(*columns)

    def score(self, measure: Measure) -> float:
        form, truth, output, options = self._arguments(measure)
        return metrics.score(form, truth, output, **options)

    def interval(self, measure: Measure, bootstrap: Bootstrap) -> metrics.Interval:
        """Return the measure and its interval, which is NaN if there is one unit to resample."""
        form, truth, output, options = self._arguments(measure)
        if not self._resamples(options):
            return metrics.Interval(self.score(measure), np.nan, np.nan)
        return metrics.bootstrap_interval(form, truth, output, **options, **bootstrap._asdict())

    def change(self, before: Labelled, measure: Measure, bootstrap: Bootstrap) -> tuple[Any, Any]:
        """Return the interval of the measure less its value for another output on the same rows."""
        form, truth, output, options = self._arguments(measure)
        if not self._resamples(options):
            return np.nan, np.nan
        other = before._arguments(measure)[2]
        found = metrics.paired_test(form, truth, output, other, **options, **bootstrap._asdict())
        return found.low, found.high

    def by_group(self, measure: Measure, by: Array, bootstrap: Bootstrap) -> pd.DataFrame:
        """Return :func:`structperf.metrics.score_by_group`."""
        form, truth, output, options = self._arguments(measure)
        return metrics.score_by_group(form, truth, output, by=by, **options, **bootstrap._asdict())

    def checks(self, limits: Sequence[Constraint]) -> list[ConstraintCheck]:
        if not limits:
            return []
        if self.decided is None or self.scores.ndim > 1:
            raise ValueError("limits are for a model that decides between two classes")
        columns = {role: self.keywords.get(role) for role in (GROUP, "sample_weight")}
        return check_constraints(limits, self.y > 0, self.decided, **columns)

    def _resamples(self, options: dict[str, Any]) -> bool:
        """Add to the options the units of a bootstrap, and say whether there are several."""
        units = self.keywords.get("groups", self.keywords.get("qid"))
        if units is not None and units is not options.get("qid"):
            options["groups"] = units
        return units is None or pd.unique(units[self.y > 0] if "qid" in options else units).size > 1

    def _arguments(self, measure: Measure) -> tuple[Measure, Matrix, Array, dict[str, Any]]:
        truth, scores, decided, probabilities, keywords = self
        roles = ["sample_weight", *("amount", "cost") * measure.needs_amount]
        options: dict[str, Any] = {role: keywords.get(role) for role in roles}
        if sparse.issparse(truth):
            measure = for_task(measure, "labels")[0]
        elif scores.ndim > 1:
            options["classes"] = np.arange(max(scores.shape[1], truth.max() + 1))
        elif not measure.graded:
            truth = truth > 0
        has_lists = decided is None or getattr(measure, "k", None) is not None
        if has_lists and measure.kind == "scores" and scores.ndim == 1 and "qid" in keywords:
            options["qid"] = keywords["qid"]
        output = {"scores": scores, "labels": decided, "probabilities": probabilities}[measure.kind]
        if output is None:
            cause = "only ranks" if decided is None else "gives none"
            raise ValueError(
                f"{measure.name} needs predicted {measure.kind}, but this model {cause}"
            )
        return measure, truth, output, options


def labelled(model: Model, X: Matrix, y: Matrix, **keywords: Any) -> Labelled:
    """Score rows in memory. ``y`` holds the model's own labels, or for a ranking grades."""
    sums = model.scores(X)
    n_rows, given = len(sums), {key: one for key, one in keywords.items() if one is not None}
    columns = {key: _keyword(key, values, n_rows) for key, values in given.items()}
    if model.provenance.by_query and "qid" not in columns:
        raise ValueError("the model was trained within queries or periods, so pass qid")
    return Labelled.of(model, sums, _coded(model, y, n_rows, columns.get("qid")), columns)


def _keyword(name: str, values: Any, n_rows: int) -> Array:
    if name == GROUP:
        return group_column(values, n_rows)
    if name in ("qid", "groups"):
        return inputs.query_codes(values, n_rows, name)
    if name == "time":
        values = pd.Series(values)
        values = values.dt.start_time if isinstance(values.dtype, pd.PeriodDtype) else values
        return role_values(name, inputs.as_column(name, values, n_rows), name)
    return role_values(name, inputs.as_numbers(name, values, n_rows), name)


def _coded(model: Model, y: Matrix, n_rows: int, qid: Array | None) -> Matrix:
    if model.labels is None:
        column = inputs.as_column("y", y, n_rows)
        if model.provenance.real_targets:
            return pairs.levels(inputs.as_numbers("y", column), qid)
        return inputs.relevance(y)
    labels = model.labels.tolist()
    if model.task == "labels":
        shape = n_rows, len(labels)
        return sparse.csr_array(inputs.as_indicator("y", inputs.in_column_order(y, labels), shape))
    column = inputs.as_column("y", y, n_rows)
    found: Any = Field("y", "category", tuple(labels), matching="exact").read(column)
    codes = found.slots(labels)
    if model.task == "classes":
        # Each class that training did not have gets a code of its own.
        is_new = codes >= len(labels)
        codes[is_new] = len(labels) + pd.factorize(column[is_new])[0]
        if not is_new.all():
            return codes
    elif (codes < 2).all():
        return codes == 1
    unknown = column[codes >= len(labels)].tolist()[0]
    raise ValueError(f"y holds {unknown!r}, which is not among the model's classes, {labels}")


def target_of(y: Matrix, keywords: Mapping[str, Any], n_classes: int = 2) -> Target:
    """Return the truth with the rows' weights, subjects and times."""
    subjects = keywords.get("groups")
    return Target(
        y,
        inputs.as_weights(keywords.get("sample_weight"), y.shape[0]),
        n_classes=n_classes,
        subjects=None if subjects is None else inputs.query_codes(subjects, y.shape[0], "groups"),
        time=keywords.get("time"),
    )


def weights_at_prior(y: Matrix, keywords: Mapping[str, Any], prior: float) -> Floats:
    """Return the rows' weights, changed so that the positives have their true share."""
    if y.dtype != bool or y.ndim > 1:
        raise ValueError("--prior is the share of positives, so it is for a target of two classes")
    return with_prior(target_of(y, keywords), prior).weight_or_ones
