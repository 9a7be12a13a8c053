"""What the classifiers that wrap another estimator share."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.folds import make_folds, trainable
from structperf.decisions.held_out import fit_clone, take_rows, weight_keywords
from structperf.estimators.base import BinaryClassifier
from structperf.estimators.plugin_models import PerLabelClassifier
from structperf.losses.target import Target
from structperf.metrics.response import fitted_attribute, positive_scores, score_matrix


class Sample(NamedTuple):
    """The arguments of ``fit``, checked. X is as the user gave it."""

    X: Matrix
    estimator: Any  # what is fitted
    labels: Matrix  # what it is fitted to
    target: Target
    units: Array | None  # the codes of ``groups``, whose rows are held out together


class WrappingClassifier(BinaryClassifier):
    """A classifier made of ``estimator_`` and of something fitted to its held-out scores."""

    # Groups that an outer search keeps whole must be kept whole here too, or the folds leak.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    estimator: Any
    cv: Any
    n_jobs: int | None
    random_state: Any
    estimator_: Any
    task_: str = "binary"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self._wrapped(), "__sklearn_tags__"):  # else fit says what is wrong with it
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

    def _wanted_label(self) -> Any:
        """Return ``pos_label`` or, without one, that which the estimator is trained for."""
        if self.pos_label is not None:
            return self.pos_label
        return fitted_attribute(self._wrapped(), "pos_label")

    def _check_estimator(self) -> None:
        estimator = self._wrapped()
        if isinstance(estimator, type):
            raise TypeError(f"estimator must be an instance: {estimator.__name__}(), not the class")
        inner = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
        if not hasattr(inner, "fit"):
            raise TypeError(
                f"estimator must follow scikit-learn's interface, but {type(inner).__name__} has "
                "no fit. For a bare booster, pass its predictions of held-out rows to "
                "structperf.metrics.best_threshold, or for many classes or labels to "
                "structperf.best_rule"
            )
        if self._is_prefit:
            if self.estimator is None:
                raise ValueError("cv='prefit' needs a fitted estimator, but estimator is None")
            check_is_fitted(estimator)
        elif isinstance(self.cv, str):
            raise ValueError(f"cv must be a number, a splitter or 'prefit', got {self.cv!r}")

    def _check_sample(self, X: Matrix, target: Target, groups: ArrayLike | None) -> Sample:
        """Check all but the values in X, which only the wrapped estimator can judge."""
        X, _, groups = indexable(X, target.y, groups)
        validate_data(self, X, skip_check_array=True)
        units = None if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1]
        estimator = self._wrapped()
        y: Matrix = target.y
        if self._is_prefit:
            self._check_prefit()
            return Sample(X, estimator, None, target, units)
        if target.weight is not None and not weight_keywords(estimator):
            warnings.warn(
                f"{type(estimator).__name__} takes no sample_weight, so it is fitted without; "
                "the weights apply only to its held-out scores",
                stacklevel=4,
            )
        if not is_classifier(estimator):
            labels = (y.toarray() if sparse.issparse(y) else y).astype(np.float64)
        elif self.task_ == "binary":
            labels, estimator = self._labelled(y), self._for_pos_label(estimator)
        elif self.task_ == "classes":
            labels = self.classes_[y]
        elif get_tags(estimator).classifier_tags.multi_label:
            labels = (y.toarray() if sparse.issparse(y) else y).astype(np.int8)
        else:
            labels, estimator = y, PerLabelClassifier(estimator, self.n_jobs)
        return Sample(X, estimator, labels, target, units)

    def _for_pos_label(self, estimator: Any) -> Any:
        """Return the estimator, set to train for the positive class if it names none itself."""
        last = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
        if self._positive_index or estimator.get_params().get(f"{last}pos_label", 0) is not None:
            return estimator
        return clone(estimator).set_params(**{f"{last}pos_label": self.pos_label_})

    def _check_prefit(self) -> None:
        known = np.asarray(getattr(self.estimator, "classes_", self.classes_), object).tolist()
        if self.task_ != "labels" and known != self.classes_.tolist():
            raise ValueError(
                f"the estimator was fitted to the classes {known}, "
                f"but y has {self.classes_.tolist()}"
            )
        # Some boosters ignore the names, and store them with underscores for spaces.
        then, now = (
            [str(name).replace(" ", "_") for name in getattr(model, "feature_names_in_", ())]
            for model in (self.estimator, self)
        )
        unnamed = then == [f"Column_{j}" for j in range(len(then))]  # LightGBM's, for an array
        if now and not unnamed and then != now:
            raise ValueError(
                f"the estimator was fitted to the columns {then}, but X has {now}; they must be "
                "the same, and in the same order"
            )

    def _fit_estimator(self, sample: Sample, rows: Indices | None = None) -> Any:
        if self._is_prefit:
            return self.estimator
        return fit_clone(sample.estimator, sample.X, sample.labels, sample.target.weight, rows)

    def _held_out_scores(self, sample: Sample) -> tuple[Indices, Floats]:
        """Return rows, and their scores by models that did not see them; rows may repeat."""
        y = sample.target.y
        if not self._is_prefit:
            target = replace(sample.target, subjects=sample.units)
            folds = make_folds(self.cv, target, X=sample.X, random_state=self.random_state)
            if splits := trainable(folds, y):
                parts = Parallel(self.n_jobs)(
                    delayed(self._score_split)(sample, *s) for s in splits
                )
                return np.concatenate([test for _, test in splits]), np.concatenate(parts)
            warnings.warn(
                "one class has too few rows or groups to be both trained on and held out, "
                "so the scores of the training rows are used, which is optimistic",
                stacklevel=2,
            )
        return np.arange(y.shape[0]), self._model_scores(self.estimator_, sample.X)

    def _score_split(self, sample: Sample, train: Indices, test: Indices) -> Floats:
        return self._model_scores(self._fit_estimator(sample, train), take_rows(sample.X, test))

    def _new_scores(self, X: Matrix) -> Floats:
        """Return the scores of ``estimator_``, once the columns are seen to be those of ``fit``."""
        check_is_fitted(self, "estimator_")
        if len(getattr(X, "shape", ())) == 2:
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._model_scores(self.estimator_, X)

    def _model_scores(self, model: Any, X: Matrix) -> Floats:
        """Return doubles that are high for ``pos_label_``, or a column for each class or label.

        A regressor of ordered classes gives one score a row.
        """
        first = self._prefers_probabilities()
        if self.task_ == "binary" or (self.task_ == "classes" and not hasattr(model, "classes_")):
            column = self._positive_index if self.task_ == "binary" else 1
            return positive_scores(model, X, column, probabilities_first=first)
        scores = score_matrix(model, X, probabilities_first=first)
        known = model.classes_ if self.task_ == "classes" else self.classes_
        if scores.shape[1] != len(known):
            raise ValueError(
                f"{type(model).__name__} gives {scores.shape[1]} scores a row, but there are "
                f"{len(known)} {self.task_}"
            )
        if len(known) == self.classes_.size:
            return scores
        # A splitter of the user's left a class out of this model's rows.
        lowest = 0.0 if first and hasattr(model, "predict_proba") else scores.min()
        whole = np.full((len(scores), self.classes_.size), lowest)
        whole[:, np.searchsorted(self.classes_, known)] = scores
        return whole
