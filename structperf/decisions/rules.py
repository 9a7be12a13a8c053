"""Rules that turn scores into decisions. Applying one needs only NumPy."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.decisions.calibration import IDENTITY, Calibration, softmax

if TYPE_CHECKING:
    from structperf.losses.money import MoneyMeasure
    from structperf.losses.target import Target

# Just past the logarithm of the smallest double, so 0 and 1 stay in order and finite.
MAX_LOG_ODDS = 750.0


@dataclass(frozen=True)
class HeldOutLimit:
    """A limit's value on scores that the model did not train on, with its 95% interval."""

    limit: str
    value: float
    low: float
    high: float
    met: bool


class Rule:
    """Turns (rows, outputs) scores into decisions.

    Attributes
    ----------
    probabilities : bool
        Whether the rule reads probabilities, and not margins.
    columns : ndarray, optional
        The names of the scores, if the rule was fitted to a frame. A frame is then read by name,
        and answered in its own order of columns.
    """

    probabilities: bool
    columns: Array | None = None

    @property
    def needs(self) -> tuple[str, ...]:
        """The keywords that the methods take beside the scores, each with one value a row."""
        return ()

    def reads(self, calibration: Calibration | None) -> Calibration:
        """Return the map from a model's scores to what this rule takes, given the model's own.

        A rule of many classes is fitted before class weights are undone.
        """
        if calibration is None or not self.probabilities:
            return IDENTITY
        if calibration.odds_factor is None or isinstance(self, Threshold):
            return calibration
        return replace(calibration, odds_factor=None)

    def decision_function(self, scores: Matrix) -> Matrix:
        """Return the margins that :meth:`predict` decides by."""
        raise NotImplementedError

    def predict(self, scores: Matrix) -> Matrix:
        """Return each row's decision."""
        raise NotImplementedError

    def _places(self, scores: Matrix) -> Indices | None:
        """Return where a frame has each of the rule's columns, if both have names."""
        if self.columns is None:
            return None
        from structperf.metrics.inputs import column_places

        return column_places(scores, self.columns.tolist(), "scores")

    def _table(self, scores: Matrix, width: int) -> Matrix:
        table, places = checked_table(scores, self.probabilities, width), self._places(scores)
        return table if places is None else table[:, places]

    def _in_order_of(self, scores: Matrix, found: Matrix) -> Matrix:
        places = self._places(scores)
        return found if places is None else found[:, np.argsort(places)]


