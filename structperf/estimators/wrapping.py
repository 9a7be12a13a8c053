"""Another library's estimator within one of ours: its fits, and its held-out scores."""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.adapters.estimators import unwrapped
from structperf.adapters.inputs import schema_of
from structperf.adapters.opaque import Opaque
from structperf.decisions.calibration import Calibration
from structperf.decisions.folds import make_folds, trainable
from structperf.decisions.held_out import fit_clone, sampling_prefix, take_rows, weight_keywords
from structperf.decisions.rules import Rule
from structperf.estimators.outcome import Outcome
from structperf.estimators.plugin_models import PerLabelClassifier
from structperf.losses.target import Target
from structperf.metrics.response import fitted_attribute
from structperf.model.expressions import Batch
from structperf.model.leakage import warn_of_leakage
from structperf.model.model import Model
from structperf.model.schema import Field, Schema


def with_input_tags(tags: Tags, estimator: Any) -> Tags:
    """Return a wrapper's tags, with what its estimator takes."""
    if hasattr(estimator, "__sklearn_tags__"):  # else fit says what is wrong with it
        inner = get_tags(estimator).input_tags
        tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
    return tags


def _described(X: Matrix) -> Schema | None:
    """Return the schema of a table; None for rows of a kind that only the estimator reads."""
    with suppress(TypeError, ValueError):
        if nw.dependencies.is_into_dataframe(X):
            return Schema.infer(X, report=lambda remark: None)
        if getattr(X, "ndim", 0) == 2 and X.dtype.kind in "biuf":
            return Schema.numeric(X.shape[1])
    return None


