"""``structperf score``: a measure of scores that any system made, and whether two differ."""

from __future__ import annotations

from argparse import Namespace
from typing import Any

from structperf.cli import arguments, output, pictures
from structperf.io import trec
from structperf.io.errors import count
from structperf.losses.base import Measure
from structperf.metrics.runs import run_measure
from structperf.workflows.options import refuse_unused
from structperf.workflows.score import Scores, score_runs, score_table

_OF_TABLES = (
    *("target", "score", "doc", "pos_label", "threshold", "by", "plot", "write_run", "write_qrels"),
    *("format", "separator", "decimal", "prior"),
)


def run(args: Namespace) -> None:
    bootstrap = arguments.bootstrap_of(args)
    if args.qrels:
        given: dict[str, Any] = {key: vars(args)[key] is not None for key in ("header", "quoting")}
        given |= arguments.given(args, *_OF_TABLES) | arguments.roles_of(args)
        refuse_unused(given, "is for a table, not for --qrels and a run")
        measure, runs = run_measure(args.loss, **args.param), [args.data, *args.run]
        options = {"empty": args.empty, "encoding": args.encoding or "utf-8"}
        found = score_runs(runs, args.qrels, measure, bootstrap, output.note, **options)
    else:
        measure = arguments.measure_of(args)
        _check_options(args, measure)
        found = score_table(
            arguments.source_of(args),
            measure,
            bootstrap,
            output.note,
            names=args.score,
            roles=arguments.roles_of(args) | ({"sensitive_features": args.by} if args.by else {}),
            **arguments.given(args, "target", "pos_label", "prior", "threshold", "empty", "doc"),
        )
    # The judgments come first, as they have more that can be refused.
    if args.write_qrels:
        trec.write_qrels(args.write_qrels, found.run)
    if args.write_run:
        trec.write_run(args.write_run, found.run)
    if args.plot:
        pictures.save(pictures.systems(measure, found), args.plot)
    document = _document(measure, found, bootstrap.confidence, args.per_query)
    if args.json:
        output.print_json(document)
    else:
        _print(measure, document)


def _check_options(args: Namespace, measure: Measure) -> None:
    refuse_unused({"run": args.run}, "names another TREC run, and needs --qrels")
    if not (args.target and args.score):
        raise ValueError(
            "name the column of true labels with --target and that of the scores with --score; "
            "for a TREC run, name its judgments with --qrels"
        )
    if args.qid:
        refuse_unused({"plot": args.plot}, "draws one list of rows, and --qid makes many")
    else:
        given = arguments.given(args, "empty", "per_query", "doc")
        refuse_unused(given, "is for queries; name their column with --qid")
    written = args.write_run or args.write_qrels
    if bool(written) != bool(args.doc):
        raise ValueError("--write-run and --write-qrels go with the columns --qid and --doc")
    if written and (len(args.score) > 1 or measure.kind != "scores"):
        raise ValueError("a TREC run holds one order: give one --score and a measure of an order")


def _document(measure: Measure, found: Scores, confidence: float, per_query: bool) -> Any:
    sizes: dict[str, int] = {}
    if found.rows is not None:
        sizes["n_rows"] = found.rows.y.size
        if found.rows.y.dtype == bool:
            sizes["n_positive"] = found.rows.y.sum()
    if found.by_query is not None:
        sizes["n_queries"] = len(found.by_query)
    first, *others = found.names
    scores = [{"name": n, **i._asdict()} for n, i in zip(found.names, found.intervals, strict=True)]
    for at, entry in enumerate(scores):
        if per_query and found.by_query is not None:
            entry["per_query"] = found.by_query.iloc[:, at].to_dict()
        if found.by_group:
            entry["by_group"] = found.by_group[at].reset_index().to_dict("records")
    return {
        "loss": measure.name,
        "params": measure.params,
        "greater_is_better": measure.greater_is_better,
        **sizes,
        "confidence": confidence,
        "scores": scores,
        "paired_tests": [
            {"a": first, "b": other, **test._asdict()}
            for other, test in zip(others, found.tests, strict=True)
        ],
    }


def _print(measure: Measure, found: dict[str, Any]) -> None:
    facts = [count(found["n_rows"], "row")] if "n_rows" in found else []
    if "n_queries" in found:
        facts.append(f"mean over {count(found['n_queries'], 'query', 'queries')}")
    elif "n_positive" in found:
        facts.append(f"{found['n_positive']} positive")
    print(f"{measure.full_name}; {', '.join(facts)}; {output.direction(measure)}")
    scores, level = found["scores"], output.interval_title(found["confidence"])
    output.print_table(
        ["scores", "value", level], [[row["name"], *output.interval_cells(row)] for row in scores]
    )
    output.print_section(
        ["paired test", "difference", level, "p"],
        [
            [f"{t['a']} - {t['b']}", *output.interval_cells(t, "difference"), f"{t['p_value']:.2g}"]
            for t in found["paired_tests"]
        ],
    )
    output.print_groups("scores", [(s["name"], s.get("by_group", [])) for s in scores], level)
    output.print_section(
        ["query", *(row["name"] for row in scores)],
        [
            [query, *(f"{row['per_query'][query]:.4f}" for row in scores)]
            for query in scores[0].get("per_query", ())
        ],
    )
