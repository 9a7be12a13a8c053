"""Exact scores for every measure, scorers, intervals, threshold search and regret bounds.

Each built-in measure is a function here, under its name: ``metrics.f1(y_true, y)``.
"""

from typing import TYPE_CHECKING, Any

from structperf.losses.names import ALIASES
from structperf.metrics import regret
from structperf.metrics.breakdowns import score_by_group, score_by_query
from structperf.metrics.functions import FUNCTIONS
from structperf.metrics.intervals import Interval, PairedTest, bootstrap_interval, paired_test
from structperf.metrics.runs import score_run
from structperf.metrics.scoring import score
from structperf.metrics.threshold import Threshold, best_threshold

if TYPE_CHECKING:
    from structperf.metrics.scorer import make_scorer

__all__ = [
    "Interval",
    "PairedTest",
    "Threshold",
    "best_threshold",
    "bootstrap_interval",
    "make_scorer",
    "paired_test",
    "regret",
    "score",
    "score_by_group",
    "score_by_query",
    "score_run",
]
__all__ += FUNCTIONS
globals().update(FUNCTIONS)


def __getattr__(name: str) -> Any:
    """Return a measure's function by another of its names, such as ``roc_auc``."""
    if name == "make_scorer":  # which alone needs scikit-learn
        from structperf.metrics.scorer import make_scorer

        return make_scorer
    if name not in ALIASES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return FUNCTIONS[ALIASES[name]]
