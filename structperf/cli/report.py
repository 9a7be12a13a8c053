"""``structperf report``: a page of HTML on a model, for a reviewer."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from structperf.cli import arguments, output
from structperf.cli.evaluate import judged_rows
from structperf.io.errors import in_file
from structperf.model.columns import Columns, concatenate
from structperf.model.expressions import Batch
from structperf.workflows.models import open_model
from structperf.workflows.report import TITLE, report_on


def run(args: Namespace) -> None:
    model, chunks = open_model(args.model), list[Columns]()
    measure, rows = judged_rows(model, args, chunks)
    title = args.title or f"{TITLE}: {Path(args.model).name}"
    options = arguments.limits_of(args), arguments.bootstrap_of(args), title, Path(args.data).name
    with in_file(args.data):
        page = report_on(model, rows, Batch(concatenate(chunks)), measure, *options)
    page.save(args.output)
    if args.json:
        return output.print_json(
            {"output": args.output, "findings": list(map(asdict, page.findings))}
        )
    for finding in page.findings:
        print(output.printable("Check: " * (finding.status == "concern") + finding.text))
    output.note(f"wrote {args.output}")
