"""scikit-learn estimators: they check input, pick the parts and hold the result."""

from structperf._moved import keep_importable

keep_importable(
    __name__,
    columns=["structperf.solvers.columns"],
    feeds=["structperf.streaming.feeds"],
    reservoir=["structperf.streaming.reservoir"],
    risks=["structperf.objectives.risks"],
    streaming=["structperf.streaming.stream"],
)
