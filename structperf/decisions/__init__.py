"""From scores to decisions: thresholds, class offsets, cut points, limits and guarantees."""

from structperf.decisions.rules import ClassRule, CutPoints, LabelRule
from structperf.decisions.tuning import best_rule

__all__ = ["ClassRule", "CutPoints", "LabelRule", "best_rule"]
