"""scikit-learn estimators: they check input, pick the parts and hold the result."""

from structperf._moved import keep_importable

keep_importable(
    __name__,
    columns=["structperf.baselines.columns"],
    confidence=["structperf.decisions.order_statistics"],
    feeds=["structperf.streaming.feeds"],
    held_out=["structperf.decisions.held_out", "structperf.decisions.folds"],
    plugin_rules=["structperf.decisions.thresholds"],
    reservoir=["structperf.streaming.reservoir"],
    risks=["structperf.objectives.risks"],
    streaming=["structperf.streaming.stream"],
)
