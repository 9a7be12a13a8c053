"""scikit-learn's interface of a classifier, over a ``Model``."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from structperf._lazy import is_collection
from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions.rules import Threshold
from structperf.estimators.base import Estimator, as_optional, reported, top_rows
from structperf.estimators.outcome import positives, without_columns
from structperf.losses.registry import get_measure
from structperf.losses.tasks import for_task, serves
from structperf.metrics.inputs import in_column_order
from structperf.metrics.scoring import score
from structperf.model.model import Model
from structperf.training.periods import has_budget

# These change what a model is or decides, so no router may drop them in silence.
BESIDE = {"amount": True, "cost": True, "sensitive_features": True}
SAMPLING = {"groups": True, "time": True}


class Classifier(ClassifierMixin, Estimator):
    """A classifier of two classes, of K classes or of L labels.

    As everywhere in scikit-learn, ``decision_function`` is high for ``classes_[1]`` of two classes.
    :meth:`positive_score` is high for ``pos_label_``, whichever class that is.
    """

    __metadata_request__predict: ClassVar[dict[str, bool]] = BESIDE
    __metadata_request__decision_function: ClassVar[dict[str, bool]] = BESIDE
    __metadata_request__score: ClassVar[dict[str, bool]] = BESIDE

    @property
    def classes_(self) -> Array:
        """The sorted classes, or those of an ordered category in its order; labels count from 0."""
        labels: Any = self._model.labels
        return np.arange(labels.size) if self.task_ == "labels" else labels[:: self._sign]

    @property
    def pos_label_(self) -> Any:
        """The positive class of two; else None."""
        return self._model.labels[1] if self.task_ == "binary" else None  # type: ignore[index]

    @property
    def task_(self) -> str:
        """What y was: "binary", "classes" or "labels"."""
        return self._model.task

    @property
    def prediction_metadata_(self) -> tuple[str, ...]:
        """The keywords that ``predict`` needs."""
        return self._model.needs

    @property
    def threshold_(self) -> Any:
        """The cut, for two classes. For a measure of money it is on the rows' priority."""
        rule = self._model.rule
        return as_optional(rule.cut if isinstance(rule, Threshold) else None, "threshold_")

    @property
    def held_out_(self) -> tuple[Any, ...]:
        """Each limit's value on rows that the model was not trained on, with its interval."""
        return self._model.provenance.held_out

    def decision_function(
        self,
        X: Matrix,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Floats:
        """Return the scores that ``predict`` decides by.

        For two classes there is one a row, above 0 where ``classes_[1]`` is predicted. For more
        there is one a class, and the largest wins; for labels one a label, above 0 where it is on.
        """
        is_vector = self.task_ != "labels" and self.classes_.size == 2
        shape = () if is_vector else self.classes_.shape
        margins = partial(_margins, self._model, self._sign)
        return self._decided(X, margins, shape, amount, cost, sensitive_features)

    def positive_score(self, X: Matrix, **metadata: Any) -> Floats:
        """Return scores that are above 0 where ``pos_label_`` is predicted, for two classes."""
        scores = self.decision_function(X, **metadata)
        if scores.ndim > 1:
            raise ValueError("there is no positive class among many; use decision_function")
        return scores if self._sign > 0 else -scores

    def predict(
        self,
        X: Matrix,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
    ) -> Array:
        """Return each row's class, or an indicator of its labels, sparse if ``y`` was."""
        model: Any = self._model
        shape = model.labels.shape if model.task == "labels" else ()
        places = self._decided(X, model.decisions, shape, amount, cost, sensitive_features)
        places = places.astype(np.intp)
        if model.task == "labels":
            is_sparse = getattr(self, "sparse_output_", False) and not is_collection(places)
            return sparse.csr_array(places) if is_sparse else places
        if not is_collection(places):
            return model.labels[places]
        from structperf.distributed.scoring import lazy_lookup

        return lazy_lookup(model.labels, places)

    def select(
        self, X: Matrix, k: int | float, *, qid: ArrayLike | None = None, **metadata: Any
    ) -> Indices:
        """Return the indices of exactly ``k`` rows, best first; ties go to the earlier row.

        ``k`` is a count (int) or a share of the rows (float, rounded up). With ``qid`` it is taken
        of each period, and a shorter one gives all its rows. ``metadata`` is what ``predict``
        needs, such as ``amount``.
        """
        X, qid = without_columns(X, qid)
        return top_rows(self.positive_score(X, **metadata), k, qid)

    def score(
        self,
        X: Matrix,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        amount: ArrayLike | None = None,
        cost: ArrayLike | None = None,
        sensitive_features: ArrayLike | None = None,
        qid: ArrayLike | None = None,
    ) -> float:
        """Return the measure that was trained for, or 1 − it where lower is better.

        With ``qid`` it is the mean over the periods that have a positive.
        """
        if qid is None and getattr(self, "by_query_", False):
            raise ValueError("this model has a top k in each period, so score needs qid= too")
        X, qid = without_columns(X, qid)
        model, needed = self._model, (amount, cost, sensitive_features)
        scores, y, weight, qid, *beside = self._scores(X, y, sample_weight, qid, *needed)
        given = dict(zip(BESIDE, beside, strict=True))
        measure = for_task(model.provenance.measure or get_measure("accuracy"), model.task)[0]
        options = {name: given[name] for name in ("amount", "cost") if measure.needs_amount}
        if measure.kind == "labels":
            output = model.decisions(scores, **given)
        elif measure.kind == "probabilities":
            output = model.probabilities(scores)
        else:
            is_plain = model.task == "binary" and not measure.needs_amount
            output = scores if is_plain else model.margins(scores, **given)
        if model.task == "binary":
            y, output = positives(model.labels, np.ravel(y)), np.ravel(output)
        elif model.task == "labels":
            y = in_column_order(y, self._label_names)
        else:  # a test set may lack a class, or hold a new one
            known, y = self.classes_, np.ravel(y)
            classes = np.append(known, np.setdiff1d(y, known))
            options["classes"] = np.sort(classes) if (known[:-1] < known[1:]).all() else classes
            output = known[output] if measure.kind == "labels" else output
        return reported(
            measure, score(measure, y, output, qid=qid, sample_weight=weight, **options)
        )

    def get_metadata_routing(self) -> Any:
        """Return the requests for metadata, among which a top-k measure has ``qid``."""
        routing, is_wanted = super().get_metadata_routing(), False
        with suppress(ValueError, TypeError):  # fit says what is wrong with the loss
            is_wanted = has_budget(get_measure(getattr(self, "loss", "f1")))
        for method in (routing.fit, routing.score):
            if method.requests.get("qid", False) is None:
                method.add_request(param="qid", alias=is_wanted)
        return routing

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        try:
            measure = get_measure(getattr(self, "loss", "f1"))
        except (ValueError, TypeError):  # fit says what is wrong with the loss
            measure = get_measure("f1")
        tags.classifier_tags.multi_class = hasattr(self, "loss") and serves(measure, "classes")
        tags.classifier_tags.multi_label = hasattr(self, "loss") and "labels" in measure.tasks
        if hasattr(self, "solver"):  # a model for the top of a list need not be accurate below
            tags.classifier_tags.poor_score = self.loss not in ("f1", "error", "accuracy", "auc")
        return tags

    @property
    def _label_names(self) -> list[str] | None:
        labels: Any = self._model.labels
        return labels.tolist() if labels.dtype == object else None

    def _probabilities(self, X: Matrix) -> Floats:
        """Return what ``predict_proba`` does: a column for each of ``classes_``."""
        shape = self.classes_.shape
        return self._applied(X, partial(_probabilities, self._model, self._sign), shape)

    def _decided(self, X: Matrix, function: Any, shape: tuple[int, ...], *beside: Any) -> Any:
        if not self._model.needs:
            return self._applied(X, function, shape)
        scores, *columns = self._scores(X, *beside)
        return function(scores, **dict(zip(BESIDE, columns, strict=True)))


def _margins(model: Model, sign: int, scores: Floats, **beside: Any) -> Floats:
    margins = model.margins(scores, **beside)
    if model.task == "classes" and margins.shape[1] == 2:  # scikit-learn expects one score of two
        return margins[:, 1] - margins[:, 0]
    return margins if sign > 0 else 0.0 - margins


def _probabilities(model: Model, sign: int, scores: Floats) -> Floats:
    found = model.probabilities(scores)
    return np.hstack([1 - found, found][::sign]) if model.task == "binary" else found
