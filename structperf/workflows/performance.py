"""A model's measure, calibration and limits on new rows, with alarms on what is clearly amiss."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Floats
from structperf.constraints import Constraint, ConstraintCheck, group_counts
from structperf.data.roles import GROUP
from structperf.decisions.margins import Margin
from structperf.io.errors import Notify, silent
from structperf.losses.base import Measure
from structperf.model.model import Model
from structperf.workflows import pairs
from structperf.workflows.evaluate import checkable, measure_of
from structperf.workflows.labelled import Labelled

CALIBRATION = "(calibration)"
# An alarm needs so many standard errors, and for the calibration odds that are off by this factor.
_ERRORS, _MIN_ODDS_RATIO = 3.5, 1.25


@dataclass(frozen=True)
class Performance:
    """``calibration`` is the mean probability, then the observed rate, of each output's label."""

    n_rows: int
    measure: Measure
    value: float
    calibration: Floats | None
    checks: list[ConstraintCheck]
    alarms: dict[str, str]

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {"measure": self.measure.name, "value": self.value}
        found["calibration"] = None
        if self.calibration is not None:
            predicted, observed = (row.squeeze().tolist() for row in self.calibration)
            found["calibration"] = {"predicted": predicted, "observed": observed}
        limits = [{"limit": str(c.constraint), "value": c.value, "met": c.met} for c in self.checks]
        return found | {"limits": limits}


def performance(model: Model, rows: Labelled, note: Notify = silent) -> Performance:
    measure, limits = measure_of(model), checkable(model.provenance.limits, rows, note)
    if model.provenance.real_targets and measure == pairs.AUC:
        measure = pairs.ORDERED_PAIRS
    n_rows, checks = len(rows.scores), rows.checks(limits)
    weight = rows.keywords.get("sample_weight", np.ones(n_rows))
    weight = weight * weight.sum() / (weight @ weight)  # which sum to the effective number of rows
    alarms = {
        str(check.constraint): f"its value is {check.value:.4f}"
        for check in checks
        if not check.met and _is_broken(model, check.constraint, rows, weight)
    }
    calibration = None
    if rows.probabilities is not None:
        chances = rows.probabilities.reshape(n_rows, -1)
        if model.task == "classes":
            observed = np.bincount(rows.y, weight, chances.shape[1])[: chances.shape[1]]
        else:
            observed = np.ravel((rows.y if model.task == "labels" else rows.y > 0).T @ weight)
        calibration = np.array([weight @ chances, observed]) / weight.sum()
        predicted, rate = calibration[:, 0]
        if model.task == "binary" and _rate_has_moved(model, predicted, rate, weight.sum()):
            alarms[CALIBRATION] = f"{rate:.1%} of the rows are positive, against {predicted:.1%}"
    return Performance(n_rows, measure, rows.score(measure), calibration, checks, alarms)


def _is_broken(model: Model, limit: Constraint, rows: Labelled, weight: Floats) -> bool:
    """Whether a limit is missed by more than the sampling errors of training and of these rows."""
    assert rows.decided is not None
    groups = pd.factorize(rows.keywords[GROUP])[0] if limit.needs_groups else None
    counts = group_counts(rows.y > 0, rows.decided, groups, weight)
    n_trained = model.provenance.n_rows or np.inf
    error = float(Margin(limit, counts, 1.0).error(counts))
    error_then = error * np.sqrt(counts.sum() / n_trained)
    for held_out in model.provenance.held_out:
        if held_out.limit == str(limit):
            error_then = max(error_then, (held_out.high - held_out.low) / 4)
    return bool(limit.violation(counts) > _ERRORS * np.hypot(error, error_then))


def _rate_has_moved(model: Model, predicted: float, observed: float, n_rows: float) -> bool:
    """Whether the rate of positives is far both from the model's and from that of training."""
    known, shares = model.provenance.scores, model.provenance.label_shares
    if known is None or shares is None:
        return False
    n_trained = known.outputs[0].n_rows

    def is_far(rate: float) -> bool:
        low, high = sorted([rate * (1 - observed), (1 - rate) * observed])
        # On the arcsine scale the standard error is the same at every rate.
        distance = 2 * abs(np.arcsin(np.sqrt(rate)) - np.arcsin(np.sqrt(observed)))
        errors = distance / np.sqrt(1 / n_rows + 1 / n_trained)
        return bool(high > _MIN_ODDS_RATIO * low and errors > _ERRORS)

    # Weights that level the classes leave no record of a rate that new rows should have.
    is_levelled = known.outputs[0].unweighted is not None and abs(shares[1] - 0.5) < 0.2
    return is_far(predicted) and is_far(float(shares[1])) and not is_levelled
