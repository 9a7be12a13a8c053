"""``structperf threshold``: where to cut a column of scores that any system made."""

from __future__ import annotations

from argparse import Namespace

from structperf.cli import arguments, output, pictures
from structperf.io.errors import count
from structperf.workflows.options import refuse_unused
from structperf.workflows.threshold import threshold


def run(args: Namespace) -> None:
    arguments.check_parity(args)
    if not args.parity:
        refuse_unused(arguments.given(args, "sensitive_features"), "is for --parity")
    if not (limits := arguments.limits_of(args)):
        refuse_unused(arguments.given(args, "groups", "time"), "is for the margin of a limit")
    if args.loss is None:
        refuse_unused({"param": args.param}, "is for the measure that --loss names")
    if args.per_group:
        refuse_unused({"plot": args.plot}, "draws one threshold, and --per-group gives many")
    chosen = "target", "score", "pos_label", "prior", "confidence", "per_group", "random_state"
    found = threshold(
        arguments.source_of(args),
        args.loss and arguments.measure_of(args),
        output.note,
        roles=arguments.roles_of(args),
        constraints=limits,
        **arguments.given(args, *chosen),
    )
    if args.plot:
        pictures.save(pictures.threshold(found), args.plot)
    flagged, cuts = found.rows.decided, found.thresholds
    assert flagged is not None
    pairs = zip(output.checks_json(found.checks), found.held_out, strict=True)
    records = [vars(estimate) | check for check, estimate in pairs]
    if args.json:
        return output.print_json(
            {
                **({"thresholds": cuts} if args.per_group else {"threshold": cuts[None]}),
                "n_rows": flagged.size,
                "n_flagged": flagged.sum(),
                "confidence": args.confidence,
                "measures": [
                    {"name": m.name, "params": m.params, "value": v} for m, v in found.values
                ],
                "limits": records,
            }
        )
    for group, cut in cuts.items():
        where = "" if group is None else f"in the group {group}, "
        print(output.printable(f"{where}flag the rows where {args.score} > {cut!r}"))
    print(f"that is {flagged.sum()} of {count(flagged.size, 'row')} ({flagged.mean():.1%})")
    values = [[measure.full_name, f"{value:.4f}"] for measure, value in found.values]
    output.print_section(["measure", "value"], values)
    output.print_held_out(records)
