"""What the classifiers that wrap another estimator share."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from structperf._typing import Array, Bools, Floats, Indices, Matrix
from structperf.decisions.folds import make_folds, trainable
from structperf.decisions.held_out import fit_clone, take_rows, weight_keywords
from structperf.estimators.base import BinaryClassifier
from structperf.metrics.response import positive_scores


class Sample(NamedTuple):
    """The arguments of ``fit``, checked. X is as the user gave it."""

    X: Matrix
    target: Array  # what the wrapped estimator is fitted to
    positive: Bools
    weight: Floats | None
    groups: Array | None  # integer codes

    @property
    def n_rows(self) -> float:
        return float(self.positive.size if self.weight is None else self.weight.sum())

    def weight_of(self, rows: Indices) -> Floats | None:
        return None if self.weight is None else self.weight[rows]

    def positive_share(self, rows: Indices) -> float:
        return float(np.average(self.positive[rows], weights=self.weight_of(rows)))


class WrappingClassifier(BinaryClassifier):
    """A classifier made of ``estimator_`` and of something fitted to its held-out scores."""

    # Groups that an outer search keeps whole must be kept whole here too, or the folds leak.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    estimator: Any
    cv: Any
    n_jobs: int | None
    random_state: Any
    estimator_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self._wrapped()).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    def _wrapped(self) -> Any:
        """Return ``estimator``, or the default that stands for None."""
        raise NotImplementedError

    def _prefers_probabilities(self) -> bool:
        return False

    @property
    def _is_prefit(self) -> bool:
        named = isinstance(self.cv, str) and self.cv == "prefit"
        return named or isinstance(self.estimator, FrozenEstimator)

    def _check_sample(
        self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> Sample:
        """Check all but the values in X, which only the wrapped estimator can judge."""
        labels = validate_data(self, y=y)
        if labels.size == 0:
            raise ValueError("y is empty: there are no rows")
        X, labels, groups = indexable(X, labels, groups)
        validate_data(self, X, skip_check_array=True)
        positive, weight = self._check_labels(labels, sample_weight)
        codes = None if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1]
        estimator = self._wrapped()
        if self._is_prefit:
            self._check_prefit()
        elif isinstance(self.cv, str):
            raise ValueError(f"cv must be a number, a splitter or 'prefit', got {self.cv!r}")
        elif weight is not None and not weight_keywords(estimator):
            warnings.warn(
                f"{type(estimator).__name__} takes no sample_weight, so it is fitted without; "
                "the weights apply only to its held-out scores",
                stacklevel=3,
            )
        target = labels if is_classifier(estimator) else positive.astype(np.float64)
        return Sample(X, target, positive, weight, codes)

    def _check_prefit(self) -> None:
        if self.estimator is None:
            raise ValueError("cv='prefit' needs a fitted estimator, but estimator is None")
        check_is_fitted(self.estimator)
        known = np.asarray(getattr(self.estimator, "classes_", self.classes_)).tolist()
        if known != self.classes_.tolist():
            raise ValueError(
                f"the estimator was fitted to the classes {known}, "
                f"but y has {self.classes_.tolist()}"
            )

    def _fit_estimator(self, sample: Sample, rows: Indices | None = None) -> Any:
        if self._is_prefit:
            return self.estimator
        return fit_clone(self._wrapped(), sample.X, sample.target, sample.weight, rows)

    def _held_out_scores(self, sample: Sample) -> tuple[Indices, Floats]:
        """Return rows, and their scores by models that did not see them; rows may repeat."""
        if not self._is_prefit:
            X, _, positive, weight, groups = sample
            folds = make_folds(
                self.cv, positive, X=X, weight=weight, groups=groups, random_state=self.random_state
            )
            if splits := trainable(folds, positive):
                parts = Parallel(self.n_jobs)(
                    delayed(self._score_split)(sample, *s) for s in splits
                )
                return np.concatenate([test for _, test in splits]), np.concatenate(parts)
            warnings.warn(
                "one class has too few rows or groups to be both trained on and held out, "
                "so the scores of the training rows are used, which is optimistic",
                stacklevel=3,
            )
        return np.arange(sample.positive.size), self._model_scores(self.estimator_, sample.X)

    def _score_split(self, sample: Sample, train: Indices, test: Indices) -> Floats:
        return self._model_scores(self._fit_estimator(sample, train), take_rows(sample.X, test))

    def _model_scores(self, model: Any, X: Matrix) -> Floats:
        """Return a fitted model's scores as doubles that are high for ``pos_label_``."""
        first = self._prefers_probabilities()
        return positive_scores(model, X, self._positive_index, probabilities_first=first)
