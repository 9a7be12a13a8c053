"""``structperf export``: a model as a SQL query or an ONNX file."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from structperf.adapters import as_model
from structperf.cli import arguments, output
from structperf.export import to_onnx, to_sql
from structperf.io.atomic import write_atomically
from structperf.io.errors import in_file
from structperf.store.store import load
from structperf.workflows.options import refuse_unused


def run(args: Namespace) -> None:
    is_onnx = _is_onnx(args)
    model = as_model(load(args.model))
    options = {"probability": args.probability, **arguments.roles_of(args)}
    try:
        with in_file(args.model):
            content, facts = (_onnx if is_onnx else _sql)(model, args, options)
    except ImportError as error:
        raise ValueError(str(error)) from error
    if args.output is not None:
        write_atomically(args.output, content)
    if args.json:
        output.print_json({"output": args.output, **facts})
    elif args.output is None:
        sys.stdout.write(content.decode())
    else:
        output.note(f"wrote {args.output}")


def _is_onnx(args: Namespace) -> bool:
    """Return whether ONNX is asked for, once the options are seen to suit the format."""
    suffix = Path(args.output or "").suffix.lower()[1:]
    if args.format and suffix in ("sql", "onnx") and suffix != args.format:
        raise ValueError(f"--format {args.format} does not suit the name {args.output}")
    if (args.format or suffix) != "onnx":
        return False
    if args.output is None:
        raise ValueError("ONNX is not text, so name a file with -o")
    given = arguments.given(args, "dialect", "table", "schema", "keep", "reasons", "wording")
    refuse_unused(given, "is for SQL, not for ONNX")
    return True


def _sql(model: Any, args: Namespace, options: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    table = [name for name in (args.schema, args.table or "rows") if name]
    dialect = args.dialect or "duckdb"
    if args.reasons is None:
        refuse_unused({"wording": args.wording}, "is for --reasons")
    query = to_sql(
        model, table, dialect, keep=args.keep, reasons=args.reasons, wording=args.wording, **options
    )
    return f"{query}\n".encode(), {"format": "sql", "dialect": dialect, "query": query}


def _onnx(model: Any, args: Namespace, options: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    found = to_onnx(model, **options)
    inputs, outputs = ([x.name for x in side] for side in (found.graph.input, found.graph.output))
    return found.SerializeToString(), {"format": "onnx", "inputs": inputs, "outputs": outputs}
