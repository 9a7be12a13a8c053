"""What a model was trained for, and on which rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from structperf._typing import Floats
from structperf.decisions.rules import HeldOutLimit
from structperf.model.revision import Revision
from structperf.model.score_profile import ScoreProfile

if TYPE_CHECKING:
    from structperf.constraints import Constraint
    from structperf.losses.base import Measure


@dataclass(frozen=True)
class PointScale:
    """The scale of a card. Without ``pdo`` its points are the model's scores.

    With it they are the scores negated. The odds against the positive class are then ``base_odds``
    at ``base_points``, and double every ``pdo`` points.
    """

    pdo: float | None = None
    base_points: float = 600.0
    base_odds: float = 50.0


@dataclass(frozen=True, eq=False)
class Provenance:
    """The record of a fit. What is not known, as of another library's model, is None.

    Attributes
    ----------
    measure : Measure
    estimator : str
        The name of the estimator's class.
    n_rows : int
    label_shares : ndarray
        The share of the training rows' weight that has each of the model's labels.
    held_out : tuple of HeldOutLimit
        Each limit's value on scores that the model did not train on.
    scores : ScoreProfile
        How it scored and decided on the training rows.
    limits : tuple of Constraint
    by_query : bool
        Whether the measure was taken within queries, or within periods.
    real_targets : bool
        Whether the target held any real numbers, of which only the order counts.
    written_labels : tuple of str
        The labels as a training file spelt them; None if its target held grades.
    optimistic : bool
        Whether the calibration was fitted to training rows that were few for their features.
    scale : PointScale
        If the model is a card.
    prior : tuple of float
        The true share of each of the model's labels, if that was stated.
    confidence : float
        The probability with which the limits are to hold on new rows.
    revisions : tuple of Revision
        What people have changed since, the earliest first.
    """

    measure: Measure | None = None
    estimator: str | None = None
    n_rows: int | None = None
    label_shares: Floats | None = None
    held_out: tuple[HeldOutLimit, ...] = ()
    scores: ScoreProfile | None = None
    limits: tuple[Constraint, ...] = ()
    by_query: bool = False
    real_targets: bool = False
    written_labels: tuple[str, ...] | None = None
    optimistic: bool = False
    scale: PointScale | None = None
    prior: tuple[float, ...] | None = None
    confidence: float | None = None
    revisions: tuple[Revision, ...] = ()
