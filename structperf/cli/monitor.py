"""``structperf monitor``: whether new rows are still like the training rows."""

from __future__ import annotations

import math
from argparse import Namespace

from structperf.cli import arguments, output
from structperf.data.model_rows import written_labels
from structperf.io.errors import count
from structperf.model.model import Model
from structperf.workflows.models import open_model
from structperf.workflows.monitor import Monitored, monitor_file

ALARM = 3  # the exit status


def run(args: Namespace) -> int:
    model, source = open_model(args.model), arguments.source_of(args)
    found = monitor_file(model, source, output.note, args.target, arguments.roles_of(args))
    if args.json:
        columns = found.drift.table.reset_index().to_dict("records")
        verdict = {"alarm": bool(found.alarms), "alarms": found.alarms}
        output.print_json(verdict | found.summary() | {"columns": columns})
    else:
        _print(model, found)
    return ALARM if found.alarms else 0


def _print(model: Model, found: Monitored) -> None:
    drift, judged, alarms = found.drift, found.performance, found.alarms
    print(f"{count(drift.n_rows, 'row')}: {count(len(alarms), 'alarm') if alarms else 'no alarm'}")
    for name, cause in alarms.items():
        print(output.printable(f"  {name}: {cause}"))
    output.print_section(
        ["column", "PSI", "score shift", "alarm"],
        [
            [name, _figure(psi, ".3f"), _figure(round(shift, 3) + 0.0, "+.3f"), "ALARM" * alarm]
            for name, psi, alarm, _, shift in drift.table.itertuples()
        ],
    )
    shares = {"flagged": drift.flagged, "in training": drift.expected_flagged}
    if judged is not None and judged.calibration is not None:
        shares |= dict(zip(["mean probability", "observed"], judged.calibration, strict=True))
    known = {title: values for title, values in shares.items() if values is not None}
    labels = written_labels(model)[model.task == "binary" :]
    rows = zip(labels, *known.values(), strict=False) if known else ()
    output.print_section(["label", *known], [[n, *(f"{x:.2%}" for x in row)] for n, *row in rows])
    if judged is not None:
        print(f"\n{judged.measure.full_name}: {judged.value:.4f}")
        output.print_checks(judged.checks)


def _figure(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)