@dataclass(frozen=True, eq=False)
class Threshold(Rule):
    """Flags the rows whose score, which is high for the positive class, is above a cut.

    Attributes
    ----------
    cut : float, or ndarray with one for each of ``groups``
    probabilities : bool
        Whether the rule reads probabilities. Margins are taken in place of the log-odds.
    groups : ndarray, optional
        The values of ``sensitive_features``, if each has its own cut.
    measure : MoneyMeasure, optional
        If given, the cut is on its priority, which reads ``amount``.
    needs_cost : bool
        Whether the priority also reads a ``cost`` for each row.
    slope, offset : float
        For the priority, they turn margins into log-odds.
    in_log_odds : bool
        Whether a probability's distance from the cut is in log-odds. A plain difference ties the
        smallest ones.
    """

    cut: float | Floats = 0.0
    probabilities: bool = False
    groups: Array | None = None
    measure: MoneyMeasure | None = None
    needs_cost: bool = False
    slope: float = 1.0
    offset: float = 0.0
    in_log_odds: bool = True

    def __post_init__(self) -> None:
        if np.shape(self.cut) != np.shape(0 if self.groups is None else self.groups):
            raise ValueError("a threshold has one cut, or one for each group")
        if np.isnan(self.cut).any():
            raise ValueError("a threshold's cut must not be NaN")

    @classmethod
    def for_measure(cls, measure: Any, target: Target, cut: Any = 0.0, **fields: Any) -> Threshold:
        """Return a threshold that reads the rows' money if the measure does."""
        if target.money is not None and measure.needs_amount:
            fields |= {"measure": measure, "needs_cost": target.money.cost is not None}
        return cls(cut, **fields)

    @property
    def needs(self) -> tuple[str, ...]:
        money = () if self.measure is None else ("amount", "cost")[: 1 + self.needs_cost]
        return money if self.groups is None else (*money, "sensitive_features")

    def compared(self, scores: Floats, amount: Any = None, cost: Any = None) -> Floats:
        """Return what is compared with the cut, one value a row: the score, or its priority."""
        scores = np.asarray(scores, dtype=np.float64)
        if scores.shape[1:] not in ((), (1,)):
            raise ValueError(f"a threshold cuts one score a row, got shape {scores.shape}")
        scores = scores.ravel()
        if self.measure is None:
            return scores
        from structperf.losses.money import as_money

        odds = self.slope * log_odds(scores, self.probabilities) + self.offset
        return self.measure.priority(odds, as_money(amount, cost, scores.size))

    def decision_function(
        self,
        scores: Floats,
        *,
        amount: Any = None,
        cost: Any = None,
        sensitive_features: Any = None,
    ) -> Floats:
        """Return each row's distance above its cut, of shape (rows,)."""
        given = {"amount": amount, "cost": cost, "sensitive_features": sensitive_features}
        for name in self.needs:
            if given[name] is None:
                raise ValueError(
                    f"this model was fitted with {name} and decides by it, so pass {name}= for "
                    "these rows too. In a search or a cross-validation, first call "
                    "sklearn.set_config(enable_metadata_routing=True)"
                )
        values, cut = self.compared(scores, amount, cost), np.asarray(self.cut, dtype=np.float64)
        if self.groups is not None:
            from structperf.constraints import group_codes

            cut = cut[group_codes(sensitive_features, self.groups, values.size)]
        # Equal infinities are at the cut.
        distance = np.subtract(values, cut, out=np.zeros(values.size), where=values != cut)
        if self.probabilities and self.in_log_odds and self.measure is None:
            apart = np.abs(log_odds(values, True) - log_odds(cut, True))
            return np.sign(distance) * np.maximum(apart, 1e-300)
        return distance

    def predict(self, scores: Floats, **keywords: Any) -> Bools:
        """Return which rows are flagged."""
        return self.decision_function(scores, **keywords) > 0


@dataclass(frozen=True, eq=False)
class ClassRule(Rule):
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
    columns: Array | None = None

    def decision_function(self, scores: Matrix) -> Matrix:
        """Return a score for each class. Of sparse ones only those that are stored compete."""
        logs = log_scores(self._table(scores, self.offsets.size), self.probabilities)
        if is_sparse(logs) and self.costs is None:
            return with_values(logs, logs.data + self.offsets[logs.indices])
        gains = logs if self.costs is None else -(shares(logs, self.temperature) @ self.costs)
        return self._in_order_of(scores, gains + self.offsets)

    def predict(self, scores: Matrix) -> Indices:
        """Return each row's column; ties go to the earlier one."""
        return best_columns(self.decision_function(scores))


@dataclass(frozen=True, eq=False)
class CutPoints(Rule):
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
    columns: Array | None = None

    def position(self, scores: Matrix) -> Floats:
        """Return the positions, given a score for each class or the positions themselves."""
        if np.ndim(scores) == 1 or np.shape(scores)[1:] == (1,):
            return checked_table(np.reshape(scores, (-1, 1)), False).ravel()
        table = self._table(scores, self.cuts.size + 1)
        steps = np.arange(self.cuts.size + 1.0)
        return shares(log_scores(table, self.probabilities), self.temperature) @ steps

    def decision_function(self, scores: Matrix) -> Floats:
        """Return a score for each class: the sum of position − cut over the cuts below it."""
        past = self.position(scores)[:, None] - self.cuts
        return self._in_order_of(
            scores, np.column_stack([np.zeros(len(past)), past.cumsum(axis=1)])
        )

    def predict(self, scores: Matrix) -> Indices:
        """Return each row's class, counted from 0, or its column in a frame."""
        classes, places = np.searchsorted(self.cuts, self.position(scores)), self._places(scores)
        return classes if places is None else places[classes]


