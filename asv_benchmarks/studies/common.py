"""The real data sets, and the docs' tables that the studies rewrite."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType

from tabulate import tabulate

from asv_benchmarks.studies import public

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"


@cache
def datasets() -> ModuleType:
    """Return the loader in the folder STRUCTPERF_DATA, or else the one of public sources.

    Either has ``names()``, ``load(name)`` and ``letor_fold(k)``.
    """
    if not (folder := os.environ.get("STRUCTPERF_DATA")):
        return public
    path = Path(folder) / "load.py"
    spec = importlib.util.spec_from_file_location("real_data", path)
    if not path.exists() or spec is None or spec.loader is None:
        raise SystemExit(f"STRUCTPERF_DATA is {folder}, which has no load.py; unset it to fetch")
    module = sys.modules["real_data"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def available(names: Iterable[str]) -> list[str]:
    """Return those of the sets that can be loaded, and say which are left out."""
    names, known = list(names), datasets().names()
    if absent := sorted(set(names) - set(known)):
        print(f"left out, as there is no copy: {', '.join(absent)}", file=sys.stderr)
    return [name for name in names if name in known]


def publish(study: str, name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, and put it between ``<!-- table: STUDY.NAME -->`` and ``<!-- end -->``."""
    table = tabulate(list(rows), header, tablefmt="github", disable_numparse=True)
    print(f"\n{name}\n{table}", flush=True)
    block = re.compile(rf"(<!-- table: {study}\.{name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for path in (DOCS / "quality.md", DOCS / "speed.md"):
        text, found = block.subn(lambda m: f"{m[1]}{table}\n{m[2]}", path.read_text("utf-8"))
        if found:
            path.write_text(text, encoding="utf-8")
            return
    raise SystemExit(f"the manual has no place for the table {study}.{name}")
