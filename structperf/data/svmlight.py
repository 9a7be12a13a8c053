"""SVM-light and LETOR files. Time and memory depend on the size, never on the highest index."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from structperf._typing import Array, Floats
from structperf.data import _svmlight
from structperf.data.source import Source
from structperf.io.errors import quote

MAX_FEATURE_INDEX = 1 << 24
# Room for a dense row of a few million features.
MAX_LINE = 1 << 27
_BLOCK = 1 << 20  # stays in the processor's cache from reading to parsing
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_LABELS = re.compile(rf"({_NUMBER}(,{_NUMBER})*)?", re.ASCII)


class SparseRows(NamedTuple):
    """A file's content. Cells j of ``X`` is the feature written as j, whatever the index base."""

    X: sparse.csr_matrix
    labels: Array  # as written; a multi-label row has none, or several joined by commas
    qid: Array | None
    lines: Array  # each row's line in the file
    costs: Floats  # 1 where a row has none


def read_svmlight(source: Source) -> SparseRows:
    chunks = list(svmlight_chunks(source))
    width = max(chunk.X.shape[1] for chunk in chunks)
    for chunk in chunks:
        chunk.X.resize(chunk.X.shape[0], width)
    matrices, labels, qids, lines, costs = zip(*chunks, strict=True)
    return SparseRows(
        sparse.vstack(matrices, format="csr"),
        np.concatenate(labels),
        None if qids[0] is None else np.concatenate(qids),
        np.concatenate(lines),
        np.concatenate(costs),
    )


def svmlight_chunks(source: Source) -> Iterator[SparseRows]:
    """Yield the rows a megabyte at a time."""
    line = 1
    first_with = first_without = 0  # lines, with a qid and without
    # Undecodable bytes do no harm in a comment, and anywhere else they are not a number.
    with source.open_text(errors="replace") as file:
        while start := file.read(_BLOCK):
            rest = file.readline(MAX_LINE)
            text = (start + rest).encode(errors="replace")
            n_lines = _count(text, "\n")
            if len(rest) == MAX_LINE:
                raise ValueError(
                    f"line {line + n_lines} is over the limit of {MAX_LINE} characters"
                )
            if line == 1 and "\0" in start[:4]:
                raise UnicodeError
            rows, has_qid = _parse(text, line, n_lines + 1)
            line += n_lines
            first_with = first_with or int(rows.lines[has_qid][:1].sum())
            first_without = first_without or int(rows.lines[~has_qid][:1].sum())
            if first_with and first_without:
                raise ValueError(f"line {first_without}: no qid, unlike other lines")
            if rows.lines.size:
                yield rows if first_with else rows._replace(qid=None)
    if not (first_with or first_without):
        raise ValueError("the file has no rows")


def _count(text: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(character)))


def _parse(text: bytes, line: int, max_rows: int) -> tuple[SparseRows, Array]:
    max_entries = _count(text, ":")
    values, indices = np.empty(max_entries), np.empty(max_entries, np.int32)
    starts, lines, qid = (np.zeros(max_rows + 1, np.int64) for _ in range(3))
    costs, has_qid = np.ones(max_rows), np.zeros(max_rows, np.uint8)
    labels = _svmlight.parse(
        text, line, MAX_FEATURE_INDEX, values, indices, starts[1:], lines, qid, costs, has_qid
    )
    for label in dict.fromkeys(labels):
        if not _LABELS.fullmatch(label):
            raise ValueError(
                f"line {lines[labels.index(label)]}: the label {quote(label)} is not a number"
            )
    n = len(labels)
    values, indices = values[: starts[n]], indices[: starts[n]]
    X = sparse.csr_matrix((values, indices, starts[: n + 1]), (n, indices.max(initial=0) + 1))
    rows = SparseRows(X, np.array(labels, dtype=object), qid[:n], lines[:n], costs[:n])
    return rows, has_qid[:n].astype(bool)
