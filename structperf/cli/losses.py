"""``structperf losses``: every registered measure, plugins included."""

from __future__ import annotations

import inspect
from argparse import Namespace
from typing import Any

from structperf.cli import output
from structperf.losses.base import Loss, Measure
from structperf.losses.registry import LOSSES, available_measures, get_measure

_REQUIRED = "(required)"


def run(args: Namespace) -> None:
    entries = [_entry(name) for name in available_measures()]
    if args.json:
        output.print_json(entries)
        return
    output.print_table(["name", "scores", "structural", "parameters"], [_row(e) for e in entries])
    for entry in entries:
        if entry["error"]:
            output.note(f"warning: {entry['error']}")


def _entry(name: str) -> dict[str, Any]:
    points = LOSSES.plugins.get(name, [])
    entry: dict[str, Any] = dict.fromkeys(("kind", "trainable", "greater_is_better", "error"))
    entry.update(params={}, plugin=points[0].dist.name if points and points[0].dist else None)
    try:
        factory = LOSSES.get(name)
        if callable(factory) and not isinstance(factory, Measure):
            entry["params"] = {
                key: _REQUIRED if p.default is p.empty else p.default
                for key, p in inspect.signature(factory).parameters.items()
                if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            }
        if not any(default is _REQUIRED for default in entry["params"].values()):
            measure = get_measure(name)
            entry.update(
                kind=measure.kind,
                trainable=isinstance(measure, Loss),
                greater_is_better=measure.greater_is_better,
            )
    except ValueError as error:  # one broken plugin must not hide the rest
        entry["error"] = str(error)
    return {"name": name, **entry}


def _row(entry: dict[str, Any]) -> list[str]:
    remarks = [f"{key}={default}" for key, default in entry["params"].items()]
    if entry["plugin"]:
        remarks.append(f"[{'broken ' if entry['error'] else ''}plugin from {entry['plugin']}]")
    kind = "an order" if entry["kind"] == "scores" else entry["kind"] or "?"
    trainable = {True: "yes", False: "no", None: "?"}[entry["trainable"]]
    return [entry["name"], kind, trainable, " ".join(remarks)]
