"""The points card."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state

from structperf._lazy import gathered
from structperf._threads import blas_threads_for
from structperf._typing import Array, Floats, Matrix
from structperf.decisions.limits import Limits
from structperf.estimators.base import intercepts, tables
from structperf.estimators.classifier import BESIDE, SAMPLING, Classifier
from structperf.estimators.gam import categorical_mask, schema_for
from structperf.estimators.outcome import (
    class_column,
    positive_last,
    read_outcome,
    without_columns,
)
from structperf.estimators.raw_table import persisted, read_table
from structperf.losses.base import Measure
from structperf.losses.registry import get_loss, get_measure
from structperf.model.card import Scorecard
from structperf.scorecard.draft import Brief
from structperf.scorecard.fitting import fit_card
from structperf.scorecard.options import CardOptions, checked_scale
from structperf.surrogates import Surrogate
from structperf.surrogates.registry import get_surrogate


class StructScorecard(Classifier):
    """A card of whole-number points that a person can add up, trained for a measure.

    It takes raw arrays and frames of two classes, and picks the columns, their cuts or groups of
    categories, and the points together. A *condition* is one cut or one split of the categories,
    so a column of b bins has b − 1. A missing value or a special code that occurs has a line of
    its own, and is a condition if it does not take the points of another bin. ``print`` shows the
    card.

    Parameters
    ----------
    loss : str or Measure, default="f1"
        Any trainable measure of two classes, or "log_loss".
    max_features, max_conditions : int or None, default=10 and 30
        The most columns and conditions. Fewer are used where the data support no more.
    max_points : int, optional
        Each column has a line of 0 points, and none beyond ± this.
    monotonic_cst : array-like or dict, optional
        1 for a column whose risk may only rise, −1 for one whose risk may only fall, "peak" for one
        that rises and then falls, "valley" for the reverse, else 0. A dict gives them by name.
    special_values : list or dict, optional
        Numbers that are codes, outside the order: for all columns, or a list for each.
    bins : dict, optional
        For a column, its cuts (a value on a cut is in the lower bin) or its groups of categories.
        If the column is on the card, these are its bins.
    required : list, optional
        Columns that must be on the card.
    constraints : list of Constraint, optional
        Limits that the flags must meet on new rows, such as ``AtLeast("precision", 0.5)``.
    confidence : float, optional
        Makes the limits hold with this probability, on rows that have no say in the card.
    pdo : float, optional
        Puts the points on a lender's scale, where higher is safer and the odds against the positive
        class double every ``pdo`` points.
    base_points, base_odds : float, default=600 and 50
        On that scale, those odds are ``base_odds`` to 1 at ``base_points``.
    categorical_features : "from_dtype", or list of names, places or booleans
        Columns of numbers that are to be read as categories.
    prior : float, optional
        The true share of positives, if the sample's is another.
    surrogate : str or Surrogate, default="auto"
        What trains the points before the exact search. "logistic" keeps the card for log-loss.
    random_state : int or RandomState, optional
        For the folds. The same rows give the same card without it.

    Attributes
    ----------
    card_ : Scorecard
        The model as tables and text.
    n_conditions_ : int
    surrogate_ : str
        "logistic" if the card for log-loss was kept.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = BESIDE | SAMPLING
    terms_, intercept_ = property(tables), property(intercepts)
    is_categorical_ = property(categorical_mask)

    def __init__(
        self,
        loss: str | Measure = "f1",
        *,
        max_features: int | None = 10,
        max_conditions: int | None = 30,
        max_points: int | None = None,
        monotonic_cst: Any = None,
        special_values: Any = None,
        bins: Any = None,
        required: Any = None,
        constraints: Any = None,
        confidence: float | None = None,
        pdo: float | None = None,
        base_points: float = 600,
        base_odds: float = 50,
        categorical_features: Any = "from_dtype",
        prior: Any = None,
        surrogate: str | Surrogate = "auto",
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.loss = loss
        self.max_features = max_features
        self.max_conditions = max_conditions
        self.max_points = max_points
        self.monotonic_cst = monotonic_cst
        self.special_values = special_values
        self.bins = bins
        self.required = required
        self.constraints = constraints
        self.confidence = confidence
        self.pdo = pdo
        self.base_points = base_points
        self.base_odds = base_odds
        self.categorical_features = categorical_features
        self.prior = prior
        self.surrogate = surrogate
        self.pos_label = pos_label
        self.random_state = random_state

    @property
    def card_(self) -> Scorecard:
        return Scorecard(self._model)

    @property
    def n_conditions_(self) -> int:
        return self.card_.n_conditions

    def fit(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        time: ArrayLike | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> Self:
        """Choose the conditions and their points.

        ``groups`` is each row's subject and ``time`` its date; either may name a column of X.
        ``amount`` and ``cost`` are for a measure of money, ``sensitive_features`` for ``Parity``.
        ``qid`` is each row's period, such as its day, if a top-k measure has k rows in each.
        """
        measure, surrogate = get_measure(self.loss), get_surrogate(self.surrogate)
        measure = measure if measure.name == "log_loss" else get_loss(measure)
        limits = Limits(self.constraints, self.confidence)
        scale = checked_scale(self.pdo, self.base_points, self.base_odds)
        X, groups, time, qid = without_columns(X, groups, time, qid)
        X, y, *weighed, groups, time, qid, sensitive_features = persisted(
            X, y, sample_weight, amount, cost, groups, time, qid, sensitive_features
        )
        positive_last(pd.unique(class_column(self, *gathered(y))), None)  # there are two classes
        outcome = read_outcome(self, measure, y, *weighed)
        if outcome.task != "binary":
            raise ValueError(f"a card needs a measure of two classes, which {measure.name} is not")
        outcome = outcome.with_sampling(groups, time).with_periods(qid)
        outcome = outcome.with_limits(limits, sensitive_features)
        table, counts = read_table(self, X, outcome.target), _counts(outcome.target.weight_or_ones)
        options = CardOptions.of(table.columns.schema, self)
        outcome = outcome.with_evidence(table, self.prior).rescaled()
        seed = self.random_state
        seed = None if seed is None else int(check_random_state(seed).randint(2**31 - 1))
        brief, target = Brief(outcome.measure, options, limits, surrogate), outcome.target
        with blas_threads_for(0):  # the products are a few conditions wide
            sheet, rule, held_out, recipe = fit_card(table, target, brief, scale, seed)
        terms = sheet.terms(table, target, counts)
        rule = rule if rule.measure is None else replace(rule, measure=outcome.stated)
        schema = schema_for(terms, table.columns.schema)
        model = outcome.model(self, schema, terms, sheet.intercept, sheet.calibration, rule)
        model = replace(model, provenance=replace(model.provenance, held_out=held_out, scale=scale))
        name = surrogate.name if recipe.is_refined else "logistic"
        return self._keep(outcome.profiled(model, table), surrogate_=name, **outcome.facts)

    def points(self, X: Matrix) -> Array:
        """Return each row's total, a whole number: the sum of its lines in :meth:`table`."""
        return np.asarray(self.card_.points_of(self._scores(X)[0][:, 0]))

    def table(self) -> pd.DataFrame:
        """Return a row for each line: "column", "bin", "points", and training "rows" and "rate"."""
        return self.card_.table()

    def risk_table(self) -> pd.DataFrame:
        """Return the "risk" of the positive class and the "decision" at each total of "points"."""
        return self.card_.risk_table()

    def to_text(self) -> str:
        """Return the card and its table of risks, in columns of plain text."""
        return self.card_.to_text()

    def to_markdown(self) -> str:
        """Return the card and its table of risks as Markdown."""
        return self.card_.to_markdown()

    def to_csv(self) -> str:
        """Return :meth:`table` as CSV, in which no text is a formula."""
        return self.card_.to_csv()

    def predict_proba(self, X: Matrix) -> Floats:
        """Return a calibrated probability for each of ``classes_``, as in :meth:`risk_table`."""
        return self._probabilities(X)

    def __str__(self) -> str:
        return self.to_text() if self.__sklearn_is_fitted__() else repr(self)

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return dict(super()._repr_mimebundle_(**kwargs))
        return {"text/plain": self.to_text(), "text/html": self.card_.to_html()}

    @property
    def _repr_html_(self) -> Any:
        return self.card_.to_html if self.__sklearn_is_fitted__() else super()._repr_html_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = tags.classifier_tags.multi_label = False
        tags.classifier_tags.poor_score = self.loss not in ("f1", "error", "accuracy", "auc")
        return tags


def _counts(weight: Floats) -> Floats:
    """Return how many rows each row stands for: its weight if all are whole, and else one."""
    return weight if (weight == np.rint(weight)).all() else np.sign(weight)
