"""Any table's rows as numbers: hashes that find their copies, and a few features."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import blake2b

import numpy as np
from scipy import sparse

from structperf._typing import Array, Floats, Indices, Matrix
from structperf.decisions._hashing import add_compressed, add_dense
from structperf.solvers.block import compressed_parts

_MAX_FEATURES = 32
_FLOATS = (np.float64, np.float32)


def fingerprints(X: Matrix, first_column: int = 0) -> Array:
    """Return a 64-bit hash of each row, which does not depend on how X is stored.

    ``X`` is an array, a sparse matrix, a frame, a list of rows or a tuple of columns. The hashes
    of two tables add up to that of both, if ``first_column`` continues the numbering.
    """
    if sparse.issparse(X) and not first_column:
        X = X if X.format in ("csr", "csc") else X.tocsr()
        X = X if X.dtype in _FLOATS else X.astype(np.float64)
        hashes = np.zeros(X.shape[0], dtype=np.uint64)
        add_compressed(*compressed_parts(X), X.format == "csr", hashes)
        return hashes
    hashes = np.zeros(len(X[0] if isinstance(X, tuple) else X), dtype=np.uint64)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype in _FLOATS and X.flags.aligned:
        add_dense(X, first_column, hashes)
    else:
        for j, column in enumerate(_columns(X), first_column):
            add_dense(_as_numbers(column)[:, None], j, hashes)
    return hashes


def feature_ranks(X: Matrix, rows: Indices) -> Floats:
    """Return the dense ranks of some rows in up to 32 columns, or projections if X is sparse.

    ``X`` may also be a function that returns the table of ascending rows.
    """
    if callable(X):
        ascending, places = np.unique(rows, return_inverse=True)
        X, rows = X(ascending), places
    if sparse.issparse(X):
        part = (X if X.format == "csc" else X.tocsr())[rows]
        rngs = map(np.random.default_rng, range(_MAX_FEATURES // 2))
        columns = [part @ rng.standard_normal(part.shape[1]) for rng in rngs]
    else:
        every = list(_columns(X))
        columns = [_as_numbers(c[rows]) for c in every[:: 1 + (len(every) - 1) // _MAX_FEATURES]]
    ranks = [np.unique(column, return_inverse=True)[1] for column in columns]
    return np.array(ranks, dtype=np.float64).reshape(-1, rows.size).T


def _columns(X: Matrix) -> Iterator[Array]:
    if isinstance(X, tuple):
        return map(np.asarray, X)
    if hasattr(X, "iloc") and X.ndim == 2:
        return (column.to_numpy() for _, column in X.items())
    table = np.asarray(X, dtype=object if isinstance(X, list) else None)
    return iter(table.reshape(len(table), -1).T)


def _as_numbers(column: Array) -> Floats:
    """Return numbers as they are, and any other value as a hash of its text."""
    if column.dtype.kind in "biufmM":
        return np.require(column, np.float64, "A")
    texts = list(map(str, column.tolist()))
    numbers = {text: _text_number(text) for text in set(texts)}
    return np.fromiter(map(numbers.__getitem__, texts), np.float64, len(texts))


def _text_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        digest = blake2b(text.encode(errors="replace"), digest_size=6).digest()
        return float(int.from_bytes(digest, "little"))
