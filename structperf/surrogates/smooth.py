"""The measure with its steps replaced by sigmoids of the scores, and its maximisation."""

from __future__ import annotations

import numpy as np

from structperf._typing import Array, Floats
from structperf.losses.listwise import ListLoss
from structperf.losses.table import ConfusionMeasure, TableLoss
from structperf.solvers.problem import DataProblem
from structperf.solvers.search import Settings
from structperf.surrogates.descent import Coordinates, Objective, minimise
from structperf.surrogates.grid import Grid
from structperf.surrogates.result import Fit, out_of_budget

# At C = 1, getting one more row of the rarer class right is worth a move of this ½‖Δw‖².
# Test scores are flat from 10 to 100.
_WORTH_OF_A_ROW = 30.0


def has_smooth_form(problem: DataProblem) -> bool:
    """Say whether the smooth surrogate exists for this problem."""
    loss = problem.loss
    if problem.n_queries:
        return False
    if isinstance(loss, ListLoss):
        return type(loss).smooth_worth is not ListLoss.smooth_worth
    return isinstance(loss, ConfusionMeasure)


def support(problem: DataProblem) -> float:
    """Return the weight of the rows on which the measure rests: the rarer class, or the top."""
    n_pos, n_neg = problem.class_sizes
    if isinstance(problem.loss, ListLoss):
        n_neg = min(n_neg, 2 * problem.loss.negatives_needed(int(n_pos) or 1, int(n_neg) or 1))
    return min(n_pos, n_neg)


def fit_smooth(
    problem: DataProblem,
    settings: Settings,
    centre: Floats,
    coordinates: Coordinates,
    guess: Floats | None = None,
) -> Fit:
    """Minimise ½‖w − centre‖² + 30·C·m·(smooth Δ), for the m rows that the measure rests on."""
    loss, d = problem.loss, problem.n_columns
    if isinstance(loss, TableLoss):
        rows = 1 / max(loss.score_units(*problem.class_sizes))
    else:
        rows = support(problem)
    scale, risk = _WORTH_OF_A_ROW * settings.C * rows, smooth_risk(problem)

    def objective(w: Floats) -> tuple[float, Floats]:
        value, gradient = risk(w)
        away = w[:d] - centre[:d]
        gradient *= scale
        gradient[:d] += away
        return scale * value + float(away @ away) / 2, gradient

    monitor = settings.monitor
    monitor.stage = "smooth"
    start = centre if guess is None else min(centre, guess, key=lambda w: objective(w)[0])
    # A step's gain understates the distance to the minimum, so its tolerance is the tighter.
    w, value, gap = minimise(objective, start, coordinates, 0.01 * settings.tol, monitor)
    return Fit("smooth", w, value, gap, out_of_budget(monitor.spent, gap, settings.tol))


def smooth_risk(problem: DataProblem) -> Objective:
    """Return w ↦ the smooth Δ and its gradient."""
    loss, sizes = problem.loss, problem.class_sizes

    def of_counts(w: Floats) -> tuple[float, Floats]:
        assert isinstance(loss, ConfusionMeasure)
        tp, fp = problem.sum_rows(soft_counts, w)
        value, by_tp, by_fp = table_delta(loss, tp[0], fp[0], *sizes)
        return value, by_tp * tp[1:] + by_fp * fp[1:]

    def of_ranks(w: Floats) -> tuple[float, Floats]:
        assert isinstance(loss, ListLoss)
        value, g = rank_delta(loss, problem.y, problem.scores(w), problem.weight)
        return value, problem.gradient(g, w.size)

    return of_ranks if isinstance(loss, ListLoss) else of_counts


def soft_counts(y: Array, scores: Floats, weight: Floats | None) -> list[tuple[float, Floats]]:
    """Return TP and FP as sums of sigmoids, each with its derivatives by the scores."""
    flagged = np.minimum(np.negative(scores), 700.0)
    np.exp(flagged, out=flagged)
    flagged += 1
    np.reciprocal(flagged, out=flagged)
    slope = 1 - flagged
    if weight is not None:
        flagged *= weight
    slope *= flagged
    rows, by_tp = np.flatnonzero(y), np.zeros(y.size)
    tp, by_tp[rows], slope[rows] = flagged[rows].sum(), slope[rows], 0
    return [(tp, by_tp), (flagged.sum() - tp, slope)]


def table_delta(
    loss: ConfusionMeasure, tp: float, fp: float, n_pos: float, n_neg: float
) -> tuple[float, float, float]:
    """Return Δ at fractional counts, and its central differences by TP and by FP."""
    step = 1e-4 * min(n_pos, n_neg)
    tps = np.clip(tp + step * np.array([0, 1, -1, 0, 0]), 0, n_pos)
    fps = np.clip(fp + step * np.array([0, 0, 0, 1, -1]), 0, n_neg)
    delta = table_deltas(loss, tps, fps, n_pos, n_neg)
    by_tp = (delta[1] - delta[2]) / (tps[1] - tps[2])
    return float(delta[0]), by_tp, (delta[3] - delta[4]) / (fps[3] - fps[4])


def table_deltas(
    loss: ConfusionMeasure, tp: Floats, fp: Floats, n_pos: float, n_neg: float
) -> Floats:
    """Return Δ at each pair of fractional counts."""
    tp, fp = np.clip(tp, 0, n_pos), np.clip(fp, 0, n_neg)
    value = loss.from_counts(tp, fp, n_pos - tp, n_neg - fp)
    if not np.isfinite(value).all():
        raise ValueError(f"the loss {loss.name} returned NaN or infinity")
    return 1 - value if loss.greater_is_better else value


def rank_delta(
    loss: ListLoss, y: Array, scores: Floats, weight: Floats | None
) -> tuple[float, Floats]:
    """Return 1 − the positives' mean worth at smooth ranks, and its derivatives by the scores.

    A row counts as above another by the sigmoid of their difference.
    """
    grid = Grid(y, scores, weight)
    hits, alarms = grid.above(grid.positives) + 0.5, grid.above(grid.negatives)
    hit_step, alarm_step = 1e-4 * hits, 1e-4 * (alarms + min(1, grid.n_neg / 100))
    worth, *moved = loss.smooth_worth(
        hits + np.outer([0, 1, -1, 0, 0], hit_step),
        alarms + np.outer([0, 0, 0, 1, -1], alarm_step),
        grid.n_pos,
        grid.n_neg,
    )
    share = grid.positives / grid.n_pos
    by_hits = share * (moved[1] - moved[0]) / (2 * hit_step)
    by_alarms = share * (moved[3] - moved[2]) / (2 * alarm_step)
    g = grid.by_scores(grid.below(by_alarms), grid.below(by_hits) - worth / grid.n_pos)
    return float(1 - share @ worth), g
