"""Write operations of SQL, from :mod:`~structperf.export.cases`, as one query.

A value that is used more than once is computed in an earlier step of the query, and passed on by
name. So the query is as long as the model, and no expression in it is deeply nested. So is a value
marked as a "step", such as a converted cell, which leaves the model itself readable.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from structperf.export.dialects import Dialect
from structperf.io.errors import quote
from structperf.model.expressions import Op

# SQLite refuses a chain of 1,000 additions and a call with 128 arguments, so these go in runs.
_MAX_RUN = 50
_LINE_WIDTH = 100
# Stands for a line break of the layout until the end, as a quoted name may hold a real one.
_BREAK = "\0"
# A condition is no value in SQL Server, so it is never passed on by name.
_CONDITIONS = {"gt", "ge", "le", "eq", "in", "missing", "always", "never"}
_CONDITIONS |= {"is_text", "is_unusual", "is_float"}
_INFIX = {
    "add",
    "sub",
    "mul",
    "div",
    "neg",
    "sum",
    "concat",
    "text",
    "seconds",
    "rounded",
    *_CONDITIONS,
}


def write_query(outputs: Sequence[tuple[str, Any]], table: Sequence[str], dialect: Dialect) -> str:
    """Return the SELECT of some named values."""
    if not 0 < len(table) <= 3:
        raise ValueError("table must be a name, or a path of up to three: catalog, schema, table")
    _check_distinct([name for name, _ in outputs])
    query = _Writer(dialect, table).query(outputs).replace(_BREAK, "\n")
    _check_limit(len(query.encode()), dialect.max_bytes, "bytes")
    return query


class _Operand(str):
    """SQL that a template brackets, with the format "b", if it has an operator outside."""

    is_infix = False

    def __format__(self, spec: str) -> str:
        return f"({self!s})" if spec and (self.is_infix or self[0] == "-") else str(self)


class _Writer:
    def __init__(self, dialect: Dialect, table: Sequence[str]) -> None:
        self._dialect, self._table = dialect, table
        self._uses: Counter[Op] = Counter()
        self._steps: dict[Op, int] = {}  # the first step that can compute each value
        self._names: dict[Op, str] = {}  # of those that are shared
        self._read: dict[str, str] = {}  # what the step being written takes from the one before

    def query(self, outputs: Sequence[tuple[str, Any]]) -> str:
        roots = [value for _, value in outputs if isinstance(value, Op)]
        for root in roots:
            self._count(root)
        cells = [value.args[0] for value in self._uses if value.name == "cell"]
        _check_distinct(cells)
        taken = {name.rpartition("_")[2] for name in (*cells, *self._table)}
        numbers = (number for number in map(str, count(1)) if number not in taken)
        for value, uses in self._uses.items():
            if value.name == "step" or (uses > 1 and value.name not in {"cell", *_CONDITIONS}):
                self._names[value] = f"{_stem(value)}_{next(numbers)}"
        last = max([1, *(self._step(root) + (root in self._names) for root in roots)])

        # From the last step back, as each must pass on what the later ones read.
        selects = [[self._aliased(self._sql(value), name) for name, value in outputs]]
        for step in range(last - 1, 0, -1):
            own = {name: value for value, name in self._names.items() if self._step(value) == step}
            wanted, self._read = self._read, {}
            items = (self._inline(own[n]) if n in own else self._column(n) for n in wanted)
            selects.insert(0, list(map(self._aliased, items, wanted)))
        _check_limit(len(selects), self._dialect.max_steps, "steps")
        _check_limit(max(map(len, selects)), self._dialect.max_columns, "columns")
        return self._chained(selects, numbers)

    def _operands(self, value: Op) -> Iterator[Op]:
        """Yield each operand as often as it is written."""
        template = self._dialect.templates.get(value.name) if value.name != "max" else None
        for at, arg in enumerate(value.args):
            if isinstance(arg, Op):
                yield from [arg] * (len(re.findall(rf"{{{at}[:}}]", template)) if template else 1)

    def _count(self, value: Op) -> None:
        self._uses[value] += 1
        if self._uses[value] == 1 or value.name in _CONDITIONS:
            for operand in self._operands(value):
                self._count(operand)

    def _step(self, value: Op) -> int:
        if value not in self._steps:
            after = (self._step(one) + (one in self._names) for one in self._operands(value))
            self._steps[value] = max(after, default=1)
        return self._steps[value]

    def _chained(self, selects: list[list[str]], numbers: Iterator[str]) -> str:
        """Return each step over the one before it."""
        source = ".".join(map(self._dialect.name, self._table))
        steps = []
        for items in selects[:-1]:
            query = _select(items, source, self._dialect.fence)
            source = f"step_{next(numbers)}"
            steps.append((source, query))
        if not steps:
            return _select(selects[-1], source)
        if not self._dialect.nests_with:
            return _with(steps) + _select(selects[-1], source)
        # A query that starts with SELECT can be pasted wherever one can stand.
        return _select(selects[-1], _block("(", [_with(steps[:-1]) + steps[-1][1]], ")"))

    def _aliased(self, sql: str, name: str) -> str:
        quoted = self._dialect.name(name)
        return sql if sql == f"t.{quoted}" else f"{sql} AS {quoted}"

    def _column(self, name: str) -> str:
        if name not in self._read:
            # Without the table's name, SQLite would take a column that is not there for text.
            self._read[name] = f"t.{self._dialect.name(name)}"
        return self._read[name]

    def _sql(self, value: Any) -> str:
        if isinstance(value, Op):
            return self._column(self._names[value]) if value in self._names else self._inline(value)
        if isinstance(value, str):
            return self._dialect.text(value)
        if isinstance(value, bool):
            return self._dialect.templates["true" if value else "false"]
        if isinstance(value, tuple):
            return _filled(map(self._sql, value), ",")
        if isinstance(value, float):
            return self._dialect.double(value)
        return "NULL" if value is None else str(int(value))

    def _operand(self, value: Any) -> _Operand:
        operand = _Operand(self._sql(value))
        operand.is_infix = (
            isinstance(value, Op) and value.name in _INFIX and value not in self._names
        )
        return operand

    def _inline(self, value: Op) -> str:
        name, templates = value.name, self._dialect.templates
        if name == "cell":
            return self._column(value.args[0])
        if name in templates and name != "max":
            # An operand that the template leaves out is not read from the step before.
            used = [f"{{{at}" in templates[name] for at in range(len(value.args))]
            operands = (
                self._operand(a) if u else "" for a, u in zip(value.args, used, strict=True)
            )
            return templates[name].format(*operands)
        args = list(map(self._operand, value.args))
        match name:
            case "sum":
                is_product = [isinstance(a, Op) and a.name == "mul" for a in value.args]
                terms = [str(a) if p else f"{a:b}" for a, p in zip(args, is_product, strict=True)]
                return _in_runs(terms, f"{_BREAK}+ ".join, "({})")
            case "max":
                return _in_runs(args, lambda run: templates[name].format(_filled(run, ",")), "{}")
            case "in" if len(value.args[1]) == 1:
                return f"{args[0]} = {args[1]}"
            case "in":
                return f"{args[0]} IN ({args[1]})"
            case "case":
                branches = _branches(args)
                if len(args) == 3 and _BREAK not in "".join(args):
                    return f"CASE {' '.join(branches)} END"
                return _block("CASE", branches, "END")
            case "switch":
                return f"CASE {args[0]} {_filled(_branches(args[1:]), '')} END"
        raise NotImplementedError(name)


def _branches(args: Sequence[str]) -> list[str]:
    pairs = zip(args[:-1:2], args[1::2], strict=True)
    return [f"WHEN {a} THEN {b}" for a, b in pairs] + [f"ELSE {args[-1]}"] * (args[-1] != "NULL")


def _block(head: str, lines: Iterable[str], tail: str) -> str:
    body = _BREAK.join(["", *lines]).replace(_BREAK, f"{_BREAK}  ")
    return f"{head}{body}{_BREAK}{tail}"


def _filled(items: Iterable[str], separator: str) -> str:
    """Join items, with as many on a line as fit."""
    parts: list[str] = []
    width = 0
    for item in items:
        width += len(item) + len(separator) + 1
        if parts:
            parts.append(separator + (" " if width <= _LINE_WIDTH else f"{_BREAK}  "))
            width = width if width <= _LINE_WIDTH else len(item)
        parts.append(item)
    return "".join(parts)


def _select(items: Sequence[str], source: str, fence: str = "") -> str:
    ending = f"FROM {source} AS t" + f"{_BREAK}{fence}" * bool(fence)
    return _block("SELECT", [f",{_BREAK}".join(items)], ending)


def _with(steps: Sequence[tuple[str, str]]) -> str:
    named = ", ".join(_block(f"{name} AS (", [query], ")") for name, query in steps)
    return f"WITH {named}{_BREAK}" if steps else ""


def _in_runs(items: Sequence[str], join: Callable[[Sequence[str]], str], grouped: str) -> str:
    while len(items) > _MAX_RUN:
        runs = (items[at : at + _MAX_RUN] for at in range(0, len(items), _MAX_RUN))
        items = [grouped.format(join(run)) if len(run) > 1 else run[0] for run in runs]
    return join(items)


def _stem(value: Op) -> str:
    """Return a word for a shared value: its column's name, if it has just one."""
    seen, waiting = {value}, [value]
    names: set[str] = set()
    while waiting and len(names) < 2:
        if (value := waiting.pop()).name == "cell":
            names.add(value.args[0])
        waiting += (new := {arg for arg in value.args if isinstance(arg, Op)} - seen)
        seen |= new
    return re.sub(r"\W", "", names.pop(), flags=re.A)[:30] if len(names) == 1 else "value"


def _check_limit(size: int, limit: float, noun: str) -> None:
    if size > limit:
        raise ValueError(
            f"the query would have {size:,} {noun}, and this database takes {limit:,}; "
            "export a smaller model, or ONNX"
        )


def _check_distinct(names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise ValueError(
                f"the query would have the columns {quote(seen[name.lower()])} and {quote(name)}, "
                "which SQL cannot tell apart; rename one"
            )
        seen[name.lower()] = name
