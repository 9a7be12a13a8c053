"""What differs between databases: a template for each operation, quoting, and limits.

Templates are filled with SQL that is already written. Users' text reaches a query only through
``Dialect.name`` and ``Dialect.text``, which have sqlglot quote it.
"""

from __future__ import annotations

import difflib
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace

from sqlglot import exp

from structperf.io.errors import quote

_DIGITS = "^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)"
# An exponent counts only with a sign, as 12E3 may be a code.
_DECIMAL = f"{_DIGITS}([eE][-+][0-9][0-9]?)?"
_NUMBER = f"{_DIGITS}([eE][-+]?[0-9]+)?"
_DAY = "^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}"
_OFFSET = ":[0-9.]+ ?(Z|[-+][0-9:]+)$"
_SCALE = (
    "POWER(1e1, CASE WHEN ABS({0}) BETWEEN 1e-15 AND 1e3 "
    "THEN 3 - FLOOR(LOG10(ABS({0}))) ELSE 0 END)"
)

# An operand is bracketed where its template has it as {0:b}.
_STANDARD = {
    "add": "{0:b} + {1:b}",
    "sub": "{0:b} - {1:b}",
    "mul": "{0:b} * {1:b}",
    "div": "{0:b} / {1:b}",
    "neg": "-{0:b}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "le": "{0} <= {1}",
    "eq": "{0} = {1}",
    "missing": "{0} IS NULL",
    "always": "1 = 1",
    "never": "1 = 0",
    "abs": "ABS({0})",
    "exp": "EXP({0})",
    "log": "LN({0})",
    "sqrt": "SQRT({0})",
    "max": "GREATEST({0})",
    "fill": "COALESCE({0}, {1})",
    "step": "{0}",
    # To four digits, or to a whole number if that has more.
    "rounded": f"FLOOR({{0:b}} * {_SCALE} + 5e-1) / {_SCALE}",
    "double": "CAST({0} AS DOUBLE)",
    "integer": "CAST({0} AS INTEGER)",
    "true": "TRUE",
    "false": "FALSE",
    # Text.
    "text": "CAST({0} AS TEXT)",
    "bytes": "{0}",  # in the form in which it is compared exactly
    "lower": "LOWER({0})",
    "trim": "TRIM({0})",
    "strip": "TRIM({0}, {1})",  # any of the characters of {1}
    "replace": "REPLACE({0}, {1}, {2})",
    "concat": "{0} || {1}",
    "character": "CHR({0})",
    "is_text": "1 = 1",  # whether a cell's type is text, if the database tells
    "is_float": "({0} LIKE '%.%' OR {0} LIKE '%e%')",
    # The cell {0} as a double. It is missing if {1} holds; other words raise the message {2}.
    "number": "CASE WHEN NOT {1:b} THEN NULLIF(CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE)) END",
}


@dataclass(frozen=True)
class Dialect:
    """One database's SQL.

    Every dialect has these ``templates`` too: "is_unusual", whether text has any character but
    printable ASCII; "decimal", the number that the text of a cell spells, or NULL; "seconds", those
    since 1970 of its ISO 8601 text, in UTC unless it names a zone; and "error", a number that
    raises a message. Optional are "element", of a list of doubles at a place from 0; "bucket", how
    many of a list of ascending doubles are at most a number; and "entry", the integer under a key
    of a JSON object.

    Attributes
    ----------
    fence
        Ends a step, so that the planner does not paste its expressions into each of their uses.
    has_decimal_literals
        Whether 1.5e0 is a decimal, not a double.
    fails_on_underflow
        Whether a result too small for a double is an error.
    casts_flags
        Whether a boolean can be cast to a double.
    holds_nul
        Whether text may hold the character 0.
    max_nesting
        Of function calls.
    nests_with
        Whether a subquery may have a WITH.
    """

    sqlglot: str
    templates: Mapping[str, str]
    fence: str = ""
    infinity: str = "CAST('Infinity' AS DOUBLE)"
    has_decimal_literals: bool = False
    fails_on_underflow: bool = False
    casts_flags: bool = True
    holds_nul: bool = True
    max_nesting: int = 20
    nests_with: bool = True
    max_steps: float = math.inf
    max_columns: float = math.inf
    max_bytes: float = math.inf

    def name(self, name: str) -> str:
        if not name or "\0" in name:
            raise ValueError(f"{quote(name)} cannot be a name in SQL; rename it")
        if self.sqlglot == "snowflake":  # which stores a plain name in capitals
            is_plain = re.fullmatch(r"[A-Za-z_][\w$]*", name, re.ASCII)
            name = name.upper() if is_plain else re.sub(r'^"(.+)"$', r"\1", name)
        return exp.Identifier(this=name, quoted=True).sql(self.sqlglot)

    def text(self, text: str) -> str:
        """Return a literal, with control characters written by their numbers."""
        parts = re.split("([\0-\x1f\x7f])", text, maxsplit=1)
        if len(parts) == 1:
            literal = exp.Literal.string(text).sql(self.sqlglot)
            return (
                literal if text.isascii() else self.templates.get("unicode", "{0}").format(literal)
            )
        before, control, after = parts
        joined = self.templates["character"].format(ord(control))
        joined = self.templates["concat"].format(self.text(before), joined) if before else joined
        return self.templates["concat"].format(joined, self.text(after)) if after else joined

    def double(self, number: float) -> str:
        if math.isnan(number):
            return "NULL"
        if math.isinf(number):
            return "-" * (number < 0) + self.infinity
        # SQLite rounds twice as it reads a number, which the shortest digits do not always survive.
        digits = repr(number)
        if self.sqlglot == "sqlite" and not number.is_integer():
            digits = f"{number:.18g}"
        # Without an exponent it would be an integer or a decimal, whose arithmetic differs.
        return digits if "e" in digits else digits.removesuffix(".0") + "e0"


