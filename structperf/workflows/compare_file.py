"""Compare the methods on a training file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from structperf.data.preprocessing import fit_preprocessing
from structperf.data.transformer import TablePreprocessor
from structperf.io.errors import Report, in_file
from structperf.losses.base import Measure
from structperf.workflows import methods, pairs
from structperf.workflows.compare import compare
from structperf.workflows.training import TrainingFile, read_task, with_columns


def compare_file(
    file: TrainingFile,
    measure: Measure,
    note: Report,
    chosen: Sequence[str] | None,
    options: Mapping[str, Any],
    **settings: Any,
) -> pd.DataFrame:
    """Return the table of :func:`compare`, whose parameters the ``settings`` are.

    The ``options`` tune the structural method or, without it, the first one.
    """
    names = list(dict.fromkeys(chosen or methods.methods_for(measure)))
    tuned = "structural" if "structural" in names else names[0]
    options = methods.checked_options(tuned, options)
    scale = not options.pop("no_scale", False)
    if not chosen and tuned != "structural":
        note(f"{measure.name} is scored only, so there is no structural method for it")

    task = read_task(file, measure, note)
    data, y, keywords = task.data, task.y, task.keywords
    X = pd.DataFrame(data.X) if data.schema else data.X
    with in_file(file.source.path):
        # For its remarks and its names: each fold fits its own.
        described = fit_preprocessing(data.X, scale, data.categorical)
        features = described.transform(data.X, note)
        options = with_columns(options, described)
    coder: Any = TablePreprocessor(scale)
    if "monotonic_cst" in options and data.schema:  # by name, as a fold may lack a category
        signs = zip(described.feature_names, options["monotonic_cst"], strict=True)
        options["monotonic_cst"] = {name: sign for name, sign in signs if sign}
        coder = coder.set_params(sparse_output=False).set_output(transform="pandas")
    elif "monotonic_cst" in options:
        X, coder = features, None
    if task.real_targets:
        note("the methods are compared on the upper half of each query against the lower")
        rows, y, keywords["qid"] = pairs.as_binary_lists(y, data.qid, max_cuts=1)
        X = getattr(X, "iloc", X)[rows]
    table = compare(
        X,
        y,
        measure,
        methods=chosen and [methods.REFERENCE, *names],
        options={tuned: options},
        preprocessor=dict.fromkeys([methods.REFERENCE, *names, methods.BOOSTING], coder)
        | ({"additive": None} if data.schema else {}),
        **settings,
        **keywords,
    )
    if left_out := table.attrs.get("left_out"):
        note(f"left out as slow on so many features: {', '.join(left_out)}; see --method")
    return table
