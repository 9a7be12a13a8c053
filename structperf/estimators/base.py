"""What the binary classifiers share: input checks, labels and ``score``."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import validate_data

from structperf._lazy import gathered, is_collection
from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.metrics.scoring import score

# Anything else is converted to the first of each, so these are never copied.
X_FORMATS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}


_RECODED = (
    "cross_val_predict, calibration, bagging, stacking and voting recode y to 0 and 1 before fit, "
    "so inside them leave pos_label out and pass y == label as y"
)


def top_rows(scores: Floats, k: int | float) -> Indices:
    """Return the indices of the ``k`` highest scores, best first; ties go to the earlier row."""
    scores = np.asarray(*gathered(scores))
    count = checks.cutoff_rows(checks.check_cutoff(k), scores.size)
    if count > scores.size:
        raise ValueError(f"k={count} is more than the {scores.size} rows given")
    return np.argsort(-scores, kind="stable")[:count]


class BinaryClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of two classes with a ``pos_label`` parameter.

    As everywhere in scikit-learn, ``classes_`` is sorted and ``decision_function`` is high for
    ``classes_[1]``. :meth:`positive_score` is high for ``pos_label_``, whichever class that is.
    """

    pos_label: Any
    classes_: Array
    pos_label_: Any

    def decision_function(self, X: Matrix) -> Floats:
        """Return scores that are above 0 where ``classes_[1]`` is predicted."""
        raise NotImplementedError

    def positive_score(self, X: Matrix) -> Floats:
        """Return scores that are above 0 where ``pos_label_`` is predicted."""
        return self._oriented(self.decision_function(X))

    def predict(self, X: Matrix) -> Array:
        """Return ``pos_label_`` where :meth:`positive_score` is above 0, else the other class."""
        return self._labelled(self.positive_score(X) > 0)

    def select(self, X: Matrix, k: int | float) -> Indices:
        """Return the indices of exactly ``k`` rows, best first; ties go to the earlier row.

        ``k`` is a count (int) or a share of the rows (float, rounded up).
        """
        return top_rows(self.positive_score(X), k)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    @property
    def _positive_index(self) -> int:
        return int(self.classes_[1] == self.pos_label_)

    def _oriented(self, scores: Floats) -> Floats:
        """Turn scores that are high for ``classes_[1]`` into those for ``pos_label_``, or back."""
        return scores if self._positive_index == 1 else -scores

    def _labelled(self, positive: Bools) -> Array:
        return self._classes_at((positive == self._positive_index).astype(np.intp))

    def _classes_at(self, places: Indices) -> Array:
        if is_collection(places):
            from structperf.distributed.scoring import lazy_lookup

            return lazy_lookup(self.classes_, places)
        return self.classes_[places]

    def _wanted_label(self) -> Any:
        """Return the positive class that was asked for, or None."""
        return self.pos_label

    def _check_training_data(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Matrix, Bools, Floats | None]:
        """Return X, which rows are positive, and the weights; set the attributes about them."""
        X, y, sample_weight = gathered(X, y, sample_weight)
        X, labels = validate_data(self, X, y, **X_FORMATS)
        return X, *self._check_labels(labels, sample_weight)

    def _check_labels(
        self, labels: Array, sample_weight: ArrayLike | None = None, codes: Array | None = None
    ) -> tuple[Bools, Floats | None]:
        """Return which rows are positive, and the weights. With codes, y is ``labels[codes]``."""
        self._set_classes(np.unique(labels))
        positive = labels == self.pos_label_
        positive = positive if codes is None else positive[codes]
        weight = checks.as_weights(sample_weight, positive.size)
        if weight is not None and not (weight[positive].any() and weight[~positive].any()):
            raise ValueError("sample_weight is zero for all rows of one class; two are needed")
        # Recoded, the labels 1 and 2 look just like 0 and 1. The sign is a common positive class.
        maybe_recoded = labels.dtype.kind == "i" and self.classes_.tolist() == [0, 1]
        if maybe_recoded and self._wanted_label() == 1 and 2 * positive.sum() > positive.size:
            warnings.warn(
                "pos_label=1 is the larger of the classes 0 and 1. If your labels are 1 and 2, the "
                f"wrong one is now positive: {_RECODED}. If they are 0 and 1, it is not needed",
                stacklevel=2,
            )
        return positive, weight

    def _set_classes(self, classes: Array) -> None:
        if classes.size > 2:
            # Repeated, as scikit-learn warns of a y that has nearly as many classes as rows.
            check_classification_targets(np.tile(classes, 3))
            raise ValueError(
                f"Only binary classification is supported, but y has {classes.size} classes "
                f"(its type is {type_of_target(classes)}); for more, use StructSVC or "
                "PlugInClassifier with a loss such as f1_macro"
            )
        if classes.size < 2:
            raise ValueError(f"y has only one class, {classes.tolist()}; two classes are needed")
        names, wanted = classes.tolist(), self._wanted_label()
        if wanted is not None and wanted not in names:
            advice = f"; {_RECODED}" if names == [0, 1] else ""
            raise ValueError(f"pos_label={wanted!r} is not one of the classes {names}{advice}")
        self.classes_ = classes
        self.pos_label_ = classes[1 if wanted is None else names.index(wanted)]

    def _score_with(
        self, measure: Measure, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> float:
        """Return the measure on (X, y), as ``score`` must: 1 − it where lower is better."""
        scores = self.positive_score(X)
        output = scores > 0 if measure.kind == "labels" else scores
        output, y, sample_weight = gathered(output, y, sample_weight)
        value = score(measure, self._positives(np.ravel(y)), output, sample_weight=sample_weight)
        return value if measure.greater_is_better else 1.0 - value

    def _positives(self, labels: Array) -> Bools:
        unknown = labels[~np.isin(labels, self.classes_)]
        if unknown.size:
            raise ValueError(f"y holds {unknown[0]!r}, which is not in {self.classes_.tolist()}")
        return labels == self.pos_label_
