"""``structperf predict``: one line of score and label for each row, in input order."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from structperf.cli import arguments, output, results
from structperf.workflows.models import open_model
from structperf.workflows.options import refuse_unused
from structperf.workflows.predict import PredictOptions, predict


def run(args: Namespace) -> None:
    if Path(args.output or "").suffix.lower() not in (".json", ".txt", ""):
        refuse_unused({"json": args.json}, f"does not suit {args.output}, which must end in .json")
    model = open_model(args.model, to_score=True)
    wanted = arguments.given(args, "keep", "top", "probability", "reasons", "wording", "all_scores")
    request = PredictOptions(roles=arguments.roles_of(args), **wanted)
    with predict(model, arguments.source_of(args), request, output.note) as rows:
        results.write(rows, args.output, args.json)
