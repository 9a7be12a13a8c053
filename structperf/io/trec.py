"""TREC's files of rankings (runs) and of relevance judgments (qrels), as data frames.

The columns have the names that ir-measures uses. Ids are text, so ``007`` is not ``7``.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable

import numpy as np
import pandas as pd

from structperf.data.source import Source
from structperf.io.atomic import write_atomically
from structperf.io.errors import count, in_file, quote
from structperf.metrics.runs import IDS, checked_qrels, ranked

__all__ = ["read_qrels", "read_run", "write_qrels", "write_run"]

_RUN = ("query", "Q0", "document", "rank", "score", "tag")
_QRELS = ("query", "iteration", "document", "grade")


def read_run(path: str | os.PathLike[str], encoding: str = "utf-8") -> pd.DataFrame:
    """Return the ``query_id``, ``doc_id`` and ``score`` of each line of a run.

    A line is ``query Q0 document rank score tag``. Its rank, and any fields after the tag, are
    ignored, as in trec_eval. The file may be compressed as .gz, .bz2 or .xz.
    """
    return _read(path, encoding, _RUN, "score", lambda score: not math.isnan(score), "a number")


def read_qrels(path: str | os.PathLike[str], encoding: str = "utf-8") -> pd.DataFrame:
    """Return the ``query_id``, ``doc_id`` and ``relevance`` of each line of judgments.

    A line is ``query iteration document grade``, and its grade is a whole number.
    """
    table = _read(path, encoding, _QRELS, "grade", _is_grade, "a whole number")
    return table.rename(columns={"grade": "relevance"}).astype({"relevance": np.int64})


def write_run(path: str | os.PathLike[str], run: pd.DataFrame, tag: str = "structperf") -> None:
    """Write a frame of ``query_id``, ``doc_id`` and ``score``, each query's best rows first."""
    _check_words("tag", pd.Series([tag]))
    table = ranked(run)
    ranks = table.groupby("query_id", sort=False).cumcount() + 1
    rest = zip(ranks.tolist(), table["score"].tolist(), strict=True)
    _write(path, table, "Q0", [f"{rank} {score!r} {tag}" for rank, score in rest])


def write_qrels(path: str | os.PathLike[str], qrels: pd.DataFrame) -> None:
    """Write a frame of ``query_id``, ``doc_id`` and ``relevance``."""
    table = checked_qrels(qrels)
    grades = table["relevance"].tolist()
    if odd := [grade for grade in grades if not _is_grade(grade)]:
        raise ValueError(f"TREC's grades are whole numbers, but one is {odd[0]:g}")
    _write(path, table, "0", [f"{grade:.0f}" for grade in grades])


def _is_grade(number: float) -> bool:
    return number.is_integer() and abs(number) < 2**53


def _read(
    path: str | os.PathLike[str],
    encoding: str,
    fields: tuple[str, ...],
    number: str,
    valid: Callable[[float], bool],
    wanted: str,
) -> pd.DataFrame:
    rows, at = [], fields.index(number)
    seen: dict[tuple[str, str], int] = {}
    with in_file(path):
        for line, text in enumerate(Source(os.fspath(path), encoding=encoding).lines(), 1):
            words = text.split()
            if not words or words[0].startswith("#"):
                continue
            # A run's tag may have spaces in it.
            if len(words) < len(fields) or (len(words) > len(fields) and fields != _RUN):
                raise ValueError(
                    f"line {line} has {count(len(words), 'field')}, but {len(fields)} are needed, "
                    f"with spaces between them: {' '.join(fields)}"
                )
            try:
                value = float(words[at].replace("_", "?"))
            except ValueError:
                value = math.nan
            if not valid(value):
                raise ValueError(f"line {line}: the {number} {quote(words[at])} is not {wanted}")
            if (first := seen.setdefault((words[0], words[2]), line)) != line:
                raise ValueError(
                    f"lines {first} and {line} both have the document {quote(words[2])} for the "
                    f"query {quote(words[0])}"
                )
            rows.append((words[0], words[2], value))
        if not rows:
            raise ValueError("the file has no rows")
    return pd.DataFrame(rows, columns=[*IDS, number])


def _write(path: str | os.PathLike[str], table: pd.DataFrame, second: str, ends: list[str]) -> None:
    for name in IDS:
        _check_words(name, table[name])
    if (hidden := table["query_id"].str.startswith("#")).any():
        query = quote(table["query_id"][hidden].iloc[0])
        raise ValueError(f"the query_id {query} would make its lines comments")
    rows = zip(table["query_id"].tolist(), table["doc_id"].tolist(), ends, strict=True)
    lines = (f"{query} {second} {document} {end}\n" for query, document, end in rows)
    write_atomically(path, "".join(lines).encode())


def _check_words(name: str, texts: pd.Series) -> None:
    for text in texts.unique():
        if text.split() != [text]:
            raise ValueError(f"a {name} in a TREC file must be one word, but one is {quote(text)}")
