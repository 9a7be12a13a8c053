"""What a measure is, and what a trainable one adds."""

from __future__ import annotations

import dataclasses
import inspect
from typing import Any, Literal, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from structperf._typing import Array, Floats, Matrix
from structperf.losses.checks import cutoff_rows
from structperf.losses.flips import Flips
from structperf.losses.operating_point import OperatingPoint
from structperf.losses.queries import Queries
from structperf.losses.smooth.base import Objective
from structperf.losses.target import Target


class Measure:
    """A way to score predictions. Built-in measures are frozen dataclasses of their parameters.

    Attributes
    ----------
    name : str
        The name in the registry; the class's name for an unregistered measure.
    kind : {"labels", "scores", "probabilities"}
        What is scored: predicted labels, an order given by scores, or probabilities.
    greater_is_better : bool
    graded : bool
        Whether ``y`` may hold relevance grades rather than two classes.
    needs_both_classes : bool
        Whether a sample with one true class is refused.
    tasks : tuple of {"binary", "classes", "labels"}
        What ``y`` may be: two classes (or grades), K classes, or an n × L indicator.
    needs_amount : bool
        Whether :meth:`score` takes the rows' ``money`` as a keyword.
    has_oracle : bool
        Whether it is a :class:`Loss`, which the hinge and the ramp need.
    """

    name: str = ""
    kind: Literal["labels", "scores", "probabilities"] = "labels"
    greater_is_better: bool = True
    graded: bool = False
    needs_both_classes: bool = False
    tasks: tuple[str, ...] = ("binary",)
    needs_amount: bool = False
    has_oracle: bool = False
    supports_weights: bool = False

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__

    @property
    def params(self) -> dict[str, Any]:
        """The keyword arguments that rebuild this measure from its name."""
        if "_arguments" in vars(self):  # built by a registered function
            return dict(vars(self)["_arguments"])
        if not dataclasses.is_dataclass(self):
            return {}
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}

    @property
    def full_name(self) -> str:
        """The name with the parameters that matter, such as "f_beta(beta=2)"."""
        defaults = inspect.signature(type(self)).parameters
        params = ", ".join(
            f"{name}={value}"
            for name, value in self.params.items()
            # A default number still says much, as k=10 does; a default option does not.
            if type(value) in (int, float)
            or name not in defaults
            or value != defaults[name].default
        )
        return f"{self.name}({params})" if params else self.name

    def check_size(self, n: float) -> None:
        """Raise ``ValueError`` if a single list of ``n`` rows is too short for this measure.

        Queries are exempt, so this is not part of :meth:`score`.
        """
        k = getattr(self, "k", None)
        if isinstance(k, int) and k > n:
            raise ValueError(f"k={k} is more than the {n:g} rows given")

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        """Return the measure on one list that has been checked already.

        ``y`` is boolean, or float grades if ``graded``. ``output`` is boolean for the kind
        ``"labels"``, else doubles without NaN (infinities may occur). ``weight`` is positive and
        acts as repeated rows. A list to be ordered has a relevant row, but as a query it may be
        shorter than ``k`` and may have no other row. Users call :func:`structperf.metrics.score`.
        """
        raise NotImplementedError(f"{self.name} does not define score")

    def evaluate(self, y: Array, scores: Floats, weight: Floats | None = None) -> float:
        """Return the measure of real scores, negated where lower is better. Labels cut at 0."""
        value = self.score(y, scores > 0 if self.kind == "labels" else scores, weight)
        return float(value if self.greater_is_better else -value)

    @property
    def evaluates_weights(self) -> bool:
        """Whether :meth:`evaluate` takes weights."""
        return True

    def for_subsample(self, share: float) -> Self:
        """Return the measure that stands in for this one on a random ``share`` of the rows."""
        k = getattr(self, "k", None)
        if isinstance(k, int) and dataclasses.is_dataclass(self):
            return dataclasses.replace(self, k=max(1, round(k * share)))
        return self

    def smooth(self, target: Target) -> Objective | None:
        """Return the smooth form of this measure on a target, or None if it has none there."""
        return None

    def flips(self, target: Target) -> Flips | None:
        """Return the hinge's dual with one variable a row, or None if this measure has none."""
        return None

    def operating_point(self) -> OperatingPoint:
        """Return where ``predict`` should cut. By default the measure's parameters say."""
        k = getattr(self, "k", None)
        named = ("max_fpr", "min_recall", "min_precision")
        return OperatingPoint(
            depth=None if k is None else lambda n, _: cutoff_rows(k, n),
            limits={name: getattr(self, name) for name in named if hasattr(self, name)},
        )


