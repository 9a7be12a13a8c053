"""Rules that turn scores into decisions. Each is plain arrays, so it can be saved."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import logit, softmax

from structperf._typing import Bools, Floats, Indices, Matrix
from structperf.metrics import inputs

# Just past the logarithm of the smallest double, so 0 and 1 stay in order and finite.
MAX_LOG_ODDS = 750.0


@dataclass(frozen=True, eq=False)
class ClassRule:
    """Predicts the class whose ln p + offset is largest, or whose expected cost is least.

    Attributes
    ----------
    offsets : ndarray of shape (K,)
    costs : ndarray of shape (K, K), optional
        If given, a class's score is its offset less its expected cost, p @ costs.
    temperature : float
        For expected costs, p is the softmax of ln p, or of the margins, divided by this.
    probabilities : bool
        Whether the rule reads probabilities. Margins are taken in place of ln p.
    """

    offsets: Floats
    costs: Floats | None = None
    temperature: float = 1.0
    probabilities: bool = False

    def decision_function(self, scores: Matrix) -> Matrix:
        """Return a score for each class. Of sparse ones only those that are stored compete."""
        scores = log_scores(
            checked_table(scores, self.probabilities, self.offsets.size), self.probabilities
        )
        if self.costs is not None:
            return self.offsets - shares(scores, self.temperature) @ self.costs
        if sparse.issparse(scores):
            return with_values(scores, scores.data + self.offsets[scores.indices])
        return scores + self.offsets

    def predict(self, scores: Matrix) -> Indices:
        """Return each row's column; ties go to the earlier one."""
        return best_columns(self.decision_function(scores))


@dataclass(frozen=True, eq=False)
class CutPoints:
    """Predicts ordered classes by cutting each row's position on their scale.

    The position is the expected class, counted from 0, or else a regressor's prediction.

    Attributes
    ----------
    cuts : ndarray of shape (K − 1,)
        Ascending. A row is of class k if exactly k of them lie below its position.
    temperature, probabilities
        As in :class:`ClassRule`.
    """

    cuts: Floats
    temperature: float = 1.0
    probabilities: bool = False

    def position(self, scores: Matrix) -> Floats:
        """Return the positions, given a score for each class or the positions themselves."""
        if np.ndim(scores) == 1:
            return inputs.as_numbers("scores", scores).astype(np.float64)
        table = checked_table(scores, self.probabilities, self.cuts.size + 1)
        steps = np.arange(self.cuts.size + 1.0)
        return shares(log_scores(table, self.probabilities), self.temperature) @ steps

    def decision_function(self, scores: Matrix) -> Floats:
        """Return a score for each class: the sum of position − cut over the cuts below it."""
        past = self.position(scores)[:, None] - self.cuts
        return np.column_stack([np.zeros(len(past)), past.cumsum(axis=1)])

    def predict(self, scores: Matrix) -> Indices:
        """Return each row's class, counted from 0."""
        return np.searchsorted(self.cuts, self.position(scores))


@dataclass(frozen=True, eq=False)
class LabelRule:
    """Predicts each label whose log-odds are above its threshold.

    Attributes
    ----------
    thresholds : ndarray of shape (L,)
    competition : float
        This share of a row's highest log-odds is first taken off all of them, so a label is
        predicted more readily in a row that has no likelier one.
    k : int, optional
        If given, each row gets its ``k`` labels that are furthest above their thresholds.
    probabilities : bool
        Whether the rule reads probabilities. Margins are taken in place of the log-odds.
    """

    thresholds: Floats
    competition: float = 0.0
    k: int | None = None
    probabilities: bool = False

    def decision_function(self, scores: Matrix) -> Matrix:
        """Return each label's distance above its threshold; sparse scores stay sparse."""
        table = checked_table(scores, self.probabilities, self.thresholds.size)
        scores = less_row_maximum(log_odds(table, self.probabilities), self.competition)
        if sparse.issparse(scores):
            return with_values(scores, scores.data - self.thresholds[scores.indices])
        return scores - self.thresholds

    def predict(self, scores: Matrix) -> Matrix:
        """Return the n × L indicator. Of sparse scores only stored ones can be predicted."""
        margins = self.decision_function(scores)
        if self.k is not None:
            return top_labels(margins, self.k)
        return _with_entries(margins, margins.data > 0) if sparse.issparse(margins) else margins > 0


Rule = ClassRule | CutPoints | LabelRule


