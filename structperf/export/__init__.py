"""Linear and additive models, with their preprocessing, as a SQL query or an ONNX graph."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from structperf.export.interface import interface_of

if TYPE_CHECKING:
    from onnx import ModelProto

__all__ = ["to_onnx", "to_sql"]


def to_sql(
    model: Any,
    table: str | Sequence[str] = "rows",
    dialect: str = "duckdb",
    *,
    keep: str | Sequence[str] = (),
    probability: bool = False,
    reasons: int | None = None,
    wording: Mapping[str, str] | None = None,
    columns: Sequence[str] | None = None,
    amount: str | None = None,
    cost: str | None = None,
    sensitive_features: str | None = None,
) -> str:
    """Return a SELECT that gives each row of a table the model's ``score`` and ``label``.

    ``score`` is ``decision_function`` and ``label`` is ``predict``. A ranker's ``score`` is its
    ``predict``, and its ``label`` is NULL. With K classes, ``score`` is the highest, and
    ``score_<class>`` follows for each. With several labels a row, there are ``score_<label>`` and
    ``label_<label>`` for each. A row that the model would refuse gets NULL.

    Parameters
    ----------
    model
        A fitted linear or additive model, a pipeline that ends in one, or what ``load`` returns.
    table : str or sequence of str
        One name, taken as it is, or a path such as ``("schema", "table")``.
    dialect : str
        "duckdb", "sqlite", "postgres", "mariadb", "mysql", "bigquery", "snowflake", "spark",
        "databricks" or "tsql".
    keep : str or sequence of str
        Columns to copy to the front, such as an id.
    probability : bool
        Add the ``probability`` of the class that the score is high for, or with more classes or
        labels ``probability_<class>`` for each.
    reasons : int, optional
        Add ``reason_1``, ``value_1``, ``points_1``, ``reason_2`` and so on: the columns that count
        most against a row, its values of them, and what they add. NULL where there are fewer.
    wording : dict, optional
        Your words for a column, to give as the reason in place of its name.
    columns : sequence of str, optional
        The table's names for the columns of X, in order. The default is their names in
        training, or x0, x1 and so on.
    amount, cost, sensitive_features : str, optional
        The columns that hold these, for a model that decides by them. The default is the column
        that ``structperf fit`` read, or else the keyword itself.

    Raises
    ------
    ValueError
        If a part of the model cannot be exported; the message names it.
    """
    _require("sqlglot", "sql")
    from structperf.export.cases import Cases
    from structperf.export.dialects import get_dialect
    from structperf.export.outputs import outputs_of
    from structperf.export.reasons import reason_columns
    from structperf.export.sql import write_query

    database = get_dialect(dialect)
    beside = {"amount": amount, "cost": cost, "sensitive_features": sensitive_features}
    interface = interface_of(model, probability, columns, beside)
    cases = Cases(interface.fields, database)
    outputs = list(outputs_of(interface, cases, _listed(keep)))
    if reasons is not None:
        outputs += reason_columns(interface, cases, reasons, wording)
    elif wording:
        raise ValueError("wording is for reasons, so say how many with reasons")
    return write_query(outputs, _listed(table), database)


def to_onnx(
    model: Any,
    *,
    probability: bool = False,
    columns: Sequence[str] | None = None,
    amount: str | None = None,
    cost: str | None = None,
    sensitive_features: str | None = None,
) -> ModelProto:
    """Return an ONNX model with the outputs ``score`` and ``label``; a ranker has only ``score``.

    Each named column in use is an input of shape (rows, 1): doubles with NaN for a missing value,
    or strings with "" for one. Numbers without names are one input of doubles, ``X``. The outputs
    have the shapes of ``decision_function`` and ``predict``. A row that the model would refuse
    gets the score NaN. The parameters are those of :func:`to_sql`.
    """
    _require("onnx", "onnx")
    from structperf.export.onnx_graph import write_graph

    beside = {"amount": amount, "cost": cost, "sensitive_features": sensitive_features}
    return write_graph(interface_of(model, probability, columns, beside))


def _require(package: str, extra: str) -> None:
    if find_spec(package) is None:
        raise ImportError(f"this export needs {package}: in the clone, pip install '.[{extra}]'")


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
