"""A plain function for each built-in measure: ``f1(y_true, y)`` is ``score("f1", y_true, y)``.

Parameters, defaults and docstrings come from the measures, so that each is defined once.
"""

from __future__ import annotations

import inspect
from typing import Any, Protocol

from numpy.typing import ArrayLike

from structperf.losses.registry import LOSSES
from structperf.metrics.scoring import Empty, score

_OUTPUTS = {"labels": "predicted labels", "scores": "scores", "probabilities": "probabilities"}


class MetricFunction(Protocol):
    """:func:`~structperf.metrics.score` with the measure's name filled in."""

    __name__: str

    def __call__(
        self,
        y_true: ArrayLike,
        y: ArrayLike,
        *,
        qid: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        pos_label: Any = None,
        empty: Empty = "skip",
        **params: Any,
    ) -> float: ...


def _function(name: str) -> MetricFunction:
    # Not get_measure: a plugin that claims this name must fail when used, not at import.
    measure = LOSSES.registered[name]

    def function(y_true: ArrayLike, y: ArrayLike, **options: Any) -> float:
        return score(name, y_true, y, **options)

    _, y_true, y, *shared, _ = inspect.signature(score).parameters.values()
    own = [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(measure).parameters.values()]
    signature = inspect.Signature([y_true, y, *own, *shared], return_annotation="float")
    vars(function)["__signature__"] = signature
    function.__name__ = function.__qualname__ = name
    function.__doc__ = (
        f"{inspect.getdoc(measure)}\n\nNotes\n-----\n``y`` holds {_OUTPUTS[measure.kind]}. "
        "See :func:`structperf.metrics.score` for the arguments that all measures share."
    )
    return function


# Of predicted labels.
error = _function("error")
accuracy = _function("accuracy")
cost_sensitive = _function("cost_sensitive")
am = _function("am")
g_mean = _function("g_mean")
h_mean = _function("h_mean")
q_mean = _function("q_mean")
f1 = _function("f1")
f_beta = _function("f_beta")
g_tp_pr = _function("g_tp_pr")
jaccard = _function("jaccard")
mcc = _function("mcc")
precision = _function("precision")
recall = _function("recall")
tpr = _function("tpr")
tnr = _function("tnr")
fpr = _function("fpr")
weighted_accuracy = _function("weighted_accuracy")

# Of scores.
precision_at_k = _function("precision_at_k")
recall_at_k = _function("recall_at_k")
prbep = _function("prbep")
pos_at_top = _function("pos_at_top")
wta = _function("wta")
accuracy_at_top = _function("accuracy_at_top")
auc = _function("auc")
partial_auc = _function("partial_auc")
average_precision = _function("average_precision")
dcg = _function("dcg")
ndcg = _function("ndcg")
mrr = _function("mrr")
auc_pr = _function("auc_pr")
local_auc = _function("local_auc")
recall_at_fpr = _function("recall_at_fpr")
precision_at_recall = _function("precision_at_recall")
enrichment_factor = _function("enrichment_factor")
bedroc = _function("bedroc")

# Of probabilities.
log_loss = _function("log_loss")
brier = _function("brier")
stratified_brier = _function("stratified_brier")
calibration_loss = _function("calibration_loss")
refinement_loss = _function("refinement_loss")
mae = _function("mae")
mpr = _function("mpr")
balanced_mpr = _function("balanced_mpr")
