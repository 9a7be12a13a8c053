"""From scores to decisions: calibrations, rules, limits and guarantees.

:mod:`.rules` and :mod:`.calibration` apply what the other modules fit, and need only NumPy.
"""

from typing import TYPE_CHECKING, Any

from structperf.decisions.calibration import Calibration
from structperf.decisions.rules import ClassRule, CutPoints, LabelRule, Rule, Threshold

if TYPE_CHECKING:
    from structperf.decisions.tuning import best_rule

__all__ = ["Calibration", "ClassRule", "CutPoints", "LabelRule", "Rule", "Threshold", "best_rule"]


def __getattr__(name: str) -> Any:
    if name != "best_rule":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from structperf.decisions.tuning import best_rule

    return best_rule
