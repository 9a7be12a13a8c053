"""``structperf fit``: train a model and save it."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import numpy as np

from structperf.cli import arguments, output
from structperf.data.model_rows import labels_of
from structperf.io.errors import count
from structperf.model.card import Scorecard, is_card
from structperf.store.store import save
from structperf.workflows.fit import FitResult, fit
from structperf.workflows.methods import OPTIONS
from structperf.workflows.options import refuse_unused
from structperf.workflows.training import TrainingFile

_COLUMNS = ("target", "pos_label", "ignore", "categorical", "text", "special_values")
_DETAILS = ("surrogate", "n_iter", "objective", "gap", "threshold")


def run(args: Namespace) -> None:
    measure, options = arguments.measure_of(args), options_of(args)
    if limits := arguments.limits_of(args):
        options["constraints"] = limits
    else:
        reason = "is for a limit, such as --at-least precision=0.5"
        refuse_unused({"confidence": args.confidence}, reason)
    arguments.check_parity(args)
    options |= arguments.given(args, "confidence")
    running = {"n_jobs": args.n_jobs, "verbose": output.shows_progress()}
    found = fit(training_file(args), measure, output.note, args.method, options, **running)
    save(found.saved, args.model)
    summary = _summary(args, found)
    if args.json:
        output.print_json(summary)
    else:
        if is_card(found.saved.model):
            print(Scorecard(found.saved.model).to_text(), end="\n\n")
        _print(summary, measure.full_name)


def training_file(args: Namespace) -> TrainingFile:
    columns = arguments.given(args, *_COLUMNS)
    return TrainingFile(arguments.source_of(args), arguments.roles_of(args), **columns)


def options_of(args: Namespace) -> dict[str, Any]:
    """Return the options that tune a method."""
    return arguments.given(args, *(key for key in OPTIONS if key in args and key != "confidence"))


def _summary(args: Namespace, found: FitResult) -> dict[str, Any]:
    saved, estimator, qid = found.saved, found.saved.estimator, found.rows.keywords.get("qid")
    labels, held_out = labels_of(saved.model), saved.model.provenance.held_out
    return {
        "model": args.model,
        "method": found.method,
        "loss": saved.measure.name,
        "params": saved.measure.params,
        "target": getattr(saved.model.layout, "targets", [None])[0],
        "pos_label": getattr(labels, "positive", None),
        "classes": getattr(labels, "names", None),
        "n_rows": len(found.rows.scores),
        "n_features": found.n_features,
        "n_queries": None if qid is None else np.unique(qid).size,
        "training_score": found.value,
        "limits": output.checks_json(found.checks),
        "held_out": list(map(vars, held_out)),
        "fit_time": found.seconds,
        "C": getattr(estimator, "C_", args.C or 1.0),
        "n_conditions": getattr(estimator, "n_conditions_", None),
        **{name: getattr(estimator, f"{name}_", None) for name in _DETAILS},
    }


def _print(summary: dict[str, Any], measure: str) -> None:
    sizes = [count(summary["n_rows"], "row"), count(summary["n_features"], "feature")]
    if summary["n_queries"]:
        sizes.append(count(summary["n_queries"], "query", "queries"))
    size = summary["n_conditions"]
    details = [f"C = {summary['C']:g}" if size is None else count(size, "condition")]
    if summary["surrogate"]:
        details.append(f"surrogate {summary['surrogate']}")
    if isinstance(summary["threshold"], float) and summary["threshold"]:
        details.append(f"threshold {summary['threshold']:.4g}")
    print(f"{summary['method']} model ({', '.join(details)}) in {summary['fit_time']:.2f} s")
    print(f"trained on {', '.join(sizes)}")
    print(f"{measure} on the training rows: {summary['training_score']:.4f}")
    for row in summary["held_out"]:
        value, interval = output.interval_cells(row)
        met = "met" if row["met"] else "NOT met"
        print(f"{row['limit']} on held-out rows: {value} (95% interval {interval}), {met}")
    print(f"saved to {summary['model']}")
