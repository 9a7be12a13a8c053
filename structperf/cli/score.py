"""``structperf score``: a measure of scores that any system made, and whether two differ."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from structperf import metrics
from structperf._typing import Array
from structperf.cli import common, output, pictures
from structperf.cli.judged import JudgedRows, shown
from structperf.io import trec
from structperf.io.errors import count, in_file, listing, quote
from structperf.losses.base import Measure
from structperf.losses.registry import get_measure
from structperf.losses.tasks import for_task
from structperf.metrics.intervals import difference_test, intervals_of, resample_outputs
from structperf.metrics.resampling import Resamples, resample_means
from structperf.metrics.runs import run_measure

_OF_TABLES = (
    *("target", "score", "qid", "doc", "pos_label", "threshold", "weight", "amount", "cost"),
    *("by", "plot", "write_run", "write_qrels"),
)


@dataclass
class _Result:
    measure: Measure
    names: list[str]
    found: Resamples
    sizes: dict[str, int]
    by_query: pd.DataFrame | None = None
    by_group: list[pd.DataFrame] = field(default_factory=list)


def run(args: Namespace) -> None:
    result = _of_runs(args) if args.qrels else _of_table(args)
    (_print_json if args.json else _print_tables)(args, result)


def _of_runs(args: Namespace) -> _Result:
    if given := [name for name in _OF_TABLES if getattr(args, name) not in (None, [])]:
        raise ValueError(
            f"--{given[0].replace('_', '-')} is for a table, not for --qrels and a run"
        )
    measure = run_measure(args.loss, **dict(args.param))
    empty: Any = args.empty or "zero"
    qrels, paths, columns = trec.read_qrels(args.qrels, args.encoding), [args.data, *args.run], []
    for path in paths:
        ranking = trec.read_run(path, args.encoding)
        with in_file(path):
            columns.append(metrics.score_run(measure, qrels, ranking, empty=empty))
        listed = pd.Index(ranking["query_id"].unique())
        if n := columns[-1].index.difference(listed).size:
            output.note(f"{path}: judged queries that the run lacks, which score 0: {n}")
        if n := listed.difference(qrels["query_id"].unique()).size:
            output.note(f"{path}: queries with no judgments, which are left out: {n}")
    return _of_queries(args, measure, paths, columns, {})


def _of_queries(
    args: Namespace, measure: Measure, names: list[str], columns: list[Any], sizes: dict[str, int]
) -> _Result:
    table = pd.concat(columns, axis=1)
    found = resample_means(table.to_numpy(), args.resamples, np.random.default_rng(args.seed))
    return _Result(measure, names, found, sizes | {"n_queries": len(table)}, table)


def _of_table(args: Namespace) -> _Result:
    measure = get_measure(args.loss, **dict(args.param))
    _check_options(args, measure)
    as_labels = measure.kind == "labels" and args.threshold is None
    texts = [args.qid, args.doc, args.by, *args.score * as_labels]
    with in_file(args.data):
        rows = JudgedRows(args, [] if as_labels else args.score, texts)
        y, outputs = _truth_and_outputs(args, measure, rows)
        keywords: dict[str, Any] = rows.keywords()
        sizes = {"n_rows": y.size}
        if y.dtype == bool:
            sizes["n_positive"] = int(y.sum())
        if args.qid:
            keywords |= {"qid": rows.texts(args.qid), "empty": args.empty or "skip"}
            columns = [metrics.score_by_query(measure, y, each, **keywords) for each in outputs]
            result = _of_queries(args, measure, args.score, columns, sizes)
            if not args.empty and (n := pd.unique(keywords["qid"]).size - columns[0].size):
                output.note(f"queries with no relevant row, left out: {n}; --empty changes that")
        else:
            settings = args.resamples, False, args.seed
            found = resample_outputs(measure, y, [*outputs], keywords, "skip", *settings)
            result = _Result(measure, args.score, found, sizes)
        if args.by:
            keywords |= {"confidence": args.confidence, "n_resamples": args.resamples}
            keywords |= {"by": rows.categories(args.by)[0], "random_state": args.seed}
            result.by_group = [metrics.score_by_group(measure, y, s, **keywords) for s in outputs]
        if args.doc:
            _write_trec(args, rows, y, outputs[0])
        if args.plot:
            _draw(args, measure, y, outputs, keywords)
    return result


def _check_options(args: Namespace, measure: Measure) -> None:
    if args.run:
        raise ValueError("--run names another TREC run, and needs --qrels; a column is a --score")
    if not (args.target and args.score):
        raise ValueError(
            "name the column of true labels with --target and that of the scores with --score; "
            "for a TREC run, name its judgments with --qrels"
        )
    common.check_money(args, measure)
    if args.threshold is not None and measure.kind != "labels":
        raise ValueError(f"{measure.name} reads the scores themselves, so it takes no --threshold")
    if not args.qid and (args.empty or args.per_query):
        raise ValueError("--empty and --per-query are for queries: name their column with --qid")
    if args.plot:
        if args.qid:
            raise ValueError("--plot draws one list of rows, so it cannot be used with --qid")
        pictures.check_path(args.plot, args.data)
    written = [path for path in (args.write_run, args.write_qrels) if path]
    if (written or args.doc) and not (written and args.doc and args.qid):
        raise ValueError("--write-run and --write-qrels go with the columns --qid and --doc")
    if written and (len(args.score) > 1 or measure.kind != "scores"):
        raise ValueError("a TREC run holds one order: give one --score and a measure of an order")
    if len(set(written)) < len(written):
        raise ValueError("--write-run and --write-qrels need two different files")
    for path in written:
        common.check_output(path, args.data)


def _truth_and_outputs(
    args: Namespace, measure: Measure, rows: JudgedRows
) -> tuple[Array, list[Array]]:
    target = rows.target
    may_be_grades = args.pos_label is None and measure.kind == "scores"
    if may_be_grades and (args.qid or measure.graded) and _are_grades(rows):
        return target.grades(), [rows.numbers(name) for name in args.score]
    if for_task(measure, "classes" if target.n_labels > 2 else "binary")[1] == "classes":
        if args.threshold is not None or args.pos_label is not None:
            raise ValueError("--threshold and --pos-label are for a measure of two classes")
        y, *outputs = rows.categories(args.target, *args.score)
        if getattr(measure, "ordered", False) and isinstance(y[0], str):
            order = listing(sorted(set(y)))
            output.note(
                f"warning: the classes are taken in the order {order}; numbers would set it"
            )
        return y, outputs
    labels, y = rows.two_classes()
    if measure.kind == "labels" and args.threshold is None:
        predicted = [rows.labels_in(name) for name in args.score]
        for name, column in zip(args.score, predicted, strict=True):
            if column.n_labels > 2 and "classes" in measure.tasks:
                y, *outputs = rows.categories(args.target, *args.score)
                return y, outputs
            if column.n_labels > 2:
                raise ValueError(
                    f"{measure.name} needs predicted labels, but the column {quote(name)} has "
                    f"{column.n_labels} values; pass --threshold, which structperf threshold finds"
                )
        return y, [column.positives(labels) for column in predicted]
    outputs = [rows.numbers(name) for name in args.score]
    if measure.kind == "probabilities":
        for name, p in zip(args.score, outputs, strict=True):
            rows.refuse(name, (p < 0) | (p > 1), f"{measure.name} needs a probability, from 0 to 1")
    return y, outputs if args.threshold is None else [s > args.threshold for s in outputs]


def _are_grades(rows: JudgedRows) -> bool:
    return rows.target.n_labels != 2 or rows.target.are_two_grades()


def _write_trec(args: Namespace, rows: JudgedRows, y: Array, scores: Array) -> None:
    ids = {"query_id": rows.texts(args.qid), "doc_id": rows.texts(args.doc)}
    table = pd.DataFrame(ids | {"relevance": y, "score": scores})
    # The judgments come first, as they have more that can be refused.
    if args.write_qrels:
        trec.write_qrels(args.write_qrels, table)
    if args.write_run:
        trec.write_run(args.write_run, table)


def _draw(
    args: Namespace, measure: Measure, y: Array, outputs: list[Array], keywords: dict[str, Any]
) -> None:
    from matplotlib.figure import Figure

    from structperf import plot
    from structperf.plot.base import plain

    n_panels = len(outputs) if measure.kind == "labels" else 3
    figure = Figure(figsize=(5.2 * n_panels, 4.8), layout="constrained")
    axes = figure.subplots(1, n_panels, squeeze=False)[0]
    for at, (name, values) in enumerate(zip(args.score, outputs, strict=True)):
        options = {"sample_weight": keywords.get("sample_weight")}
        if measure.kind == "labels":
            plot.ConfusionMatrixDisplay.from_predictions(y, values, ax=axes[at], **options)
            axes[at].set_title(plain(name))
            continue
        options |= {"name": name, "measure": measure}
        plot.RocDisplay.from_predictions(y > 0, values, ax=axes[0], **options)
        plot.PrecisionRecallDisplay.from_predictions(y > 0, values, ax=axes[1], **options)
        gains: dict[str, Any] = options | {"amount": keywords.get("amount")}
        plot.GainsDisplay.from_predictions(y > 0, values, ax=axes[2], **gains)
    pictures.save(figure, args.plot)


def _summaries(
    result: _Result, confidence: float
) -> tuple[list[metrics.Interval], list[metrics.PairedTest]]:
    """Return each interval, and the test of the first against each other; one query has none."""
    found, others = result.found, range(1, len(result.names))
    if found.n_units < 2:
        first, unknown = found.values[0], (np.nan, np.nan)
        return (
            [metrics.Interval(value, *unknown) for value in found.values],
            [metrics.PairedTest(first - found.values[b], *unknown, np.nan) for b in others],
        )
    tests = [difference_test(found, 0, other, confidence) for other in others]
    return intervals_of(found, confidence), tests


def _print_json(args: Namespace, result: _Result) -> None:
    measure, names = result.measure, result.names
    intervals, tests = _summaries(result, args.confidence)
    scores = [{"name": name, **each._asdict()} for name, each in zip(names, intervals, strict=True)]
    for at, entry in enumerate(scores):
        if args.per_query and result.by_query is not None:
            entry["per_query"] = result.by_query.iloc[:, at].to_dict()
        if result.by_group:
            entry["by_group"] = result.by_group[at].reset_index().to_dict("records")
    output.print_json(
        {
            "loss": measure.name,
            "params": measure.params,
            "greater_is_better": measure.greater_is_better,
            **result.sizes,
            "confidence": args.confidence,
            "scores": scores,
            "paired_tests": [
                {"a": names[0], "b": other, **test._asdict()}
                for other, test in zip(names[1:], tests, strict=True)
            ],
        }
    )


def _print_tables(args: Namespace, result: _Result) -> None:
    names, sizes = list(map(shown, result.names)), result.sizes
    intervals, tests = _summaries(result, args.confidence)
    facts = [count(sizes["n_rows"], "row")] if "n_rows" in sizes else []
    if "n_queries" in sizes:
        facts.append(
            f"mean over {sizes['n_queries']} quer{'y' if sizes['n_queries'] == 1 else 'ies'}"
        )
    elif "n_positive" in sizes:
        facts.append(f"{sizes['n_positive']} positive")
    better = "higher" if result.measure.greater_is_better else "lower"
    print(f"{output.describe(result.measure)}; {', '.join(facts)}; {better} is better")
    level = f"{100 * args.confidence:g}% interval"
    output.print_table(
        ["scores", "value", level],
        [
            [name, *output.interval_cells(*each)]
            for name, each in zip(names, intervals, strict=True)
        ],
    )
    if tests:
        print()
        output.print_table(
            ["paired test", "difference", level, "p"],
            [
                [f"{names[0]} - {other}", *output.interval_cells(*test[:3]), f"{test.p_value:.2g}"]
                for other, test in zip(names[1:], tests, strict=True)
            ],
        )
    if result.by_group:
        print()
        output.print_table(
            ["scores", "group", "rows", "value", level, ""],
            [
                [name, shown(group), str(n_rows), *output.interval_cells(*interval), remark]
                for name, table in zip(names, result.by_group, strict=True)
                for group, n_rows, *interval, remark in table.itertuples()
            ],
        )
    if args.per_query and result.by_query is not None:
        print()
        output.print_table(
            ["query", *names],
            [
                [shown(query), *(f"{value:.4f}" for value in values)]
                for query, *values in result.by_query.itertuples()
            ],
        )
