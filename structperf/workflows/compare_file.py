"""Compare the methods on a training file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from structperf.data.labels import Classes
from structperf.data.transformer import fit_features, preprocessor_for
from structperf.decisions.held_out import take_rows
from structperf.io.errors import Notify, in_file
from structperf.losses.base import Measure
from structperf.model.layout import SparseLayout
from structperf.workflows import methods, pairs
from structperf.workflows.compare import compare
from structperf.workflows.training import (
    DIRECTIONS,
    TrainingFile,
    by_column,
    checked_columns,
    read_task,
    without_remarks_on_columns,
)


def compare_file(
    file: TrainingFile,
    measure: Measure,
    note: Notify,
    chosen: Sequence[str] | None,
    options: Mapping[str, Any],
    **settings: Any,
) -> pd.DataFrame:
    """Return the table of :func:`compare`, whose parameters the ``settings`` are.

    The ``options`` tune the structural method or, without it, the first one.
    """
    usable = [m for m in methods.methods_for(measure) if m in methods.LINEAR or not file.text]
    names = list(dict.fromkeys(chosen or usable))
    if settings.get("conditions") and not chosen:
        names = list(methods.RAW[::-1])
    tuned = "structural" if "structural" in names else names[0]
    prior = options.get("prior")
    options = methods.checked_options(tuned, {k: v for k, v in options.items() if k != "prior"})
    for name in names:
        methods.checked_options(name, {}, file.text)
    scale = not options.pop("no_scale", False)
    if measure.kind == "probabilities" and not chosen:
        note(f"{measure.name} is scored only, so there is no structural method for it")

    task = read_task(file, measure, note)
    data, y, step = task.data, task.y, None
    keywords: dict[str, Any] = task.keywords
    X, is_table = data.X, not isinstance(data.layout, SparseLayout)
    coder: Any = preprocessor_for(data, scale)
    with in_file(file.source.path):
        checked_columns(task)
        # For its remarks and its names: each fold fits its own.
        described, features = fit_features(data, scale, note)
        if not is_table and options.keys() & {*DIRECTIONS, "required", "bins"}:
            X, coder, step = features, None, described
        options = by_column(options, data.schema if is_table else None, step)
    if "monotonic_cst" in options and is_table:  # by name, as a fold may lack a category
        coder = coder.set_params(sparse_output=False).set_output(transform="pandas")
    if task.real_targets:
        note("the methods are compared on the upper half of each query against the lower")
        rows, y, lists = pairs.as_binary_lists(y, data.qid, max_cuts=1)
        X = take_rows(X, rows)
        keywords = {key: column[rows] for key, column in keywords.items()} | {"qid": lists}
    own: dict[str, Any] = {tuned: options}
    if not chosen and (task.ranks or isinstance(task.labels, Classes)) and tuned != "scorecard":
        names = [name for name in names if name != "scorecard"]
    for name in set(names).intersection(methods.RAW) if data.typing.special_values else ():
        own[name] = own.get(name, {}) | {"special_values": data.typing.special_values}
    coders = dict.fromkeys([methods.REFERENCE, *names, methods.BOOSTING], coder)
    is_default = not (chosen or file.text or settings.get("conditions"))
    with without_remarks_on_columns():
        table = compare(
            X,
            y,
            measure,
            methods=None if is_default else [methods.REFERENCE, *names],
            options=own,
            preprocessor=coders | dict.fromkeys(methods.RAW * is_table),
            prior=prior,
            **settings,
            **keywords,
        )
    if left_out := table.attrs.get("left_out"):
        note(f"left out as slow on so many features: {', '.join(left_out)}; see --method")
    return table