_LARGEST = repr(sys.float_info.max)

_DUCKDB = Dialect(
    "duckdb",
    _STANDARD
    | {
        "is_text": "TYPEOF({0}) = 'VARCHAR'",
        "is_unusual": "REGEXP_MATCHES({0}, '[^ -~]')",
        "decimal": f"CASE WHEN REGEXP_MATCHES({{0}}, '{_DECIMAL}$') THEN CAST({{0}} AS DOUBLE) END",
        "number": "NULLIF(COALESCE(TRY_CAST({0} AS DOUBLE), "
        "CASE WHEN NOT {1:b} THEN CAST({0} AS DOUBLE) END), 'NaN')",
        "seconds": f"CASE WHEN REGEXP_MATCHES({{0}}, '{_OFFSET}') "
        "THEN EPOCH(CAST({0} AS TIMESTAMPTZ)) ELSE EPOCH(CAST({0} AS TIMESTAMP)) END",
        "error": "ERROR({0})",
        "element": "[{1}][{0} + 1]",
    },
)

_SQLITE = Dialect(
    "sqlite",
    _STANDARD
    | {
        "max": "MAX({0})",
        "double": "CAST({0} AS REAL)",
        "character": "CHAR({0})",
        "bytes": "{0} COLLATE BINARY",
        "is_text": "TYPEOF({0}) = 'text'",
        "is_unusual": "{0} GLOB '*[^ -~]*'",
        # It casts any text to some number; a comparison converts only what is one.
        "decimal": "CASE WHEN TYPEOF({1}) = 'real' THEN {1} WHEN CAST({0} AS REAL) = {0} "
        "AND ({0} NOT LIKE '%e%' OR {0} GLOB '*[eE][-+]*') THEN CAST({0} AS REAL) END",
        "number": "CASE WHEN CAST({0} AS REAL) = {0} THEN CAST({0} AS REAL) "
        "WHEN NOT {1:b} THEN JSON_EXTRACT('{{}}', {2}) END",
        "seconds": "ROUND((JULIANDAY({0}) - 2440587.5) * 86400, 3)",
        # A query can raise an error only through a function's own.
        "error": "JSON_EXTRACT('{{}}', {0})",
    },
    fence="LIMIT -1 OFFSET 0",
    infinity="9e999",
    max_nesting=8,
    max_columns=2000,
)

