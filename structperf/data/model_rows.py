"""New rows for a model, read by the rules of its training file."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from structperf._typing import Array, Matrix
from structperf.data.chunks import Chunk, read_chunks
from structperf.data.labels import Classes, Labels
from structperf.data.roles import GROUP, role_values
from structperf.data.source import Source
from structperf.io.errors import Notify, count
from structperf.model import cells
from structperf.model.columns import Columns
from structperf.model.layout import Layout, SparseLayout
from structperf.model.model import Model
from structperf.model.schema import warn


def read_rows(model: Model, source: Source, report: Notify, **options: Any) -> Iterator[Chunk]:
    """Yield a file's rows. The ``options`` are those of :func:`read_chunks`."""
    options.setdefault("used", model.used)
    for chunk in read_chunks(source, model.schema, model.layout, report, **options):
        yield chunk._replace(keywords=_as_trained(model, chunk.keywords))


def read_memory(model: Model, data: Matrix, roles: Mapping[str, str], used: Any) -> Chunk:
    """Return a frame that was read from a table, or a matrix of SVM-light's features."""
    layout, schema = model.layout, model.schema
    if isinstance(layout, SparseLayout):
        from scipy import sparse

        X, base = sparse.csr_matrix(data, dtype=np.float64), layout.index_base
        shape = X.shape[0], X.shape[1] + base
        X = sparse.csr_matrix((X.data, X.indices + base, X.indptr), shape, copy=True)
        if n_beyond := int(np.count_nonzero(X.indices >= len(schema))):
            warn(f"ignored {count(n_beyond, 'value')} of features above {len(schema) - 1}")
        X.resize(shape[0], len(schema))
        return Chunk(Columns(schema, shape[0], {}, X), {}, {})
    assert isinstance(layout, Layout)
    if not layout.header:
        data = pd.DataFrame(data)
        data = data.set_axis(layout.names_by_position(data.shape[1]), axis="columns")
    if not isinstance(data, pd.DataFrame | dict):
        return Chunk(schema.read(data, used), {}, {})
    data, marks = pd.DataFrame(data).copy(deep=False), layout.decimals or {}
    index = cells.ColumnIndex(data)
    # Numbers that pandas left as text have the decimal mark of the training file.
    for name in (schema.names[j] for j in schema.needed(used)):
        if name in marks and index.matches(name):
            at = index.find(name)
            data.isetitem(at, cells.to_numbers(data.iloc[:, at], name, marks[name]))
    keywords = {
        role: role_values(role, data.iloc[:, index.find(name)], name, marks.get(name, "."))
        for role, name in roles.items()
    }
    return Chunk(schema.read(data, used), {}, _as_trained(model, keywords))


def labels_of(model: Model) -> Labels | Classes | None:
    """Return the labels as a file has them; None if its target holds grades."""
    written = model.provenance.written_labels
    if model.layout is None and model.labels is not None:
        written = tuple(map(str, model.labels.tolist()))
    if written is None:
        return None
    if model.task in ("classes", "labels"):
        return Classes(list(written), several=model.task == "labels")
    return Labels(*written)


def written_labels(model: Model) -> list[str]:
    """Return the classes or labels as text: of two, the positive one last."""
    if isinstance(labels := labels_of(model), Labels):
        return [labels.negative, labels.positive]
    return ["0", "1"] if labels is None else labels.names


def _as_trained(model: Model, keywords: dict[str, Array]) -> dict[str, Array]:
    """Return the keywords with the groups spelt as the model's rule knows them."""
    if GROUP not in model.needs or GROUP not in keywords:
        return keywords
    known = {cells.key(str(name)): name for name in vars(model.rule)["groups"].tolist()}
    codes, names = pd.factorize(keywords[GROUP])
    spelt = np.array([known.get(cells.key(name), name) for name in names], dtype=object)
    return keywords | {GROUP: spelt[codes]}