@dataclass(frozen=True, eq=False)
class LabelRule(Rule):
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
    columns: Array | None = None

    def decision_function(self, scores: Matrix) -> Matrix:
        """Return each label's distance above its threshold; sparse scores stay sparse."""
        table = self._table(scores, self.thresholds.size)
        odds = less_row_maximum(log_odds(table, self.probabilities), self.competition)
        if is_sparse(odds):
            return with_values(odds, odds.data - self.thresholds[odds.indices])
        return self._in_order_of(scores, odds - self.thresholds)

    def predict(self, scores: Matrix) -> Matrix:
        """Return the n × L indicator. Of sparse scores only stored ones can be predicted."""
        margins = self.decision_function(scores)
        if self.k is not None:
            return top_labels(margins, self.k)
        return _with_entries(margins, margins.data > 0) if is_sparse(margins) else margins > 0


def is_sparse(X: Matrix) -> bool:
    """Do what ``scipy.sparse.issparse`` does, without its import."""
    return hasattr(X, "tocsr")


def checked_table(scores: Matrix, probabilities: bool, width: int | None = None) -> Matrix:
    """Return an n × K table of doubles, dense or CSR."""
    table = scores
    is_doubles = type(scores) is np.ndarray and scores.dtype == np.float64
    if not (is_doubles and scores.ndim == 2) or np.isnan(scores).any():
        from structperf.metrics import inputs  # slow to import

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
    values = scores.data if is_sparse(scores) else scores
    return bool(values.min(initial=0) >= -1e-6 and values.max(initial=0) <= 1 + 1e-6)


def log_scores(scores: Matrix, probabilities: bool) -> Matrix:
    """Return finite values for ln p, or for margins."""
    if is_sparse(scores):
        return with_values(scores, log_scores(scores.data, probabilities))
    if not probabilities:
        return np.clip(scores, -1e300, 1e300)
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(np.maximum(scores, 0)), -MAX_LOG_ODDS)


def log_odds(scores: Matrix, probabilities: bool) -> Matrix:
    """Return finite values for the log-odds of probabilities, or for margins."""
    if is_sparse(scores):
        return with_values(scores, log_odds(scores.data, probabilities))
    if not probabilities:
        return np.clip(scores, -1e300, 1e300)
    p = np.clip(scores, 0, 1)
    with np.errstate(divide="ignore"):
        return np.clip(np.log(p / (1 - p)), -MAX_LOG_ODDS, MAX_LOG_ODDS)


def shares(scores: Matrix, temperature: float = 1.0) -> Matrix:
    """Return the softmax of each row, over the stored entries if the scores are sparse."""
    if not is_sparse(scores):
        return softmax(scores / temperature)
    rows = entry_rows(scores)
    mass = np.exp((scores.data - row_maximum(scores)[rows]) / temperature)
    return with_values(scores, mass / np.bincount(rows, mass)[rows])


def row_maximum(scores: Matrix) -> Floats:
    """Return each row's highest score; of sparse ones the highest stored, or 0 without any."""
    if not is_sparse(scores):
        return scores.max(axis=1)
    highest, filled = np.zeros(scores.shape[0]), np.diff(scores.indptr) > 0
    highest[filled] = np.maximum.reduceat(scores.data, scores.indptr[:-1][filled])
    return highest


def less_row_maximum(scores: Matrix, share: float) -> Matrix:
    """Return log-odds less a share of their row's highest."""
    if not share:
        return scores
    taken = share * row_maximum(scores)
    if is_sparse(scores):
        return with_values(scores, scores.data - taken[entry_rows(scores)])
    return scores - taken[:, None]


def best_columns(scores: Matrix) -> Indices:
    """Return the column of each row's highest score; of sparse ones the highest stored, or 0."""
    if not is_sparse(scores):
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
    return type(pattern)((values, pattern.indices, pattern.indptr), pattern.shape)


def top_labels(scores: Matrix, k: int) -> Matrix:
    """Return the indicator of each row's ``k`` highest scores; ties go to the earlier label.

    Of sparse scores only stored ones are taken, so a row may get fewer.
    """
    if not is_sparse(scores):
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