def checked_table(scores: Matrix, probabilities: bool, width: int | None = None) -> Matrix:
    """Return an n × K table of doubles, dense or CSR."""
    table = inputs.as_table("scores", scores).astype(np.float64, copy=False)
    if width not in (None, table.shape[1]):
        raise ValueError(f"the rule is for {width} columns, but scores has {table.shape[1]}")
    if probabilities and not are_probabilities(table):
        raise ValueError(
            "scores must be probabilities, from 0 to 1; for margins, give best_rule "
            "probabilities=False"
        )
    return table


def are_probabilities(scores: Matrix) -> bool:
    """Say whether all scores lie between 0 and 1, but for rounding in single precision."""
    values = scores.data if sparse.issparse(scores) else scores
    return bool(values.min(initial=0) >= -1e-6 and values.max(initial=0) <= 1 + 1e-6)


def log_scores(scores: Matrix, probabilities: bool) -> Matrix:
    """Return finite values for ln p, or for margins."""
    if sparse.issparse(scores):
        return with_values(scores, log_scores(scores.data, probabilities))
    if not probabilities:
        return np.clip(scores, -1e300, 1e300)
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(np.maximum(scores, 0)), -MAX_LOG_ODDS)


def log_odds(scores: Matrix, probabilities: bool) -> Matrix:
    """Return finite values for the log-odds of probabilities, or for margins."""
    if sparse.issparse(scores):
        return with_values(scores, log_odds(scores.data, probabilities))
    if not probabilities:
        return np.clip(scores, -1e300, 1e300)
    return np.clip(logit(np.clip(scores, 0, 1)), -MAX_LOG_ODDS, MAX_LOG_ODDS)


def shares(scores: Matrix, temperature: float = 1.0) -> Matrix:
    """Return the softmax of each row, over the stored entries if the scores are sparse."""
    if not sparse.issparse(scores):
        return softmax(scores / temperature, axis=1)
    rows = entry_rows(scores)
    mass = np.exp((scores.data - row_maximum(scores)[rows]) / temperature)
    return with_values(scores, mass / np.bincount(rows, mass)[rows])


def row_maximum(scores: Matrix) -> Floats:
    """Return each row's highest score; of sparse ones the highest stored, or 0 without any."""
    if not sparse.issparse(scores):
        return scores.max(axis=1)
    highest, filled = np.zeros(scores.shape[0]), np.diff(scores.indptr) > 0
    highest[filled] = np.maximum.reduceat(scores.data, scores.indptr[:-1][filled])
    return highest


def less_row_maximum(scores: Matrix, share: float) -> Matrix:
    """Return log-odds less a share of their row's highest."""
    if not share:
        return scores
    taken = share * row_maximum(scores)
    if sparse.issparse(scores):
        return with_values(scores, scores.data - taken[entry_rows(scores)])
    return scores - taken[:, None]


def best_columns(scores: Matrix) -> Indices:
    """Return the column of each row's highest score; of sparse ones the highest stored, or 0."""
    if not sparse.issparse(scores):
        return scores.argmax(axis=1)
    rows, best = entry_rows(scores), np.full(scores.shape[0], scores.shape[1])
    top = scores.data == row_maximum(scores)[rows]
    np.minimum.at(best, rows[top], scores.indices[top].astype(np.intp))
    return best % scores.shape[1]


def entry_rows(scores: Matrix) -> Indices:
    """Return the row of each entry of a CSR matrix."""
    return np.repeat(np.arange(scores.shape[0]), np.diff(scores.indptr))


def with_values(pattern: Matrix, values: Floats | Bools) -> Matrix:
    """Return a CSR matrix that stores other values in the same places."""
    return sparse.csr_array((values, pattern.indices, pattern.indptr), pattern.shape)


def top_labels(scores: Matrix, k: int) -> Matrix:
    """Return the indicator of each row's ``k`` highest scores; ties go to the earlier label.

    Of sparse scores only stored ones are taken, so a row may get fewer.
    """
    if not sparse.issparse(scores):
        last = np.partition(scores, -k, axis=1)[:, [-k]]
        above, level = scores > last, scores == last
        return above | (level & (level.cumsum(axis=1) <= k - above.sum(axis=1, keepdims=True)))
    rows = entry_rows(scores)
    on = np.empty(rows.size, dtype=bool)
    on[np.lexsort((scores.indices, -scores.data, rows))] = (
        np.arange(rows.size) - scores.indptr[rows] < k
    )
    return _with_entries(scores, on)


def _with_entries(pattern: Matrix, on: Bools) -> Matrix:
    indicator = with_values(pattern, on).copy()
    indicator.eliminate_zeros()
    return indicator
