"""Write a model's formulas as one SQL query.

A value that is used more than once is computed in an earlier step of the query, and passed on by
name. So the query is as long as the model, and no expression in it is deeply nested.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import chain, count
from typing import Any

import numpy as np
from sqlglot import Dialect, exp

from structperf.export import spelling
from structperf.export.cases import Cases
from structperf.export.estimators import Response
from structperf.export.values import Op
from structperf.io.errors import quote

Node = Any  # an expression of sqlglot's

# SQLite refuses a chain of 1,000 additions and a call with 128 arguments, so these go in runs.
_RUN = 50
_ARITHMETIC = {"add": exp.Add, "sub": exp.Sub, "mul": exp.Mul, "div": exp.Div}
_COMPARISONS = {"gt": exp.GT, "ge": exp.GTE, "le": exp.LTE, "eq": exp.EQ}
_FUNCTIONS = {"abs": exp.Abs, "exp": exp.Exp, "log": exp.Ln, "sqrt": exp.Sqrt, "lower": exp.Lower}
_DECIMAL = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)$"
# In these a NaN is a value of its own, which equals itself.
_KEEP_NAN = ("duckdb", "postgres", "spark", "databricks", "snowflake")


def write_query(response: Response, table: Sequence[str], dialect: str, keep: Sequence[str]) -> str:
    """Return the SELECT of the columns to ``keep``, then the scores and the predictions."""
    if not 0 < len(table) <= 3:
        raise ValueError("table must be a name, or a path of up to three: catalog, schema, table")
    writer = _Writer(dialect)
    cases = Cases(ascii_only=writer.is_sqlite, fails_on_underflow=writer.dialect == "postgres")
    outputs = [(name, cases.cell(name)) for name in keep]
    outputs += [(name, cases(value)) for name, value in _outputs(response)]
    _check_distinct([name for name, _ in outputs])
    return writer.dialect.generate(writer.query(outputs, table), copy=False, pretty=True)


def _outputs(response: Response) -> Iterator[tuple[str, Any]]:
    classes = [] if response.classes is None else response.classes.tolist()

    def of_prediction(values: Sequence[Any]) -> Op | None:
        pairs = chain.from_iterable(zip(response.chosen, values, strict=True))
        return Op("case", *pairs, None) if classes else None

    def of_each(name: str, values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
        return ((f"{name}_{one}", value) for one, value in zip(classes, values, strict=True))

    scores, chances = response.scores, response.probabilities
    if response.many:
        yield from of_each("score", scores)
        yield from of_each("label", [Op("integer", one) for one in response.chosen])
    else:
        yield "score", of_prediction(scores) if len(scores) > 1 else scores[0]
        yield "label", of_prediction([Op("label", one) for one in classes])
        yield from of_each("score", scores) if len(scores) > 1 else ()
    if chances and len(chances) == 1 and not response.many:
        yield "probability", chances[0]
    elif chances:
        yield from of_each("probability", chances)


class _Writer:
    def __init__(self, dialect: str) -> None:
        self.dialect = Dialect.get_or_raise(dialect)
        self.is_sqlite = self.dialect == "sqlite"
        self._uses: Counter[Op] = Counter()
        self._steps: dict[Op, int] = {}  # the first step that can compute each value
        self._names: dict[Op, str] = {}  # of those that are shared
        self._read: dict[str, None] = {}  # the names that the step being written takes from below

    def query(self, outputs: list[tuple[str, Any]], table: Sequence[str]) -> Node:
        roots = [value for _, value in outputs if isinstance(value, Op)]
        for root in roots:
            self._count(root)
        cells = [value.args[0] for value in self._uses if value.name == "cell"]
        _check_distinct(cells)
        taken = {name.rpartition("_")[2] for name in (*cells, *table)}
        numbers = (number for number in map(str, count(1)) if number not in taken)
        for value, uses in self._uses.items():
            # Cells are converted in a step of their own, which leaves the model itself readable.
            is_step = value.name in ("step", "number")
            if is_step or (uses > 1 and value.name not in ("cell", "label")):
                self._names[value] = f"{_stem(value)}_{next(numbers)}"
        last = max([1, *(self._step(root) + (root in self._names) for root in roots)])

        # From the last step back, as each must pass on what the later ones read.
        selects = [[self._aliased(self._node(value), name) for name, value in outputs]]
        for step in range(last - 1, 0, -1):
            own = {name: value for value, name in self._names.items() if self._step(value) == step}
            wanted, self._read = self._read, {}
            nodes = (self._inline(own[n]) if n in own else self._column(n) for n in wanted)
            selects.insert(0, list(map(self._aliased, nodes, wanted)))
        return self._chained(selects, table, numbers)

    def _count(self, value: Op) -> None:
        self._uses[value] += 1
        if self._uses[value] == 1:
            for part in _parts(value):
                self._count(part)

    def _step(self, value: Op) -> int:
        if value not in self._steps:
            after = (self._step(part) + (part in self._names) for part in _parts(value))
            self._steps[value] = max(after, default=1)
        return self._steps[value]

    def _chained(self, selects: list[list[Node]], table: Sequence[str], numbers: Any) -> Node:
        """Return the last step over the one before it, which has all earlier ones in its WITH."""
        path = dict(zip(("this", "db", "catalog"), map(_name, table[::-1]), strict=False))
        source: Node = exp.Table(**path, alias=_alias("t"))
        earlier = []
        for selected in selects[:-1]:
            query = exp.Select(expressions=selected).from_(source, copy=False)
            if self.is_sqlite:  # or it would paste each shared value into all of its uses
                query = query.offset(0, copy=False)
            if selected is not selects[-2]:
                earlier.append((f"step_{next(numbers)}", query))
                source = exp.Table(this=_name(earlier[-1][0]), alias=_alias("t"))
                continue
            for name, step in earlier:
                query = query.with_(_alias(name), step, copy=False)
            source = exp.Subquery(this=query, alias=_alias("t"))
        return exp.Select(expressions=selects[-1]).from_(source, copy=False)

    def _aliased(self, node: Node, name: str) -> Node:
        is_plain = isinstance(node, exp.Column) and node.name == name
        return node if is_plain else exp.Alias(this=node, alias=_name(name))

    def _column(self, name: str) -> Node:
        self._read[name] = None
        # Without the table's name, SQLite would take a column that is not there for text.
        return exp.Column(this=_name(name), table=exp.to_identifier("t"))

    def _node(self, value: Any) -> Node:
        if isinstance(value, Op):
            return self._column(self._names[value]) if value in self._names else self._inline(value)
        if isinstance(value, str):
            return _text(value)
        if isinstance(value, bool | np.bool_):
            return exp.Boolean(this=bool(value))
        return exp.Null() if value is None or math.isnan(value) else self._double(float(value))

    def _double(self, number: float) -> Node:
        if math.isinf(number) and not self.is_sqlite:
            return _cast(_text(f"{'-' * (number < 0)}Infinity"), "DOUBLE")
        # SQLite rounds twice as it reads a number, which the shortest digits do not always survive.
        digits = (f"{number:.18g}" if self.is_sqlite else repr(number)).replace("inf", "9e999")
        # Without an exponent it would be an integer or a decimal, whose arithmetic differs.
        digits = digits if "e" in digits else digits.removesuffix(".0") + "e0"
        node = exp.Literal(this=digits.lstrip("-"), is_string=False)
        return exp.Neg(this=node) if digits[0] == "-" else node

    def _inline(self, value: Op) -> Node:
        name = value.name
        if name == "cell":
            return self._column(value.args[0])
        if name == "label":
            is_plain = isinstance(value.args[0], int | float)
            return exp.convert(value.args[0]) if is_plain else _text(str(value.args[0]))
        args = list(map(self._node, value.args))
        if name in _ARITHMETIC or name in _COMPARISONS:
            operator = _ARITHMETIC.get(name) or _COMPARISONS[name]
            # The dialect's own division, around which sqlglot then writes nothing.
            own = {"typed": self.dialect.TYPED_DIVISION, "safe": self.dialect.SAFE_DIVISION}
            left, right = map(_bracketed, args)
            return operator(this=left, expression=right, **own if name == "div" else {})
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](this=args[0])
        if name in ("sum", "max"):
            return _in_runs(args, _sum if name == "sum" else _greatest)
        if name in ("case", "where"):
            pairs = zip(args[:-1:2], args[1::2], strict=True)
            default = None if isinstance(args[-1], exp.Null) else args[-1]
            return exp.Case(ifs=[exp.If(this=a, true=b) for a, b in pairs], default=default)
        return self._of_one(name, *args)

    def _of_one(self, name: str, x: Node, *rest: Node) -> Node:
        match name:
            case "step":
                return x
            case "neg":
                return exp.Neg(this=_bracketed(x))
            case "fill":
                return exp.Coalesce(this=x, expressions=list(rest))
            case "missing":
                return exp.Is(this=_bracketed(x), expression=exp.Null())
            case "in" if len(rest) == 1:
                return exp.EQ(this=_bracketed(x), expression=rest[0])
            case "in":
                return exp.In(this=_bracketed(x), expressions=list(rest))
            case "integer":
                return _cast(x, "INT")
            case "indicator":
                return _cast(_cast(x, "INT"), "DOUBLE")
            case "text":
                return _cast(x, "TEXT")
            case "trim":
                return exp.Trim(this=x, expression=_text(spelling.SPACES))
            case "replace":
                return exp.Replace(this=x, expression=rest[0], replacement=rest[1])
            case "number":
                return self._number(x, rest)
            case "parse" if self.is_sqlite:
                # It casts any text to some number; a comparison converts only what is one.
                return _when(exp.EQ(this=_cast(x, "DOUBLE"), expression=x.copy()), x)
            case "parse" if self.dialect == "postgres":  # which has no cast that may fail
                return _when(exp.RegexpLike(this=x, expression=_text(_DECIMAL)), x)
            case "parse":
                return exp.TryCast(this=x, to=exp.DataType.build("DOUBLE"))
            case "typed" if self.is_sqlite:
                return _when(exp.NEQ(this=exp.Typeof(this=x), expression=_text("text")), x)
            case "typed" if self.dialect == "duckdb":
                is_typed = exp.NEQ(this=exp.Typeof(this=x), expression=_text("VARCHAR"))
                return exp.Case().when(is_typed, self._of_one("parse", x.copy()), copy=False)
            case "typed":
                return _cast(exp.Null(), "DOUBLE")
        raise NotImplementedError(name)

    def _number(self, cell: Node, gaps: Sequence[Node]) -> Node:
        """Read a number. Text that is neither a number nor one of the ``gaps`` is an error."""
        word = exp.Lower(this=exp.Trim(this=_cast(cell.copy(), "TEXT")))
        is_fault = exp.Not(this=exp.In(this=word, expressions=list(gaps) or [_text("")]))
        if self.is_sqlite:  # where a query can raise an error only through a function's own
            message = exp.DPipe(
                this=_text(f"not a number in {cell.name}: "), expression=cell.copy()
            )
            error = exp.Anonymous(this="JSON_EXTRACT", expressions=[_text("{}"), message])
            return self._of_one("parse", cell).when(is_fault, error, copy=False)
        number = _cast(cell.copy(), "DOUBLE")
        if self.dialect == "postgres":  # which casts no boolean to a double
            digits = _cast(cell, "TEXT")
            for truth, digit in (("true", "1"), ("false", "0")):
                digits = self._of_one("replace", digits, _text(truth), _text(digit))
            number = _cast(digits, "DOUBLE")
        if gaps and self.dialect == "duckdb":  # which reads a file's column with "NA" as text
            number = exp.Coalesce(
                this=self._of_one("parse", cell), expressions=[_when(is_fault, cell)]
            )
        if self.dialect in _KEEP_NAN:
            return exp.Nullif(this=number, expression=_cast(_text("NaN"), "DOUBLE"))
        return number


def _parts(value: Op) -> list[Op]:
    return [part for part in value.args if isinstance(part, Op)]


def _stem(value: Op) -> str:
    """Return a word for a shared value: its column's name, if it has just one."""
    while len(parts := set(_parts(value))) == 1:
        (value,) = parts
    return re.sub(r"\W", "", value.args[0], flags=re.A)[:30] if value.name == "cell" else "value"


