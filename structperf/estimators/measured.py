"""What the classifiers that are fitted for a measure share: its task, and the rows' money."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Tags, assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from structperf._lazy import gathered
from structperf._typing import Array, Floats, Indices, Matrix
from structperf.constraints import groups_for
from structperf.decisions.limits import Limits
from structperf.decisions.rules import top_labels
from structperf.estimators.base import X_FORMATS, BinaryClassifier, top_rows
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.money import as_money
from structperf.losses.registry import get_measure
from structperf.losses.target import Money, Target
from structperf.losses.tasks import for_task, serves
from structperf.metrics import inputs
from structperf.metrics.scoring import score

_MONEY = {"amount": True, "cost": True}
_MOST_GROUPS = 1000  # parity compares every pair of them


class MeasureClassifier(BinaryClassifier):
    """A classifier of two classes, K classes or L labels, whichever its ``loss`` serves.

    The next base class gives the model's own ``decision_function``: (n,) scores that are high for
    ``classes_[1]``, (n, K) scores whose largest is predicted, or (n, L) scores that are above 0
    where a label is. For a measure of money they are the log-odds, and the cut is ``threshold_``.
    """

    # They change what the model is, so no router may drop them in silence.
    __metadata_request__fit: ClassVar[dict[str, bool]] = _MONEY | {"sensitive_features": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = _MONEY
    __metadata_request__decision_function: ClassVar[dict[str, bool]] = _MONEY
    __metadata_request__score: ClassVar[dict[str, bool]] = _MONEY

    loss: Any
    loss_: Any
    threshold_: Any
    task_: str = "binary"
    sparse_output_: bool = False
    prediction_metadata_: tuple[str, ...] = ()

    def decision_function(
        self, X: Matrix, *, amount: ArrayLike | None = None, cost: ArrayLike | None = None
    ) -> Floats:
        """Return the scores that ``predict`` decides by.

        For two classes there is one a row, above 0 where ``classes_[1]`` is predicted. For more
        there is one a class, and the largest wins; for labels one a label, above 0 where it is on.
        """
        check_is_fitted(self)
        self._check_metadata(amount=amount, cost=cost)
        scores = super().decision_function(X)
        if "amount" not in self.prediction_metadata_:
            return self._in_public_form(scores)
        scores, amount, cost = gathered(scores, amount, cost)
        priority = self.loss_.priority(self._oriented(scores), as_money(amount, cost, len(scores)))
        return self._oriented(priority - self.threshold_)

    def positive_score(self, X: Matrix, **metadata: Any) -> Floats:
        """Return scores that are above 0 where ``pos_label_`` is predicted, for two classes."""
        scores = self.decision_function(X, **metadata)
        if scores.ndim > 1:
            raise ValueError("there is no positive class among many; use decision_function")
        return self._oriented(scores)

    def predict(
        self, X: Matrix, *, amount: ArrayLike | None = None, cost: ArrayLike | None = None
    ) -> Array:
        """Return each row's class, or an indicator of its labels, sparse if ``y`` was."""
        return self._decided(self.decision_function(X, amount=amount, cost=cost))

    def select(self, X: Matrix, k: int | float, **metadata: Any) -> Indices:
        """Return the indices of exactly ``k`` rows, best first; ties go to the earlier row.

        ``k`` is a count (int) or a share of the rows (float, rounded up). ``metadata`` is what
        ``predict`` needs, such as ``amount``.
        """
        return top_rows(self.positive_score(X, **metadata), k)

    def score(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
    ) -> float:
        """Return the measure that was trained for, or 1 − it where lower is better."""
        scores = self.decision_function(X, amount=amount, cost=cost)
        return self._score_of(scores, y, sample_weight, amount, cost)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(ValueError, TypeError):  # fit says what is wrong with the loss
            measure = get_measure(self.loss)
            tags.classifier_tags.multi_class = serves(measure, "classes")
            tags.classifier_tags.multi_label = "labels" in measure.tasks
        return tags

    def _check_data(
        self,
        measure: Measure,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
    ) -> tuple[Matrix, Measure, Target]:
        """Return X as a numeric matrix, and what :meth:`_check_target` does."""
        X, y, sample_weight, amount, cost = gathered(X, y, sample_weight, amount, cost)
        X = validate_data(self, X, **X_FORMATS)
        measure, target = self._check_target(measure, y, sample_weight, amount, cost)
        check_consistent_length(X, target.y)
        return X, measure, target

    def _check_target(
        self,
        measure: Measure,
        y: Any,
        sample_weight: ArrayLike | None = None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        known: Any = None,
    ) -> tuple[Measure, Target]:
        """Return the measure's form for this ``y``, and the target; set the attributes about it.

        ``known`` are the sorted classes of a fitted model, of which ``y`` may lack some.
        """
        self.sparse_output_, self.prediction_metadata_ = sparse.issparse(y), ()
        if inputs.is_table(y):
            indicator = inputs.as_indicator("y", y)
            measure, self.task_ = for_task(measure, "labels")
            self._set_many(np.arange(indicator.shape[1]))
            self._check_money(measure, amount, cost, 0)
            return measure, Target(indicator, checks.as_weights(sample_weight, indicator.shape[0]))

        labels = class_column(self, y)
        classes, codes = np.unique(labels, return_inverse=True)
        if known is not None and len(known) > 2 and set(classes.tolist()) < set(known.tolist()):
            classes, codes = known, np.searchsorted(known, classes)[codes]
        measure = self._set_task(measure, classes)
        money = self._check_money(measure, amount, cost, labels.size)
        if classes.size <= 2:
            positive, weight = self._check_labels(labels, sample_weight)
            return measure, Target(
                positive if self.task_ == "binary" else codes, weight, money=money
            )
        self._set_many(classes)
        weight = checks.as_weights(sample_weight, labels.size)
        if weight is not None and np.unique(codes[weight > 0]).size < 2:
            raise ValueError("sample_weight is zero for all rows but one class's; two are needed")
        return measure, Target(codes, weight, n_classes=classes.size)

    def _with_groups(
        self, target: Target, limits: Limits, sensitive_features: ArrayLike | None
    ) -> Target:
        """Return the target with the groups that the limits compare, and set ``groups_``."""
        if limits and self.task_ != "binary":
            raise ValueError(
                f"a limit such as {limits.constraints[0]} needs two classes and a measure "
                "of two, such as f1; for one class against the rest, pass y == label"
            )
        if not limits.needs_groups:
            self.__dict__.pop("groups_", None)
            return target
        self.groups_, codes = groups_for(
            limits.constraints, gathered(sensitive_features)[0], target.y.size
        )
        if self.groups_.size > _MOST_GROUPS:
            raise ValueError(
                f"sensitive_features has {self.groups_.size:,} distinct values, and the limit is "
                f"{_MOST_GROUPS:,} groups; cut a column of numbers into a few ranges"
            )
        return replace(target, sensitive=codes)

    def _set_task(self, measure: Measure, classes: Array) -> Measure:
        """Set ``task_`` for these distinct classes, and return the measure's form for it."""
        if classes.size > 2:
            # Repeated, as scikit-learn warns of a y that has nearly as many classes as rows.
            check_classification_targets(np.tile(classes, 3))
        try:
            form, self.task_ = for_task(measure, "classes" if classes.size > 2 else "binary")
        except ValueError as error:
            if classes.size <= 2 or not serves(measure, "binary"):
                raise
            raise ValueError(
                f"Only binary classification is supported here, not {classes.size} classes: {error}"
            ) from None
        wanted = getattr(form, "n_classes", None)
        if wanted not in (None, classes.size):
            raise ValueError(f"{measure.name} is for {wanted} classes, but y has {classes.size}")
        return form

    def _set_many(self, classes: Array) -> None:
        if self.pos_label is not None:
            raise ValueError(
                f"pos_label={self.pos_label!r} is for two classes; with more, or with labels, "
                "leave it out, or pass y == label for one against the rest"
            )
        self.classes_, self.pos_label_ = classes, None

    def _check_money(
        self, measure: Measure, amount: ArrayLike | None, cost: ArrayLike | None, n: int
    ) -> Money | None:
        """Return the rows' money if the measure reads it, and remember to ask for it again."""
        if measure.needs_amount:
            self.prediction_metadata_ = ("amount",) if cost is None else ("amount", "cost")
            return as_money(amount, cost, n)
        if amount is not None or cost is not None:
            raise ValueError(
                f"{measure.name} reads no amount or cost; value_at_k and profit do. To make rows "
                "count more, pass sample_weight"
            )
        return None

    def _check_metadata(self, **given: Any) -> None:
        """Refuse to predict without a column that the model was fitted with."""
        for name in self.prediction_metadata_:
            if given.get(name) is None:
                raise ValueError(
                    f"this model was fitted with {name} and decides by it, so pass {name}= for "
                    "these rows too. In a search or a cross-validation, first call "
                    "sklearn.set_config(enable_metadata_routing=True)"
                )

    def _in_public_form(self, scores: Floats) -> Floats:
        """Give two classes one score, as scikit-learn expects, even if the model has two."""
        pair = self.task_ == "classes" and scores.shape[1:] == (2,)
        return scores[:, 1] - scores[:, 0] if pair else scores

    def _decided(self, scores: Floats) -> Array:
        """Return the predictions for the output of ``decision_function``."""
        if scores.ndim == 1:
            return self._labelled(self._oriented(scores) > 0)
        if self.task_ == "classes":
            return self._classes_at(scores.argmax(axis=1))
        measure: Any = for_task(self.loss_, "labels")[0]
        on = scores > 0 if measure.kind == "labels" else top_labels(scores, measure.k)
        return sparse.csr_array(on, dtype=np.intp) if self.sparse_output_ else on.astype(np.intp)

    def _score_of(
        self,
        scores: Floats,
        y: Any,
        weight: ArrayLike | None,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
    ) -> float:
        """Return what ``score`` does, for the output of ``decision_function``."""
        measure = for_task(self.loss_, self.task_)[0]
        scores, y, weight, amount, cost = gathered(scores, y, weight, amount, cost)
        options: dict[str, Any] = {"amount": amount, "cost": cost} if measure.needs_amount else {}
        output: Array
        if self.task_ == "binary":
            y, output = self._positives(np.ravel(y)), self._oriented(scores)
            output = output > 0 if measure.kind == "labels" else output
        else:
            output = self._decided(scores) if measure.kind == "labels" else scores
        if self.task_ == "classes":  # a test set may lack a class, or hold a new one
            options["classes"] = np.union1d(self.classes_, np.ravel(y))
        value = score(measure, y, output, sample_weight=weight, **options)
        return value if measure.greater_is_better else 1.0 - value


def class_column(estimator: Any, y: ArrayLike) -> Array:
    """Return a checked, non-empty vector of classes."""
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name="y")
    if labels.size == 0:
        raise ValueError("y is empty: there are no rows")
    return labels