_PG_IS_TEXT = "PG_TYPEOF({0}) IN ('text', 'varchar', 'bpchar')"
_POSTGRES = Dialect(
    "postgres",
    _STANDARD
    | {
        "double": "CAST({0} AS FLOAT8)",
        # So that neither letter case nor order depends on the server's locale.
        "text": 'CAST({0} AS TEXT) COLLATE "C"',
        # TRIM would take single bytes off in a database that does not know its text for UTF-8.
        "strip": "REGEXP_REPLACE({0}, '^(' || {2} || ')+|(' || {2} || ')+$', '', 'g')",
        "is_text": _PG_IS_TEXT,
        "is_unusual": "{0} ~ '[^ -~]'",
        "decimal": f"CASE WHEN {{0}} ~ '{_DECIMAL}$' THEN CAST({{0}} AS FLOAT8) END",
        "number": f"CASE WHEN {_PG_IS_TEXT} AND {{1}} THEN NULL "
        "ELSE NULLIF(CAST({0} AS FLOAT8), 'NaN') END",
        "seconds": f"CASE WHEN {{0}} ~ '{_OFFSET}' "
        "THEN DATE_PART('epoch', CAST({0} AS TIMESTAMPTZ)) "
        f"WHEN {{0}} ~ '{_DAY}' THEN DATE_PART('epoch', CAST({{0}} AS TIMESTAMP)) END",
        "error": "CAST({0} AS FLOAT8)",
        # A long CASE would be compiled by its JIT, which takes far longer than the query.
        "element": "(ARRAY[{1}]::FLOAT8[])[{0} + 1]",
        "bucket": "WIDTH_BUCKET({0}, ARRAY[{1}]::FLOAT8[])",
        "entry": "CAST(CAST({1} AS JSONB) -> {0:b} AS INTEGER)",
    },
    fence="OFFSET 0",
    infinity="CAST('Infinity' AS FLOAT8)",
    has_decimal_literals=True,
    fails_on_underflow=True,
    casts_flags=False,
    holds_nul=False,
    max_columns=1664,
)

# It has no function that raises an error, but an overflow quotes the expression.
_MYSQL_ERROR = "EXP(710 + LENGTH({0}))"
_MYSQL = Dialect(
    "mysql",
    _STANDARD
    | {
        "integer": "CAST({0} AS SIGNED)",
        "text": "CONVERT({0} USING utf8mb4) COLLATE utf8mb4_bin",
        # Even that collation ignores trailing spaces.
        "bytes": "CAST({0} AS BINARY)",
        "unicode": "_utf8mb4{0}",
        "strip": "REGEXP_REPLACE({0}, CONCAT('^(', {2}, ')+|(', {2}, ')+$'), '')",
        "concat": "CONCAT({0}, {1})",
        "character": "CHAR({0} USING utf8mb4)",
        "is_text": "COLLATION({0}) <> 'binary'",
        "is_unusual": "{0} REGEXP '[^ -~]'",
        # It writes a double's exponent without a sign.
        "decimal": "CASE WHEN CONVERT({0} USING latin1) REGEXP "
        f"IF(COLLATION({{1}}) = 'binary', '{_NUMBER}$', '{_DECIMAL}$') "
        "THEN CAST({0} AS DOUBLE) END",
        "number": "CASE WHEN COLLATION({0}) = 'binary' "
        f"OR TRIM({{0}}) REGEXP '{_NUMBER}$' THEN CAST({{0}} AS DOUBLE) "
        f"WHEN NOT {{1:b}} THEN {_MYSQL_ERROR.format('{2}')} END",
        "seconds": f"CASE WHEN {{0}} REGEXP '{_DAY}' THEN TIMESTAMPDIFF(MICROSECOND, '1970-01-01', "
        "CASE WHEN {0} REGEXP ':.*[-+][0-9]{{2}}:[0-9]{{2}}$' "
        "THEN CONVERT_TZ(LEFT({0}, LENGTH({0}) - 6), RIGHT({0}, 6), '+00:00') "
        "ELSE REPLACE(UPPER({0}), 'Z', '') END) / 1e6 END",
        "error": _MYSQL_ERROR,
    },
    fence="LIMIT 18446744073709551615",
    infinity=_LARGEST,
    max_steps=60,
    max_columns=4096,
    max_bytes=16 << 20,
)

_BIGQUERY = Dialect(
    "bigquery",
    _STANDARD
    | {
        "double": "CAST({0} AS FLOAT64)",
        "integer": "CAST({0} AS INT64)",
        "text": "CAST({0} AS STRING)",
        "is_unusual": "REGEXP_CONTAINS({0}, '[^ -~]')",
        "decimal": f"IF(REGEXP_CONTAINS({{0}}, '{_DECIMAL}$'), CAST({{0}} AS FLOAT64), NULL)",
        # NaN equals nothing there, but its text is one of the words for a missing value.
        "number": "CASE WHEN NOT {1:b} THEN CAST({0} AS FLOAT64) END",
        "seconds": "UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 1e6",
        "error": "ERROR({0})",
        "element": "ARRAY<FLOAT64>[{1}][OFFSET({0})]",
    },
    infinity="CAST('Infinity' AS FLOAT64)",
    casts_flags=False,
    max_bytes=1 << 20,
)