def _check_distinct(names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise ValueError(
                f"the query would have the columns {quote(seen[name.lower()])} and {quote(name)}, "
                "which SQL cannot tell apart; rename one"
            )
        seen[name.lower()] = name


def _name(name: str) -> Node:
    if not name or "\0" in name:
        raise ValueError(f"{quote(name)} cannot be a name in SQL; rename it")
    return exp.Identifier(this=name, quoted=True)


def _alias(name: str) -> Node:
    return exp.TableAlias(this=exp.to_identifier(name))


def _text(text: str) -> Node:
    """Return a literal. Characters that an editor might change are written by their numbers."""
    parts: list[Node] = [
        exp.Chr(expressions=[exp.convert(ord(part))]) if at % 2 else exp.Literal.string(part)
        for at, part in enumerate(re.split("([\0-\x1f\x7f-\xa0])", text))
        if part or not text
    ]
    return _bracketed(reduce(lambda a, b: exp.DPipe(this=a, expression=b), parts))


def _cast(node: Node, kind: str) -> Node:
    return exp.Cast(this=node, to=exp.DataType(this=exp.DataType.Type[kind]))


def _when(condition: Node, cell: Node) -> Node:
    return exp.Case(ifs=[exp.If(this=condition, true=_cast(cell.copy(), "DOUBLE"))])


def _bracketed(node: Node) -> Node:
    return exp.Paren(this=node) if isinstance(node, exp.Binary | exp.Neg | exp.In) else node


def _sum(nodes: list[Node]) -> Node:
    nodes = [node if isinstance(node, exp.Mul) else _bracketed(node) for node in nodes]
    return reduce(lambda a, b: exp.Add(this=a, expression=b), nodes)


def _greatest(nodes: list[Node]) -> Node:
    return exp.func("GREATEST", *nodes, copy=False) if len(nodes) > 1 else nodes[0]


def _in_runs(nodes: list[Node], join: Any) -> Node:
    while len(nodes) > _RUN:
        nodes = [join(nodes[at : at + _RUN]) for at in range(0, len(nodes), _RUN)]
    return join(nodes)
