"""A threshold for each of L labels, each shrunk towards one rule that all labels share.

A rare label has too few rows to place its own threshold. So one line, a·logit(share) + b, is
fitted to all the labels together, and each label leaves it as far as its own rows give reason to.
The scores are first counted into bins, so the cost is in proportion to the stored entries.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.rules import LabelRule, entry_rows, less_row_maximum, log_odds
from structperf.losses.indicators import marked, table, totals
from structperf.losses.table import ratio
from structperf.losses.target import Target

# Bins a label: a step is then about 0.05 in log-odds. Many labels with few entries get fewer.
_MAX_BINS, _MIN_BINS = 256, 32
_CHUNK = 1 << 20  # dense scores are counted this many at a time, to bound the memory
# What a unit of logit(share) may add to the threshold, in spreads of the true labels' scores. The
# spread is their interquartile range, which for log-odds is about 4.
_SLOPES = np.linspace(-0.06, 0.3, 13)
_COARSE_INTERCEPTS = 24  # tried at each slope, before every bin near the best of them
# A label's best threshold lies about this many spreads from the line.
_PRIOR_SD = 0.2
# What each row that a threshold gets right adds to its log-likelihood. Test scores
# are flat from 0.2 to 0.5.
_LOG_LIKELIHOOD_PER_ROW = 0.3
# Shares of a row's highest score to take off; at 1 the top label of every row would tie.
_COMPETITION = (0.0, 0.2, 0.4, 0.6)
# Competition complicates the rule, so it must gain this much.
_MIN_GAIN = 0.002
_ROW_STEPS = 24  # thresholds tried for an average over rows, each of which takes a pass


def label_rule(
    measure: Any, target: Target, scores: Matrix, probabilities: bool = False
) -> LabelRule:
    """Return the best rule found for held-out scores, dense or CSR.

    It is never worse on them than a cut at probability ½, or at a margin of 0.
    """
    plain = LabelRule(np.zeros(scores.shape[1]), probabilities=probabilities)
    if measure.kind != "labels":  # the top k, which the order of the probabilities serves best
        return replace(plain, k=measure.k)
    logits = log_odds(scores, probabilities)
    best, highest = plain, -np.inf
    for share in _COMPETITION:
        thresholds, value = _tuned(measure, target, less_row_maximum(logits, share))
        if value <= highest + _MIN_GAIN:
            break
        best, highest = replace(plain, thresholds=thresholds, competition=share), value
    return best


def label_thresholds(measure: Any, target: Target, scores: Matrix) -> Floats:
    """Return a threshold for each column of log-odds or margins; never worse than 0 for all."""
    return _tuned(measure, target, scores)[0]


def _tuned(measure: Any, target: Target, scores: Matrix) -> tuple[Floats, float]:
    """Return the thresholds, and the measure there, negated where lower is better."""
    sign = 1 if measure.greater_is_better else -1

    def value(thresholds: Floats) -> float:
        predicted = LabelRule(thresholds).predict(scores)
        return sign * measure.score(target.y, predicted, target.weight)

    zeros, bins = np.zeros(scores.shape[1]), _Bins(target, scores)
    if measure.average == "samples":  # it does not split by label, so they share one threshold
        tried = bins.edges[np.linspace(0, bins.edges.size - 1, _ROW_STEPS).astype(np.intp)]
        best = max(tried, key=lambda threshold: value(zeros + threshold))
        near = best + (tried[1] - tried[0]) * np.linspace(-0.75, 0.75, 7)
        candidates = [zeros + max(near, key=lambda threshold: value(zeros + threshold))]
    else:
        line = bins.best_line(measure)
        candidates = [bins.shrunk(measure, line), bins.edges[line]]
    floor = value(zeros)
    for thresholds in candidates:
        if (reached := value(thresholds)) >= floor:
            return thresholds, reached
    return zeros, floor


class _Bins:
    """Each label's hits and false alarms above each of some evenly spaced scores."""

    def __init__(self, target: Target, scores: Matrix) -> None:
        (n, n_labels), weight = scores.shape, target.weight
        rows, labels, found = _scores_of_true_labels(target.y, scores)
        stored = scores.nnz if sparse.issparse(scores) else scores.size
        n_bins = int(np.clip(8 * stored // n_labels, _MIN_BINS, _MAX_BINS))
        low, first, third, high = _quantiles(found, None if weight is None else weight[rows])
        size = max(abs(first), abs(third))
        spreads = (third - first, high - low, max(size, 1.0))
        self.spread = next(s for s in spreads if s > 1e-9 * size)  # less is only rounding
        # Scores far out, such as those of probabilities 0 and 1, must not coarsen the bins.
        low, high = max(low, first - 3 * self.spread), min(high, third + 3 * self.spread)
        self.edges = np.linspace(low - self.spread / 4, high + self.spread / 4, n_bins)

        self.tp = self._above(n_labels, labels, found, None if weight is None else weight[rows])
        flagged = sum(self._above(n_labels, *run) for run in _chunks(scores, weight))
        self.fp = np.maximum(flagged - self.tp, 0)
        self.true, self.size = totals(target.y, weight), n if weight is None else weight.sum()

    def _above(
        self, n_labels: int, labels: Indices, values: Floats, weight: Floats | None
    ) -> Floats:
        width, step = self.edges.size + 1, self.edges[1] - self.edges[0]
        place = np.clip(np.ceil((values - self.edges[0]) / step), 0, width - 1).astype(np.intp)
        counts = np.bincount(labels * width + place, weight, n_labels * width).reshape(-1, width)
        return counts[:, :0:-1].cumsum(axis=1, dtype=np.float64)[:, ::-1]

    def counts(self, places: Indices) -> list[Floats]:
        """Return tp, fp, fn and tn of each label at its edge; ``places`` is (..., L)."""
        labels = np.arange(self.true.size)
        tp = self.tp[labels, places]
        return table(tp, self.true, tp + self.fp[labels, places], self.size)

    def best_line(self, measure: Any) -> Indices:
        """Return each label's edge on the line a·logit(share) + b that is best for all."""
        odds = np.log((self.true + 0.5) / (self.size - self.true + 0.5))
        odds = (odds - np.median(odds)) * self.spread
        sign, last = 1 if measure.greater_is_better else -1, self.edges.size - 1
        steps = np.outer(_SLOPES, odds) / (self.edges[1] - self.edges[0])

        def on_line(slope: int, intercepts: Array) -> Indices:
            return np.clip(np.rint(intercepts + steps[slope]), 0, last).astype(np.intp)

        def best_of(slopes: Indices, intercepts: Indices) -> tuple[int, int]:
            tables = (self.counts(on_line(slope, intercepts[:, None])) for slope in slopes)
            values = sign * np.array([measure.from_label_counts(*counts) for counts in tables])
            # The middle of the best, as a gap between the scores makes many lines equally good.
            best = np.argwhere(values >= values.max() - 1e-12)
            i, j = best[np.abs((best - best.mean(axis=0)) / values.shape).sum(axis=1).argmin()]
            return slopes[i], intercepts[j]

        stride = max((last + 1) // _COARSE_INTERCEPTS, 1)
        slope, intercept = best_of(np.arange(len(steps)), np.arange(0, last + 1, stride))
        slopes = np.arange(max(slope - 1, 0), min(slope + 2, len(steps)))
        slope, intercept = best_of(slopes, intercept + np.arange(-stride + 1, stride))
        return on_line(slope, np.array(intercept))

    def shrunk(self, measure: Any, line: Indices) -> Floats:
        """Return each label's mean threshold, weighted by its rows and by nearness to the line."""
        true = self.true[:, None]
        at_line = self.counts(line)
        by_tp, by_fp = (
            np.broadcast_to(s, line.shape)[:, None] for s in measure.count_gradients(*at_line)
        )
        if measure.average == "micro":  # the labels' counts add up, so each sees the same slopes
            rows = ratio(by_tp * self.tp + by_fp * self.fp, np.abs(by_tp) + np.abs(by_fp))
        else:
            cells = table(self.tp, true, self.tp + self.fp, self.size)
            values = measure.binary.from_counts(*(cell.ravel() for cell in cells))
            rows = values.reshape(self.tp.shape) * _rows_per_unit(measure.binary, true, self.size)
        rows = rows if measure.greater_is_better else -rows
        away = (self.edges - self.edges[line][:, None]) / (_PRIOR_SD * self.spread)
        return softmax(_LOG_LIKELIHOOD_PER_ROW * rows - away**2 / 2, axis=1) @ self.edges


def _rows_per_unit(binary: Any, true: Floats, size: float) -> Floats:
    """Return about how many more true rows must be found for a label's measure to change by 1."""
    rarer = np.minimum(true, size - true).ravel()
    true, other = true.ravel(), size - true.ravel()
    worse, better = (
        binary.from_counts(true - wrong, wrong, wrong, other - wrong)
        for wrong in (rarer / 2, rarer / 4)
    )
    return ratio(rarer / 2, np.abs(better - worse))[:, None]


def _scores_of_true_labels(y: Matrix, scores: Matrix) -> tuple[Indices, Indices, Floats]:
    """Return the row, the label and the score of each true label whose score is stored."""
    rows, labels = marked(y)
    if not sparse.issparse(scores):
        return rows, labels, scores[rows, labels]
    stored = np.append(entry_rows(scores) * scores.shape[1] + scores.indices, np.iinfo(np.intp).max)
    wanted = rows * scores.shape[1] + labels
    places = np.searchsorted(stored, wanted)
    kept = stored[places] == wanted
    return rows[kept], labels[kept], scores.data[places[kept]]


def _quantiles(values: Floats, weight: Floats | None) -> Floats:
    if not values.size:
        return np.zeros(4)
    return np.quantile(values, [0, 0.25, 0.75, 1], weights=weight, method="inverted_cdf")


def _chunks(scores: Matrix, weight: Floats | None) -> Iterator[tuple[Indices, Floats, Any]]:
    """Yield the label, the score and the weight of the stored entries, some rows at a time."""
    if sparse.issparse(scores):
        labels = scores.indices.astype(np.intp)
        yield labels, scores.data, None if weight is None else weight[entry_rows(scores)]
        return
    n_labels = scores.shape[1]
    step = max(_CHUNK // n_labels, _MAX_BINS)
    for start in range(0, len(scores), step):
        part = scores[start : start + step]
        repeated = None if weight is None else np.repeat(weight[start : start + step], n_labels)
        yield np.tile(np.arange(n_labels), len(part)), part.ravel(), repeated