_SNOWFLAKE = Dialect(
    "snowflake",
    _STANDARD
    | {
        "integer": "CASE {0:b} WHEN TRUE THEN 1 WHEN FALSE THEN 0 END",
        "is_unusual": "REGEXP_INSTR({0}, '[^ -~]') > 0",
        "decimal": f"IFF(REGEXP_LIKE({{0}}, '{_DECIMAL}$'), TRY_CAST({{0}} AS DOUBLE), NULL)",
        "seconds": f"IFF(REGEXP_INSTR({{0}}, '{_OFFSET}') > 0, "
        "DATE_PART(EPOCH_MICROSECOND, TO_TIMESTAMP_TZ({0})), "
        "DATE_PART(EPOCH_MICROSECOND, TO_TIMESTAMP_NTZ({0}))) / CAST(1e6 AS DOUBLE)",
        "error": "CAST({0} AS DOUBLE)",
        "element": "CAST(GET(ARRAY_CONSTRUCT({1}), {0}) AS DOUBLE)",
    },
    infinity="CAST('inf' AS DOUBLE)",
    has_decimal_literals=True,
    casts_flags=False,
)

_SPARK = Dialect(
    "spark",
    _STANDARD
    | {
        "text": "CAST({0} AS STRING)",
        "strip": "BTRIM({0}, {1})",
        "is_text": "TYPEOF({0}) = 'string'",
        "is_unusual": "{0} RLIKE '[^ -~]'",
        # It writes a double of 10,000,000 or more with an exponent.
        "decimal": f"IF({{0}} RLIKE '{_DECIMAL}$' OR TYPEOF({{1}}) = 'double', "
        "TRY_CAST({0} AS DOUBLE), NULL)",
        "number": "CASE WHEN NOT {1:b} "
        "THEN COALESCE(TRY_CAST({0} AS DOUBLE), RAISE_ERROR({2})) END",
        "seconds": f"IF(TYPEOF({{1}}) = 'timestamp', UNIX_MICROS(CAST({{0}} AS TIMESTAMP)), "
        f"UNIX_MICROS(CAST(IF({{0}} RLIKE '{_OFFSET}', {{0}}, "
        "IF(LENGTH({0}) = 10, {0} || ' 00:00:00Z', {0} || 'Z')) AS TIMESTAMP))) / 1e6",
        "error": "RAISE_ERROR({0})",
        "element": "ARRAY({1})[{0}]",
    },
)

_TSQL = Dialect(
    "tsql",
    _STANDARD
    | {
        "log": "LOG({0})",
        "double": "CAST({0} AS FLOAT)",
        # A condition is no value there.
        "integer": "CASE WHEN {0} THEN 1 WHEN NOT {0:b} THEN 0 END",
        "true": "1",
        "false": "0",
        # Style 126 writes dates as ISO 8601, and doubles in full.
        "text": "CONVERT(NVARCHAR(4000), {0}, 126) COLLATE Latin1_General_BIN2",
        "unicode": "N{0}",
        "strip": "TRIM({1} FROM {0})",
        "concat": "CONCAT({0}, {1})",
        "character": "NCHAR({0})",
        "is_unusual": "{0} LIKE '%[^ -~]%'",
        "decimal": "CASE WHEN {0} LIKE '%[0-9]%' AND ({0} NOT LIKE '%[^-+.0-9]%' "
        "OR {0} LIKE '%e[-+][0-9][0-9][0-9]') THEN TRY_CAST({0} AS FLOAT) END",
        "number": "CASE WHEN NOT {1:b} THEN CAST({0} AS FLOAT) END",
        "seconds": "DATEDIFF_BIG(MICROSECOND, '1970-01-01', CAST({0} AS DATETIMEOFFSET)) / 1e6",
        "error": "CAST({0} AS FLOAT)",
    },
    infinity=_LARGEST,
    nests_with=False,
    max_columns=4096,
)

DIALECTS = {
    "duckdb": _DUCKDB,
    "sqlite": _SQLITE,
    "postgres": _POSTGRES,
    "mariadb": _MYSQL,
    "mysql": _MYSQL,
    "bigquery": _BIGQUERY,
    "snowflake": _SNOWFLAKE,
    "spark": _SPARK,
    "databricks": replace(_SPARK, sqlglot="databricks"),
    "tsql": _TSQL,
}


def get_dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        near = "".join(
            f" Did you mean {one}?" for one in difflib.get_close_matches(name, DIALECTS, 1)
        )
        raise ValueError(f"Unknown dialect {quote(name)}; choose from {', '.join(DIALECTS)}.{near}")
    return DIALECTS[name]