class Loss(Measure):
    """A measure that can be trained for: Δ, a joint feature map φ and an argmax oracle.

    φ is linear in the rows, φ(X, π) = Xᵀc(π), so the oracle never needs X. A subclass defines
    :meth:`delta`, :meth:`joint_feature` and :meth:`argmax`, and sets ``kind = "scores"`` if its
    outputs are orders. The rest follows from those; override :meth:`most_violated` for speed.

    Attributes
    ----------
    supports_weights : bool
        Whether :meth:`most_violated` takes a ``sample_weight`` keyword.
    """

    has_oracle = True

    def delta(self, y: ArrayLike, output: ArrayLike) -> float:
        """Return Δ(ideal, output) in [0, 1]. ``output`` is labels, or row indices best first."""
        raise NotImplementedError(f"{self.name} does not define delta")

    def joint_feature(self, X: Matrix, y: ArrayLike, output: ArrayLike) -> Floats:
        """Return φ(X, output), of shape (d,)."""
        raise NotImplementedError(f"{self.name} does not define joint_feature")

    def argmax(self, y: ArrayLike, scores: ArrayLike) -> Array:
        """Return the most violated output: the one that maximises Δ(π) + c(π)·scores."""
        raise NotImplementedError(f"{self.name} does not define argmax")

    def ideal(self, y: ArrayLike) -> Array:
        """Return an output with Δ = 0."""
        return self._output(np.asarray(y, dtype=np.float64))

    def most_violated(
        self, y: ArrayLike, scores: ArrayLike, margin: float = 1.0
    ) -> tuple[float, Floats]:
        """Return Δ and g = c(π) − c(ideal) of the π that maximises margin·Δ(π) + g(π)·scores."""
        values = np.asarray(scores, dtype=np.float64)
        output = self.argmax(y, values / margin) if margin > 0 else self._output(values)
        rows = scipy.sparse.identity(values.size, format="csr")
        g = self.joint_feature(rows, y, output) - self.joint_feature(rows, y, self.ideal(y))
        return self.delta(y, output), np.asarray(g, dtype=np.float64).ravel()

    def most_violated_by_query(
        self, queries: Queries, scores: Floats, margin: float = 1.0, n_threads: int = 1
    ) -> tuple[Floats, Floats]:
        """Return Δ of each query that has something to order, and g of each row."""
        delta, g = np.empty(len(queries)), np.zeros(scores.size)
        for q, rows in enumerate(queries):
            delta[q], g[rows] = self.most_violated(queries.y[rows], scores[rows], margin=margin)
        return delta, g

    def score(self, y: Array, output: Array, weight: Floats | None = None) -> float:
        """Return 1 − Δ of the prediction; tied rows are put in their worst order."""
        if weight is not None:
            raise ValueError(f"{self.name} does not support sample_weight")
        if self.kind == "labels":
            return 1.0 - self.delta(y, output.astype(np.intp))
        return 1.0 - self.delta(y, np.lexsort((y, -output)))

    def evaluate(self, y: Array, scores: Floats, weight: Floats | None = None) -> float:
        if type(self).score is not Loss.score:
            return super().evaluate(y, scores, weight)
        # A plugin that has only an oracle to go by.
        extra: dict[str, Any] = {} if weight is None else {"sample_weight": weight}
        return 1 - float(self.most_violated(y, scores, margin=0.0, **extra)[0])

    @property
    def evaluates_weights(self) -> bool:
        return self.supports_weights or type(self).score is not Loss.score

    def negatives_needed(self, n_pos: int, n_neg: int) -> int:
        """Return how many of the top negatives can be in the oracle's answer."""
        return n_neg

    def lowest_false_alarm(self, n_pos: float, n_neg: float, margin: float) -> float:
        """Return a score below which no negative is in the oracle's answer."""
        return -np.inf

    def _output(self, scores: Floats) -> Array:
        if self.kind == "labels":
            return (scores > 0).astype(np.intp)
        return np.argsort(-scores, kind="stable")


def weighted_row_sum(X: Matrix, coefficients: Floats) -> Floats:
    """Return Xᵀc for dense or sparse X."""
    matrix = X if scipy.sparse.issparse(X) else np.asarray(X)
    if matrix.ndim != 2 or matrix.shape[0] != coefficients.size:
        raise ValueError(f"X must have one row a label ({coefficients.size}), got {matrix.shape}")
    return np.asarray(matrix.T @ coefficients, dtype=np.float64)
