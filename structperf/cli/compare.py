"""``structperf compare``: the methods' cross-validated scores on one measure."""

from __future__ import annotations

from argparse import Namespace

from structperf.cli import arguments, output, pictures
from structperf.cli.fit import options_of, training_file
from structperf.workflows.compare_file import compare_file


def run(args: Namespace) -> None:
    measure, bootstrap = arguments.measure_of(args), arguments.bootstrap_of(args)
    table = compare_file(
        training_file(args),
        measure,
        output.note,
        args.method,
        options_of(args),
        cv=args.folds,
        conditions=args.conditions,
        verbose=output.shows_progress(),
        **bootstrap._asdict(),
    )
    if args.plot:
        pictures.save(pictures.comparison(table), args.plot)
    rows = table.to_dict("records")
    if args.json:
        return output.print_json(
            {
                "loss": measure.name,
                "params": measure.params,
                "greater_is_better": measure.greater_is_better,
                "folds": args.folds,
                "confidence": bootstrap.confidence,
                "methods": rows,
            }
        )
    folds = f"{args.folds}-fold {'forward ' if args.time else 'cross-'}validation"
    print(f"{measure.full_name} in {folds}; {output.direction(measure)}")
    sized, level = "conditions" in table, output.interval_title(bootstrap.confidence)
    output.print_table(
        [
            "method",
            *["conditions"] * sized,
            "score",
            level,
            "seconds a fit",
            "from the best",
            level,
        ],
        [
            [
                row["method"],
                *([f"{row['conditions']:.1f}".replace("nan", "")] if sized else []),
                *output.interval_cells(row, "score"),
                f"{row['fit_time']:.3f}",
                *output.interval_cells(row, "difference", "difference_"),
            ]
            for row in rows
        ],
    )
