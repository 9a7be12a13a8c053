"""``structperf revise``: a model's terms out to a spreadsheet, and a new model from the edits."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict

from structperf.cli import arguments, output
from structperf.data.source import Source
from structperf.io.atomic import write_atomically
from structperf.io.errors import FileError, count, in_file
from structperf.io.printing import inert_csv
from structperf.model.columns import Columns, concatenate
from structperf.model.model import Model
from structperf.store import save
from structperf.store.file_model import FileModel
from structperf.workflows.evaluate import measure_of, read_labelled
from structperf.workflows.labelled import Labelled
from structperf.workflows.models import open_model, refuse_unread
from structperf.workflows.options import refuse_unused
from structperf.workflows.revise import revised
from structperf.workflows.revise.edits import Edits
from structperf.workflows.revise.tables import read_table, table_of


def run(args: Namespace) -> None:
    model = open_model(args.model)
    refuse_unread(model, arguments.roles_of(args))
    if args.terms is None:
        refuse_unused(arguments.given(args, "terms_encoding"), "is for --terms")
    if args.write_terms is not None:
        return _write_terms(args, model)
    with in_file(args.terms or args.model):
        edits = Edits.of(model, args.terms and _read_terms(args, model), args.drop)
    if args.terms is not None and not edits.changes:
        output.note(f"warning: {args.terms} changes no term")
    columns, rows = _read(args, edits.reader)
    with in_file(args.data):
        model = revised(edits, columns, rows, args.prior, args.reason or "", output.note)
    save(model if model.layout is None else FileModel(model, None), args.output)

    revision = model.provenance.revisions[-1]
    held_out = list(map(asdict, model.provenance.held_out))
    if args.json:
        return output.print_json(asdict(revision) | {"limits": held_out})
    print(output.printable(revision))
    output.print_held_out(held_out)
    output.note(f"saved {args.output}")


def _write_terms(args: Namespace, model: Model) -> None:
    changes = arguments.given(args, "terms", "drop", "prior", "reason")
    changes["groups"] = arguments.roles_of(args).get("groups")
    refuse_unused(changes, "is for a new model, so it needs -o in place of --write-terms")
    columns, rows = _read(args, model)
    with in_file(args.model):
        table = table_of(model, columns, rows)
    # The byte-order mark makes Excel read the file as UTF-8, and save it so.
    write_atomically(args.write_terms, inert_csv(table).encode("utf-8-sig"))
    n_terms = table["term"].nunique()
    if args.json:
        return output.print_json({"n_terms": n_terms, "n_lines": len(table)})
    print(f"Wrote {count(n_terms, 'term')} in {count(len(table), 'line')}.")
    print(output.printable(f"Edit them, then run again with --terms {args.write_terms} -o FILE."))


def _read_terms(args: Namespace, model: Model) -> object:
    try:
        source = Source(args.terms, "csv", encoding=args.terms_encoding or "utf-8")
        return read_table(source, model, output.note)
    except FileError as error:
        raise FileError(str(error).replace("--encoding", "--terms-encoding")) from None


def _read(args: Namespace, model: Model) -> tuple[Columns, Labelled]:
    source, roles, parts = arguments.source_of(args), arguments.roles_of(args), list[Columns]()
    rows = read_labelled(model, source, measure_of(model), output.note, args.target, roles, parts)
    return concatenate(parts), rows
