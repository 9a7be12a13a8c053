"""What the binary classifiers share: input checks, labels and ``score``."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import validate_data

from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.distributed import gathered, is_collection
from structperf.losses import checks
from structperf.losses.base import Measure

# Anything else is converted to the first of each, so these are never copied.
X_FORMATS: dict[str, Any] = {"accept_sparse": ("csr", "csc"), "dtype": (np.float64, np.float32)}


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
        scores = self.decision_function(X)
        return scores if self._positive_index == 1 else -scores

    def predict(self, X: Matrix) -> Array:
        """Return ``pos_label_`` where :meth:`positive_score` is above 0, else the other class."""
        positive = self.positive_score(X) > 0
        places = (positive == self._positive_index).astype(np.intp)
        if is_collection(places):
            from structperf.distributed.scoring import lazy_lookup

            return lazy_lookup(self.classes_, places)
        return self.classes_[places]

    def select(self, X: Matrix, k: int | float) -> Indices:
        """Return the indices of exactly ``k`` rows, best first; ties go to the earlier row.

        ``k`` is a count (int) or a share of the rows (float, rounded up).
        """
        scores = np.asarray(*gathered(self.positive_score(X)))
        count = checks.cutoff_rows(checks.check_cutoff(k), scores.size)
        if count > scores.size:
            raise ValueError(f"k={count} is more than the {scores.size} rows given")
        return np.argsort(-scores, kind="stable")[:count]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = True
        return tags

    @property
    def _positive_index(self) -> int:
        return int(self.classes_[1] == self.pos_label_)

    def _check_training_data(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple[Matrix, Bools, Floats | None]:
        """Return X, which rows are positive, and the weights; set the attributes about them."""
        y, sample_weight = gathered(y, sample_weight)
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
        return positive, weight

    def _set_classes(self, classes: Array) -> None:
        if classes.size > 2:
            # Repeated, as scikit-learn warns of a y that has nearly as many classes as rows.
            check_classification_targets(np.tile(classes, 3))
            raise ValueError(
                f"Only binary classification is supported, but y has {classes.size} classes "
                f"(its type is {type_of_target(classes)}); use OneVsRestClassifier for more"
            )
        if classes.size < 2:
            raise ValueError(f"y has only one class, {classes.tolist()}; two classes are needed")
        names = classes.tolist()
        if self.pos_label is not None and self.pos_label not in names:
            raise ValueError(f"pos_label={self.pos_label!r} is not one of the classes {names}")
        self.classes_ = classes
        self.pos_label_ = classes[1 if self.pos_label is None else names.index(self.pos_label)]

    def _score_with(
        self, measure: Measure, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> float:
        """Return the measure on (X, y), as ``score`` must: 1 − it where lower is better."""
        from structperf.metrics import score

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
