"""``structperf compare``: the methods' cross-validated scores on one measure."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

import pandas as pd

from structperf import _methods
from structperf.cli import output, pairs, pictures
from structperf.cli.task import given_options, monotone_options, read_task
from structperf.comparison import compare
from structperf.data.preprocessing import fit_preprocessing
from structperf.data.transformer import TablePreprocessor
from structperf.io.errors import in_file
from structperf.losses.registry import get_measure


def run(args: Namespace) -> None:
    measure = get_measure(args.loss, **dict(args.param))
    methods = list(dict.fromkeys(args.method or _methods.methods_for(measure)))
    # The training flags tune the structural method or, without it, the first one.
    tuned = "structural" if "structural" in methods else methods[0]
    options = given_options(args, tuned)
    if args.plot:
        pictures.check_path(args.plot, args.data)
    if not args.method and tuned != "structural":
        output.note(f"{measure.name} is scored only, so there is no structural method for it")

    data, y, _, _, real_targets = read_task(args, measure)
    X, qid = pd.DataFrame(data.X) if data.schema else data.X, data.qid
    with in_file(args.data):
        # For its remarks and its names: each fold fits its own.
        described = fit_preprocessing(data.X, args.scale, data.categorical)
        features = described.transform(data.X, output.note)
        options |= monotone_options(args, described)
    coder: Any = TablePreprocessor(args.scale)
    if "monotonic_cst" in options and data.schema:  # by name, as a fold may lack a category
        signs = zip(described.feature_names, options["monotonic_cst"], strict=True)
        options["monotonic_cst"] = {name: sign for name, sign in signs if sign}
        coder = coder.set_params(sparse_output=False).set_output(transform="pandas")
    elif "monotonic_cst" in options:
        X, coder = features, None
    if real_targets:
        output.note("the methods are compared on the upper half of each query against the lower")
        rows, y, qid = pairs.as_binary_lists(y, qid, max_cuts=1)
        X = getattr(X, "iloc", X)[rows]
    table = compare(
        X,
        y,
        measure,
        qid=qid,
        methods=args.method and [_methods.REFERENCE, *methods],
        options={tuned: options},
        preprocessor=dict.fromkeys([_methods.REFERENCE, *methods, _methods.BOOSTING], coder)
        | ({"additive": None} if data.schema else {}),
        cv=args.folds,
        confidence=args.confidence,
        n_resamples=args.resamples,
        random_state=args.seed,
        verbose=output.shows_progress(),
        **data.keywords,
    )
    if left_out := table.attrs.get("left_out"):
        output.note(f"left out as slow on so many features: {', '.join(left_out)}; see --method")
    if args.plot:
        pictures.save(pictures.comparison(table), args.plot)

    if args.json:
        output.print_json(
            {
                "loss": measure.name,
                "params": measure.params,
                "greater_is_better": measure.greater_is_better,
                "folds": args.folds,
                "confidence": args.confidence,
                "methods": table.to_dict("records"),
            }
        )
        return
    better = "higher" if measure.greater_is_better else "lower"
    print(f"{output.describe(measure)} in {args.folds}-fold cross-validation; {better} is better")
    interval = f"{100 * args.confidence:g}% interval"
    output.print_table(
        ["method", "score", interval, "seconds a fit", "from the best", interval],
        [
            [
                row.method,
                *output.interval_cells(row.score, row.low, row.high),
                f"{row.fit_time:.3f}",
                *output.interval_cells(row.difference, row.difference_low, row.difference_high),
            ]
            for row in table.itertuples()
        ],
    )
