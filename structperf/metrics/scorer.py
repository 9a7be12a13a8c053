"""Scorers for scikit-learn's model selection."""

from __future__ import annotations

from typing import Any, Self

import sklearn.metrics
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from structperf._typing import Matrix
from structperf.losses.base import Measure
from structperf.losses.registry import LOSSES, get_measure
from structperf.metrics.response import is_ranker, response
from structperf.metrics.scoring import Empty, check_empty, score


class Scorer:
    """What :func:`make_scorer` returns: ``scorer(estimator, X, y_true)``, higher is better."""

    def __init__(
        self, name: str | Measure, params: dict[str, Any], pos_label: Any, empty: Empty
    ) -> None:
        measure = get_measure(name, **params)
        check_empty(empty)
        # An installed plugin may hold a lambda, which pickle refuses, but any process finds it by
        # name. A measure registered in code is known to this process only, so it travels whole.
        by_name = isinstance(name, str) and name in LOSSES.plugins
        self._source = (name, params) if by_name else (measure, {})
        self._requests: dict[str, Any] = {"qid": True, "sample_weight": True}
        self.pos_label, self.empty = pos_label, empty

    @property
    def measure(self) -> Measure:
        """The measure that is scored."""
        return get_measure(self._source[0], **self._source[1])

    def __call__(
        self,
        estimator: Any,
        X: Matrix,
        y_true: ArrayLike,
        *,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        if qid is None and self._requests["qid"] is not False and is_ranker(estimator):
            raise ValueError(
                "the estimator is a ranker, but no qid reached the scorer. Call "
                "sklearn.set_config(enable_metadata_routing=True) and pass qid; to score all rows "
                "as one list, use scorer.set_score_request(qid=False)"
            )
        measure = self.measure
        output, pos_label = response(estimator, X, y_true, measure.kind, self.pos_label)
        value = score(
            measure,
            y_true,
            output,
            qid=qid,
            sample_weight=sample_weight,
            pos_label=pos_label,
            empty=self.empty,
        )
        return value if measure.greater_is_better else -value

    def set_score_request(
        self, *, qid: bool | str | None = UNCHANGED, sample_weight: bool | str | None = UNCHANGED
    ) -> Self:
        """Choose what metadata routing sends: True (the default), False, None or an alias."""
        given = {"qid": qid, "sample_weight": sample_weight}
        changes = {param: alias for param, alias in given.items() if alias != UNCHANGED}
        self._routing(changes)  # refuses an invalid alias
        self._requests = self._requests | changes
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the requests, in the form that scikit-learn's routers read."""
        return self._routing(self._requests)

    def _routing(self, requests: dict[str, Any]) -> MetadataRequest:
        routing = MetadataRequest(owner=repr(self))
        for param, alias in requests.items():
            routing.score.add_request(param=param, alias=alias)
        return routing

    def __repr__(self) -> str:
        options = self.measure.params
        if self.pos_label is not None:
            options["pos_label"] = self.pos_label
        if self.empty != "skip":
            options["empty"] = self.empty
        arguments = "".join(f", {key}={value!r}" for key, value in options.items())
        return f"make_scorer({self.measure.name!r}{arguments})"


class _OfLabels:
    """A scorer's confusion measure as a picklable function of the true and predicted labels."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.__name__ = scorer, scorer.measure.name

    def __call__(
        self,
        y_true: ArrayLike,
        y_pred: ArrayLike,
        *,
        pos_label: Any = None,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> float:
        options = {"pos_label": pos_label, "qid": qid, "sample_weight": sample_weight}
        return score(self.scorer.measure, y_true, y_pred, empty=self.scorer.empty, **options)


def make_scorer(
    name: str | Measure, *, pos_label: Any = None, empty: Empty = "skip", **params: Any
) -> Any:
    """Return a picklable scorer for ``GridSearchCV``, ``cross_validate`` and their kin.

    A measure where lower is better is negated. The scorer calls ``predict`` for a confusion
    measure, ``predict_proba`` for probabilities, and ``decision_function``, ``predict_proba`` or
    a ranker's ``predict`` for an order. With metadata routing on, it requests ``qid`` and
    ``sample_weight``; it refuses to score a ranker that comes without ``qid``.

    Parameters
    ----------
    name : str or Measure
    pos_label : optional
        The positive class. For a measure of scores or probabilities it defaults to the
        estimator's ``pos_label_``, or else ``classes_[1]``. A confusion measure gives one of
        scikit-learn's own scorers, which needs it wherever :func:`score` does.
    empty : {"skip", "zero", "one"}
        What a query with no relevant row counts as.
    **params
        The measure's parameters, which are checked at once.
    """
    scorer = Scorer(name, params, pos_label, empty)
    if scorer.measure.kind != "labels":
        return scorer
    # TunedThresholdClassifierCV accepts no scorer but scikit-learn's own.
    options = {} if pos_label is None else {"pos_label": pos_label}
    native = sklearn.metrics.make_scorer(
        _OfLabels(scorer), greater_is_better=scorer.measure.greater_is_better, **options
    )
    with sklearn.config_context(enable_metadata_routing=True):
        return native.set_score_request(qid=True, sample_weight=True)
