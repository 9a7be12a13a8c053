"""Scorers for scikit-learn's model selection."""

from __future__ import annotations

from typing import Any, Self, TypeAlias

import sklearn.metrics
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest

from structperf._typing import Matrix
from structperf.losses.base import Measure
from structperf.losses.registry import LOSSES, get_measure
from structperf.losses.tasks import for_task
from structperf.metrics.inputs import is_table
from structperf.metrics.response import is_ranker, predictions, response, score_matrix
from structperf.metrics.scoring import Empty, check_empty, score

Request: TypeAlias = bool | str | None


def estimator_output(
    measure: Measure,
    estimator: Any,
    X: Matrix,
    y_true: Matrix,
    pos_label: Any,
    metadata: dict[str, Any],
) -> tuple[Matrix, dict[str, Any]]:
    """Return what the measure reads of a fitted estimator, and the keywords to score it with."""
    if is_table(y_true):
        of_scores = for_task(measure, "labels")[0].kind == "scores"
        return score_matrix(estimator, X) if of_scores else predictions(estimator, X), {}
    classes = getattr(estimator, "classes_", ())
    if len(classes) > 2:
        for_task(measure, "classes")
    if "classes" in measure.tasks:
        options = {"classes": classes} if len(classes) and "binary" not in measure.tasks else {}
        return predictions(estimator, X, **metadata), options | {"pos_label": pos_label}
    output, pos_label = response(estimator, X, y_true, measure.kind, pos_label, **metadata)
    money = {key: metadata.get(key) for key in ("amount", "cost") if measure.needs_amount}
    return output, money | {"pos_label": pos_label}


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
        if measure.needs_amount:
            self._requests |= {"amount": True, "cost": True}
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
        **metadata: Any,
    ) -> float:
        if qid is None and self._requests["qid"] is not False and is_ranker(estimator):
            raise ValueError(
                "the estimator is a ranker, but no qid reached the scorer. Call "
                "sklearn.set_config(enable_metadata_routing=True) and pass qid; to score all rows "
                "as one list, use scorer.set_score_request(qid=False)"
            )
        measure = self.measure
        if measure.needs_amount and metadata.get("amount") is None:
            raise ValueError(
                f"{measure.name} needs amounts, but none reached the scorer. Call "
                "sklearn.set_config(enable_metadata_routing=True) and pass amount"
            )
        output, options = estimator_output(measure, estimator, X, y_true, self.pos_label, metadata)
        value = score(
            measure,
            y_true,
            output,
            qid=qid,
            sample_weight=sample_weight,
            empty=self.empty,
            **options,
        )
        return value if measure.greater_is_better else -value

    def set_score_request(
        self,
        *,
        qid: Request = UNCHANGED,
        sample_weight: Request = UNCHANGED,
        amount: Request = UNCHANGED,
        cost: Request = UNCHANGED,
        sensitive_features: Request = UNCHANGED,
    ) -> Self:
        """Choose what metadata routing sends: True, False, None or an alias.

        ``qid`` and ``sample_weight`` are sent by default, and so is a measure's money. The rest
        is for an estimator that needs it to predict.
        """
        given = {"qid": qid, "sample_weight": sample_weight, "amount": amount, "cost": cost}
        given["sensitive_features"] = sensitive_features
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
    ``sample_weight``, and for a measure of money ``amount`` and ``cost``. It refuses to score a
    ranker that comes without ``qid``.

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
    measure = scorer.measure
    if measure.kind != "labels" or measure.needs_amount or "binary" not in measure.tasks:
        return scorer
    # TunedThresholdClassifierCV accepts no scorer but scikit-learn's own.
    options = {} if pos_label is None else {"pos_label": pos_label}
    native = sklearn.metrics.make_scorer(
        _OfLabels(scorer), greater_is_better=measure.greater_is_better, **options
    )
    with sklearn.config_context(enable_metadata_routing=True):
        return native.set_score_request(qid=True, sample_weight=True)
