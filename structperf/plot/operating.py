"""What a fitted model brings to a curve: its measure, its limits and the rows that it flags."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import Any, NamedTuple, Self

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from structperf._lazy import gathered
from structperf._typing import Matrix
from structperf.constraints import AtMost, Constraint, as_constraints, group_counts
from structperf.decisions.limits import named_constraints
from structperf.losses.base import Measure
from structperf.losses.curve import Curve
from structperf.losses.registry import get_measure
from structperf.losses.table import ratio
from structperf.losses.tasks import for_task
from structperf.metrics import inputs
from structperf.metrics.response import fitted_attribute, predictions, response
from structperf.plot import base

_NAMED_LIMITS = ("max_fpr", "min_recall", "min_precision")
RECALL = ("recall", "tpr")


class Flagged(NamedTuple):
    """The weight of the rows in each cell of the table of some predictions."""

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def of(
        cls, y_true: ArrayLike, y_pred: ArrayLike | None, weight: ArrayLike | None, pos_label: Any
    ) -> Self | None:
        """Count predicted labels, if there are any."""
        if y_pred is None:
            return None
        y_true, y_pred, weight = gathered(y_true, y_pred, weight)
        y, flagged = inputs.label_masks(y_true, y_pred, pos_label)
        return cls(*group_counts(y, flagged, None, inputs.as_weights(weight, y.size))[0].tolist())

    @property
    def recall(self) -> float:
        return float(ratio(self.tp, self.tp + self.fn))

    @property
    def fpr(self) -> float:
        return float(ratio(self.fp, self.fp + self.tn))

    @property
    def precision(self) -> float:
        return float(ratio(self.tp, self.tp + self.fp))

    @property
    def share(self) -> float:
        return (self.tp + self.fp) / sum(self)


class CurveDisplay(base.Display):
    """A curve of the scores of two classes."""

    @classmethod
    def from_predictions(cls, y_true: ArrayLike, y_score: ArrayLike, **options: Any) -> Self:
        raise NotImplementedError

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Matrix, y: ArrayLike, *, pos_label: Any = None, **options: Any
    ) -> Self:
        """Plot a fitted classifier; ``options`` are those of :meth:`from_predictions`.

        Its own measure, limits and predictions are drawn, unless others are given. One that
        predicts from ``amount``, ``cost`` or ``sensitive_features`` needs them here too.
        """
        metadata = {key: options.pop(key, None) for key in ("amount", "cost", "sensitive_features")}
        scores, pos_label = response(estimator, X, y, "scores", pos_label, **metadata)
        options.setdefault("name", type(estimator).__name__)
        if "y_pred" not in options:
            decides = hasattr(estimator, "classes_")
            options["y_pred"] = predictions(estimator, X, **metadata) if decides else None
        if "constraints" not in options:
            has_groups = metadata["sensitive_features"] is not None
            own = _own_limits(estimator)
            options["constraints"] = [c for c in own if has_groups or not c.needs_groups]
        options.setdefault("measure", fitted_attribute(estimator, "loss_"))
        options = cls._options_for(estimator, scores, pos_label, options, metadata)
        return cls.from_predictions(y, scores, pos_label=pos_label, **options)

    @classmethod
    def _options_for(
        cls,
        estimator: Any,
        scores: Any,
        pos_label: Any,
        options: dict[str, Any],
        metadata: dict[str, Any],
    ) -> dict[str, Any]:
        """Return the options of ``from_predictions``, given those that all the curves take."""
        return options


def binary_form(measure: str | Measure, **params: Any) -> Measure:
    """Return a measure as it applies to two classes."""
    return for_task(get_measure(measure, **params), "binary")[0]


def limits_of(
    measure: str | Measure | None, constraints: Sequence[Constraint] | None, curve: Curve
) -> tuple[Constraint, ...]:
    """Return the user's limits, and those that the measure sets by itself."""
    limits = as_constraints(constraints)
    if measure is None:
        return limits
    point = binary_form(measure).operating_point()
    if point.band is None:
        limits += named_constraints(point.limits)
    if point.selected is not None:
        n = float(curve.tp[-1] + curve.fp[-1])
        limits += (AtMost("selection_rate", min(point.selected(n, curve.tp[-1]) / n, 1.0)),)
    return tuple(dict.fromkeys(limits))


def draw_limits(
    ax: Axes, limits: Sequence[Constraint], x: Container[str] = (), y: Container[str] = ()
) -> None:
    """Draw a line for each limit on a rate that an axis shows, unless it is there already."""
    for limit in limits:
        bound: Any = limit
        rate, label = getattr(limit, "measure", None), base.plain(f"limit: {limit}")
        if rate is None or any(line.get_label() == label for line in ax.lines):
            continue
        rate = rate if rate == "selection_rate" else get_measure(rate).name
        if rate in x or rate in y:
            draw = ax.axvline if rate in x else ax.axhline
            draw(bound.level, color="firebrick", linestyle=":", linewidth=1.3, label=label)


def draw_point(ax: Axes, x: float, y: float, color: Any, facts: str) -> Any:
    """Mark where the predictions lie."""
    style: dict[str, Any] = {"mec": "black", "markersize": 7, "zorder": 4, "clip_on": False}
    return ax.plot(x, y, "D", color=color, label=f"in use: {facts}", **style)[0]


def named_limits(estimator: Any) -> dict[str, float]:
    """Return the limits that an estimator was given by keywords of their own."""
    levels = {name: fitted_attribute(estimator, name) for name in _NAMED_LIMITS}
    return {name: level for name, level in levels.items() if level is not None}


def _own_limits(estimator: Any) -> tuple[Constraint, ...]:
    if fitted_attribute(estimator, "loss_") is None:  # another library's may use the same words
        return ()
    constraints = as_constraints(fitted_attribute(estimator, "constraints"))
    return constraints + named_constraints(named_limits(estimator))
