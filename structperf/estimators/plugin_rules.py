"""Where the plug-in rule cuts for each measure."""

from __future__ import annotations

import numpy as np

from structperf._typing import Bools
from structperf.losses import checks
from structperf.losses.base import Measure
from structperf.losses.curve import Curve
from structperf.losses.registry import get_measure
from structperf.metrics.threshold import allowed_cuts, best_cut


def closed_form(measure: Measure, share: float) -> float:
    """Return the best threshold on true probabilities, where positives make up ``share``."""
    if measure.name in ("error", "accuracy"):
        return 0.5
    if measure.name == "cost_sensitive":
        return 1.0 - getattr(measure, "c")  # noqa: B009
    if measure.name == "am":
        return share
    raise ValueError(
        f"{measure.name} has no closed-form threshold; only error, accuracy, cost_sensitive and "
        "am have one, so use rule='search'"
    )


def operating_cut(
    measure: Measure, curve: Curve, allowed: Bools, limits: dict[str, float], n_rows: float
) -> int:
    """Return the allowed cut that serves the measure; ``n_rows`` is what a count ``k`` is out of.

    A measure of an order or of probabilities is the same at every cut. It gets the one that the
    user's ``limits`` or its own parameters point to, or else that of the best F1.
    """
    if measure.kind == "labels":
        return best_cut(measure, curve, allowed)[0]
    if not limits:
        flagged = _flagged_weight(measure, curve, n_rows)
        if flagged is not None:
            miss = np.abs(np.append(0.0, curve.tp + curve.fp) - flagged)
            return int(np.where(allowed, miss, np.inf).argmin())
        own = {"max_fpr": "beta" if measure.name == "partial_auc" else "max_fpr"}
        own["min_recall"] = "min_recall"
        limits = {
            key: getattr(measure, name) for key, name in own.items() if hasattr(measure, name)
        }
        allowed = allowed & allowed_cuts(curve, **limits)
    if not limits:
        goal = "error" if measure.kind == "probabilities" else "f1"
    else:
        goal = "precision" if set(limits) == {"min_recall"} else "recall"
    return best_cut(get_measure(goal), curve, allowed)[0]


def _flagged_weight(measure: Measure, curve: Curve, n_rows: float) -> float | None:
    if measure.name == "prbep":
        return float(curve.tp[-1])
    k = getattr(measure, "k", None)
    if k is None:
        return None
    return checks.cutoff_rows(k, n_rows) / n_rows * float(curve.tp[-1] + curve.fp[-1])
