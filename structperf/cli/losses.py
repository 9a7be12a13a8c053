"""``structperf losses``: every registered measure, plugins included."""

from __future__ import annotations

import inspect
from argparse import Namespace
from typing import Any

from structperf.cli import output
from structperf.losses.base import Measure
from structperf.losses.names import ALIASES
from structperf.losses.registry import (
    LOSSES,
    available_measures,
    get_measure,
    is_trainable,
    summary,
)

_REQUIRED = "(required)"
_READS = {"scores": "an order", None: "?"}
_TASKS = {"binary": "2", "classes": "K", "labels": "L"}
_LEGEND = """
classes: 2, any number (K), or several labels a row (L)
k can go in the name, as in ndcg@10 or precision@5%"""


def run(args: Namespace) -> None:
    entries = [_entry(name) for name in available_measures()]
    if args.json:
        output.print_json(entries)
        return
    header = ["name", "what it is", "of", "classes", "trains", "parameters and other names"]
    output.print_table(header, [_row(entry) for entry in entries])
    print(_LEGEND)
    for entry in entries:
        if entry["error"]:
            output.note(f"warning: {entry['error']}")


def _entry(name: str) -> dict[str, Any]:
    points = LOSSES.plugins.get(name, [])
    entry: dict[str, Any] = dict.fromkeys(("kind", "tasks", "trainable", "greater_is_better"))
    entry.update(summary="", aliases=[alias for alias in ALIASES if ALIASES[alias] == name])
    entry.update(error=None, params={})
    entry.update(plugin=points[0].dist.name if points and points[0].dist else None)
    try:
        factory, entry["summary"] = LOSSES.get(name), summary(name)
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
                tasks=measure.tasks,
                trainable=is_trainable(measure),
                greater_is_better=measure.greater_is_better,
            )
    except ValueError as error:  # one broken plugin must not hide the rest
        entry["error"] = str(error)
    return {"name": name, **entry}


def _row(entry: dict[str, Any]) -> list[str]:
    remarks = [f"{key}={default}" for key, default in entry["params"].items()]
    if entry["aliases"]:
        remarks.append(f"(also {', '.join(entry['aliases'])})")
    if entry["plugin"]:
        remarks.append(f"[{'broken ' if entry['error'] else ''}plugin from {entry['plugin']}]")
    what = entry["summary"] + " (lower is better)" * (entry["greater_is_better"] is False)
    tasks = " ".join(_TASKS[task] for task in entry["tasks"] or ()) or "?"
    trainable = {True: "yes", False: "no", None: "?"}[entry["trainable"]]
    kind = _READS.get(entry["kind"], entry["kind"])
    return [entry["name"], what.strip(), kind, tasks, trainable, " ".join(remarks)]
