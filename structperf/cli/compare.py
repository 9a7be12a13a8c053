"""``structperf compare``: the methods' cross-validated scores on one measure."""

from __future__ import annotations

from argparse import Namespace

import pandas as pd

from structperf import _methods
from structperf.cli import common, output, pairs, pictures
from structperf.comparison import compare
from structperf.io.errors import in_file
from structperf.io.tables.preprocessing import fit_preprocessing
from structperf.io.tables.transformer import TablePreprocessor
from structperf.losses.registry import get_measure


def run(args: Namespace) -> None:
    measure = get_measure(args.loss, **dict(args.param))
    methods = list(dict.fromkeys(args.method or _methods.methods_for(measure)))
    # The training flags tune the structural method or, without it, the first one.
    tuned = "structural" if "structural" in methods else methods[0]
    options = {tuned: common.given_options(args, tuned)}
    if args.plot:
        pictures.check_path(args.plot, args.data)
    if not args.method and tuned != "structural":
        output.note(f"{measure.name} is scored only, so there is no structural method for it")

    data, y, _, _, real_targets = common.read_task(args, measure)
    X, qid = pd.DataFrame(data.X) if data.schema else data.X, data.qid
    if real_targets:
        output.note("the methods are compared on the upper half of each query against the lower")
        rows, y, qid = pairs.as_binary_lists(y, qid, max_cuts=1)
        X = X.iloc[rows] if data.schema else X[rows]
    if data.weight is not None:
        output.note("the cost: fields weigh the rows in fit, but not in this comparison")
    with in_file(args.data):
        # Only for its remarks: each fold fits its own.
        fit_preprocessing(data.X, args.scale, data.categorical).transform(data.X, output.note)
    table = compare(
        X,
        y,
        measure,
        qid=qid,
        methods=[_methods.REFERENCE, *methods],
        options=options,
        preprocessor=TablePreprocessor(args.scale),
        cv=args.folds,
        confidence=args.confidence,
        n_resamples=args.resamples,
        random_state=args.seed,
        verbose=output.shows_progress(),
    )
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
    output.print_table(
        ["method", "score", f"{100 * args.confidence:g}% interval", "seconds a fit"],
        [
            [
                row.method,
                *output.interval_cells(row.score, row.low, row.high),
                f"{row.fit_time:.3f}",
            ]
            for row in table.itertuples()
        ],
    )