class Wrapped:
    """The ``estimator`` of a wrapper, whose ``cv``, ``n_jobs`` and ``random_state`` say how to fit.

    :meth:`take` gives it the training rows, which only the estimator itself can judge.
    """

    X: Matrix
    outcome: Outcome
    _held_out: tuple[Indices, Floats] | None = None  # the last result of ``held_out``

    def __init__(self, wrapper: Any, estimator: Any, prefers_probabilities: bool = False) -> None:
        self.wrapper, self.estimator, self.cv = wrapper, estimator, wrapper.cv
        self.prefers_probabilities = prefers_probabilities
        is_frozen = isinstance(estimator, FrozenEstimator)
        self.is_prefit = is_frozen or (isinstance(self.cv, str) and self.cv == "prefit")
        if isinstance(estimator, type):
            raise TypeError(f"estimator must be an instance: {estimator.__name__}(), not the class")
        if not hasattr(inner := estimator.estimator if is_frozen else estimator, "fit"):
            raise TypeError(
                f"estimator must follow scikit-learn's interface, but {type(inner).__name__} has "
                "no fit. For a bare booster, pass its predictions of held-out rows to "
                "structperf.metrics.best_threshold, or for many classes or labels to "
                "structperf.best_rule"
            )
        if self.is_prefit:
            if wrapper.estimator is None:
                raise ValueError("cv='prefit' needs a fitted estimator, but estimator is None")
            check_is_fitted(estimator)
        elif isinstance(self.cv, str):
            raise ValueError(f"cv must be a number, a splitter or 'prefit', got {self.cv!r}")

    @property
    def pos_label(self) -> Any:
        """The wrapper's positive class or, without one, that which the estimator is trained for."""
        own = self.wrapper.pos_label
        return fitted_attribute(self.estimator, "pos_label") if own is None else own

    @property
    def known_classes(self) -> Array | None:
        """The sorted classes of an estimator that is fitted already."""
        known = np.asarray(getattr(self.estimator, "classes_", ()), object)
        return np.array(sorted(known.tolist())) if self.is_prefit and known.ndim == 1 else None

    def take(self, X: Matrix, outcome: Outcome, prior: Any = None) -> None:
        """Hold the training rows, with y in the form that the estimator is fitted to."""
        self.X, self.given = indexable(X, outcome.target.y)[0], outcome.target
        estimator, y, task = self.estimator, outcome.target.y, outcome.task
        self._found = _described(self.X)
        if self._found is not None and not self.is_prefit and sampling_prefix(estimator) is None:
            warn_of_leakage(self._found.read(self.X, check=False), outcome.target)
        self.outcome = outcome.with_evidence(self.X, prior).rescaled()
        if self.is_prefit:
            return self._check_prefit()
        if not is_classifier(estimator):
            self._y = (y.toarray() if sparse.issparse(y) else y).astype(np.float64)
        elif task != "labels":
            self._y = outcome.labels[y.astype(np.intp)]
            self.estimator = self._for_pos_label() if task == "binary" else estimator
        elif get_tags(estimator).classifier_tags.multi_label:
            self._y = (y.toarray() if sparse.issparse(y) else y).astype(np.int8)
        else:
            self._y, self.estimator = y, PerLabelClassifier(estimator, self.wrapper.n_jobs)
        if not weight_keywords(estimator):
            self._refuse_weights()

    def fit_weight(self, target: Target) -> Floats | None:
        """Return the weights that the estimator is fitted with, or is taken to have been.

        Those of two classes leave out each class's own scale, which :meth:`odds_factor` puts back,
        unless the estimator weighs the evidence for itself.
        """
        if self.is_prefit:
            return self.given.weight
        if not weight_keywords(self.estimator):
            return None
        is_apart = self.outcome.task == "binary" and sampling_prefix(self.estimator) is None
        weight = target.evidence if is_apart else target.weight_or_ones / target.unit
        return None if np.allclose(weight, 1, rtol=1e-12, atol=0) else weight

    def odds_factor(self, rows: Indices | None = None) -> float | None:
        """Return what makes the odds of a fit on these rows those of the target; None for 1."""
        target, weight = self.outcome.target, self.fit_weight(self.outcome.target)
        seen = Target(target.y, weight) if rows is None else Target(target.y, weight).take(rows)
        factor = float(np.divide(*target.class_sizes) / np.divide(*seen.class_sizes))
        return None if abs(factor - 1) < 1e-9 else factor

    def fit(self, rows: Indices | None = None, target: Target | None = None) -> Opaque:
        """Return the scorer of the estimator, fitted on some rows or on all."""
        fitted, (task, labels) = self.estimator, (self.outcome.task, self.outcome.labels)
        if not self.is_prefit:
            target = target or self.outcome.target
            weight, sampling = (
                self.fit_weight(target),
                {"groups": target.subjects, "time": target.time},
            )
            fitted = fit_clone(self.estimator, self.X, self._y, weight, rows, **sampling)
        outputs: Any = np.arange(labels.size)
        if task != "labels" and not hasattr(fitted, "classes_"):
            outputs = 1
        elif task != "labels":
            known = np.asarray(fitted.classes_, object).tolist()
            places = [known.index(label) if label in known else -1 for label in labels.tolist()]
            outputs = places[1] if task == "binary" else np.array(places)
        shape = getattr(self.X, "shape", None)
        shape = shape or np.asarray(take_rows(self.X, np.arange(1)), np.object_).shape
        return Opaque(fitted, (*shape, 0)[1], self.prefers_probabilities, outputs)

    def scores(self, scorer: Opaque, rows: Indices | None = None) -> Floats:
        """Return a scorer's output for some training rows or all; one score a row is a vector."""
        scores = scorer.scores(Batch(None, self.X if rows is None else take_rows(self.X, rows)))
        return scores[:, 0] if isinstance(scorer.outputs, int) else scores

    def tested(self, scorer: Opaque, rows: Indices) -> Floats:
        """Return a scorer's output for the rows that it was fitted without."""
        self._held_out = rows, self.scores(scorer, rows)
        return self._held_out[1]

    def held_out(self, whole: Opaque, target: Target | None = None) -> tuple[Indices, Floats]:
        """Return rows, and their scores by fits that did not see them; rows may repeat."""
        target = target or self.outcome.target
        if not self.is_prefit:
            folds = make_folds(self.cv, target, X=self.X, random_state=self.wrapper.random_state)
            if splits := trainable(folds, target.y):
                parts = Parallel(self.wrapper.n_jobs)(
                    delayed(self._score_split)(target, *split) for split in splits
                )
                self._held_out = np.concatenate([test for _, test in splits]), np.concatenate(parts)
                return self._held_out
            warnings.warn(
                "one class has too few rows or groups to be both trained on and held out, "
                "so the scores of the training rows are used, which is optimistic",
                stacklevel=2,
            )
        return np.arange(target.y.shape[0]), self.scores(whole)

    def model(self, scorer: Opaque, calibration: Calibration | None, rule: Rule) -> Model:
        """Return the wrapper's model."""
        schema, zeros = self._schema(scorer), np.zeros(np.size(scorer.outputs))
        model = self.outcome.model(self.wrapper, schema, [scorer], zeros, calibration, rule)
        if (readable := unwrapped(model)).opaque is None:
            found = self.outcome.profiled(readable, self.X)
            # The wrapper checks new rows, unless the estimator does.
            schema = schema if readable.schema.reference.places else found.schema
            return replace(model, schema=schema, provenance=found.provenance)
        if self._held_out is None or readable is not model:
            return replace(model, provenance=self.outcome.profiled(readable, self.X).provenance)
        rows, scores = self._held_out
        return self.outcome.profiled(model, None, rows, scores.reshape(rows.size, -1))

    def _schema(self, scorer: Opaque) -> Schema:
        """Describe the training rows, unless the estimator has done so and checks new ones."""
        if not scorer.width:
            return Schema([Field("x0", "text")], named=False)
        if not nw.dependencies.is_into_dataframe(self.X):
            return Schema.numeric(scorer.width)
        names = list(self.X.columns)
        plain = Schema.numeric(scorer.width, names if set(map(type, names)) == {str} else None)
        with suppress(ValueError):
            if schema_of(scorer.estimator).reference.places:
                return plain
        if (found := self._found) is None:
            return plain
        # The estimator reads every column, and no rare category need be named to check for drift.
        fields = [replace(f, kind="text") if f.kind == "ignored" else f for f in found.fields]
        places = range(len(fields))
        return Schema(fields, found.named).restricted(places, dict.fromkeys(places, ()))

    def _refuse_weights(self) -> None:
        """Refuse weights that would be ignored. One for each of two classes moves the odds."""
        given, target = self.given, self.outcome.target
        weight = given.weight_or_ones if self.outcome.task == "binary" else target.weight_or_ones
        codes = given.class_codes * (self.outcome.task == "binary")
        if any(np.ptp(weight[codes == code]) for code in np.unique(codes)):
            raise ValueError(
                f"{type(self.estimator).__name__} takes no sample_weight, so it cannot be fitted "
                "to these weights, or to a prior of K classes; use an estimator that does, or fit "
                "it yourself and pass it with cv='prefit'"
            )

    def _score_split(self, target: Target, train: Indices, test: Indices) -> Floats:
        return self.scores(self.fit(train, target), test)

    def _for_pos_label(self) -> Any:
        """Return the estimator, set to train for the positive class if it names none itself."""
        estimator, (negative, positive) = self.estimator, self.outcome.labels
        last = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
        if negative < positive or estimator.get_params().get(f"{last}pos_label", 0) is not None:
            return estimator
        return clone(estimator).set_params(**{f"{last}pos_label": positive})

    def _check_prefit(self) -> None:
        classes = sorted(self.outcome.labels.tolist())
        known = np.asarray(getattr(self.estimator, "classes_", classes), object).tolist()
        if self.outcome.task != "labels" and sorted(known) != classes:
            raise ValueError(
                f"the estimator was fitted to the classes {known}, but y has {classes}"
            )
        # Some boosters ignore the names, and store them with underscores for spaces.
        given = getattr(self.estimator, "feature_names_in_", ()), getattr(self.X, "columns", ())
        then, now = ([n.replace(" ", "_") for n in one if isinstance(n, str)] for one in given)
        unnamed = then == [f"Column_{j}" for j in range(len(then))]  # LightGBM's, for an array
        if now and not unnamed and then != now:
            raise ValueError(
                f"the estimator was fitted to the columns {then}, but X has {now}; they must be "
                "the same, and in the same order"
            )
