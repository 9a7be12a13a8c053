"""The base of every estimator. It holds a ``Model``, and all that it predicts comes from that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, get_tags

from structperf._lazy import gathered, is_collection
from structperf._moved import upgrade
from structperf._typing import Array, Floats, Indices, Matrix
from structperf.adapters import as_model
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.registry import with_params
from structperf.metrics.inputs import query_codes
from structperf.model import explanations
from structperf.model.model import Model
from structperf.model.revision import Revision
from structperf.model.terms import Linear, Term

_NEGATE = np.array([[-1.0]])


class Estimator(BaseEstimator):
    """An estimator whose fitted state is ``model_``, beside some facts about the fit.

    The model's scores are high for the positive class. scikit-learn's are high for ``classes_[1]``,
    so where those differ, the methods and attributes here negate them.
    """

    model_: Model

    @property
    def n_features_in_(self) -> int:
        return len(self._model.schema)

    @property
    def feature_names_in_(self) -> Array:
        if not self._model.schema.named:
            raise AttributeError("feature_names_in_: the model was fitted without column names")
        return np.array(self._model.schema.names, dtype=object)

    @property
    def loss_(self) -> Measure:
        """The measure that was trained for."""
        if (measure := self._model.provenance.measure) is None:
            raise AttributeError(f"{type(self).__name__} is not trained for a measure")
        return measure

    @property
    def revisions_(self) -> tuple[Revision, ...]:
        """What :func:`structperf.revise` has changed, and at what cost, the earliest first."""
        return self._model.provenance.revisions

    @property
    def term_names_(self) -> list[str]:
        """The terms' names, in the order of :meth:`explain`: a column's, or "a & b" for a pair."""
        return explanations.term_names(as_model(self))

    def explain(self, X: Matrix, **metadata: Any) -> pd.DataFrame:
        """Return a frame with a column for each term, and "intercept". Rows sum to the score.

        The score is ``decision_function``, or a ranker's ``predict``. With K classes or labels,
        ``explain(X)[c]`` is that frame for class c. One more column holds what the rule adds, if
        anything: "(amount)" for money, else "(rule)". ``metadata`` is what ``predict`` needs.
        """
        frames = explanations.explain(as_model(self), *gathered(X), **metadata)
        if len(frames) > 1:
            return pd.concat(frames, axis=1, keys=self._outputs())
        return self._sign * frames[0] + 0.0

    def reasons(self, X: Matrix, n: int = 3, *, towards: Any = None) -> Array:
        """Return the names of each row's ``n`` most adverse columns, the worst first.

        These are the columns that push the row towards the positive class, or towards the class
        ``towards``. With K classes the default is the predicted one, and with labels the strongest.
        A pair's part is shared between its columns. Where fewer than ``n`` do, the rest are "".
        """
        return explanations.reasons(as_model(self), gathered(X)[0], n, self._place_of(towards))

    def reason_table(
        self, X: Matrix, n: int = 3, *, towards: Any = None, wording: dict[str, str] | None = None
    ) -> pd.DataFrame:
        """Return :meth:`reasons` for a customer: ``reason_1``, ``value_1``, ``points_1`` and so on.

        The value is the row's own, or "missing", and the points are those that it lost by it.
        ``wording`` gives your own words for some columns.
        """
        place = self._place_of(towards)
        return explanations.reason_table(as_model(self), gathered(X)[0], n, place, wording)

    def term_importances(self, X: Matrix) -> pd.Series:
        """Return how far each term is from its mean on these rows, on average; largest first."""
        return explanations.term_importances(as_model(self), *gathered(X))

    def set_params(self, **params: Any) -> Self:
        """Set parameters. Those of the measure go by names such as ``loss__beta``."""
        names = [name for name in params if name.startswith("loss__") and hasattr(self, "loss")]
        if inner := {name.removeprefix("loss__"): params.pop(name) for name in names}:
            params["loss"] = with_params(params.get("loss") or self.loss, **inner)
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        upgrade(self)

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        return self.model_

    @property
    def _sign(self) -> int:
        """−1 if the positive class is ``classes_[0]``."""
        model = self._model
        return -1 if model.task == "binary" and model.labels[1] < model.labels[0] else 1  # type: ignore[index]

    def _outputs(self) -> list[Any]:
        return list(np.asarray(getattr(self, "classes_", [])).tolist())

    def _place_of(self, label: Any) -> int | None:
        """Return a class's place among the model's labels."""
        if label is not None and label not in (outputs := self._outputs()):
            raise ValueError(f"towards={label!r} is not one of the classes {outputs}")
        return None if label is None else outputs[:: self._sign].index(label)

    def _keep(self, model: Model, **facts: Any) -> Self:
        """Replace the fitted state. Nothing is set before, so a fit that fails changes nothing."""
        for name in [n for n in vars(self) if n == "_stream" or (n[0] != "_" and n[-1] == "_")]:
            delattr(self, name)
        if facts.get("by_query_"):
            model = replace(model, provenance=replace(model.provenance, by_query=True))
        self.__dict__.update(facts, model_=model)
        return self

    def _scores(self, X: Matrix, *columns: Any) -> tuple[Any, ...]:
        """Return the scores, of shape (rows, outputs), then the columns, all in memory.

        Dask inputs are computed together, as a shuffle can give another order each time.
        """
        if self._model.opaque is not None:
            X, *columns = gathered(X, *columns)  # type: ignore[assignment]
        return gathered(self._applied(X, np.asarray, self._model.intercept.shape), *columns)

    def _applied(
        self, X: Matrix, function: Callable[[Floats], Array], shape: tuple[int, ...]
    ) -> Any:
        """Return a function of the scores, with ``shape`` for each row; lazily for a Dask X."""
        from joblib import effective_n_jobs

        model, is_lazy = self._model, is_collection(X)
        finite = model.opaque is None and not get_tags(self).input_tags.allow_nan
        if not is_lazy or model.opaque is not None:
            n_threads = effective_n_jobs(getattr(self, "n_jobs", None))
            return _of_scores(model, function, finite, n_threads, *gathered(X))
        from structperf.distributed.scoring import lazy_scores

        scores = lazy_scores(X, partial(_of_scores, model, function, finite, 1), shape)
        names = list(getattr(X, "columns", ()))
        if model.schema.named and names and all(isinstance(name, str) for name in names):
            model.schema.locate(names, model.used)
        elif not np.isnan(X.shape[1]):
            model.schema.read(np.zeros((1, X.shape[1])), used=(), check=False)
        return scores


def _of_scores(
    model: Model, function: Callable[[Floats], Array], finite: bool, n_threads: int, X: Matrix
) -> Array:
    scores = model.scores(X, n_threads)
    if finite and not np.isfinite(scores).all():
        raise ValueError("X contains infinity, or a value that is too large to score")
    return function(scores)


def top_rows(scores: Floats, k: int | float, qid: ArrayLike | None = None) -> Indices:
    """Return the indices of the ``k`` highest scores, best first; ties go to the earlier row.

    With ``qid`` they are the ``k`` highest of each period, or all of a shorter one.
    """
    scores, qid = gathered(scores, qid)
    scores = np.asarray(scores)
    if qid is not None:
        order = np.argsort(-scores, kind="stable")
        codes = query_codes(qid, scores.size)[order]
        sizes, which = np.unique(np.bincount(codes), return_inverse=True)
        counts = np.array([checks.cutoff_rows(checks.check_cutoff(k), n) for n in sizes.tolist()])
        return order[pd.Series(codes).groupby(codes).cumcount().to_numpy() < counts[which][codes]]
    count = checks.cutoff_rows(checks.check_cutoff(k), scores.size)
    if count > scores.size:
        raise ValueError(f"k={count} is more than the {scores.size} rows given")
    return np.argsort(-scores, kind="stable")[:count]


def reported(measure: Measure, value: float) -> float:
    """Return a measure's value as ``score`` must: 1 − it where lower is better."""
    return value if measure.greater_is_better else 1.0 - value


def coefficients(estimator: Estimator) -> Floats:
    """The coefficients, of shape (outputs, columns)."""
    (block,) = estimator._model.terms
    assert isinstance(block, Linear)
    return block.coef if estimator._sign > 0 else 0.0 - block.coef


def intercepts(estimator: Estimator) -> Floats:
    """The intercept of each output: one for two classes or a ranking, else one a class or label."""
    return estimator._sign * estimator._model.intercept + 0.0


def tables(estimator: Estimator) -> list[Term]:
    """The terms, each a table over one or two columns."""
    terms = estimator._model.terms
    return list(terms) if estimator._sign > 0 else [term.mixed(_NEGATE) for term in terms]


def as_optional(value: ArrayLike | None, name: str) -> Any:
    """Return a fitted attribute that only some models have."""
    if value is None:
        raise AttributeError(f"this model has no {name}")
    return value
