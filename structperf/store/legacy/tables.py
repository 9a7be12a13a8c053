"""How earlier releases described a file and its preprocessing, under their names of that time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from structperf.data.encoding import Encoding, OneHot
from structperf.data.labels import Classes, Labels
from structperf.data.sparse import SparsePreprocessing
from structperf.data.transformer import TablePreprocessor
from structperf.decisions import calibration
from structperf.losses.base import Measure
from structperf.model import schema
from structperf.model.layout import Layout, SparseLayout, title_digest
from structperf.model.profile import Profile
from structperf.store import file_model
from structperf.store.validate import check_part


@dataclass
class NumberColumn:
    """One feature, (x − mean) / scale. ``low``, ``high`` and ``size`` serve only to warn."""

    name: str
    fill: float
    mean: float
    scale: float
    low: float | None = None
    high: float | None = None
    size: float | None = None


@dataclass
class TextColumn:
    """A 0/1 feature for each of the sorted categories, of which "" is the empty cell."""

    name: str
    categories: list[str]
    as_written: bool = False


@dataclass
class TablePreprocessing:
    """The features of ``numbers``, then those of ``texts``."""

    numbers: list[NumberColumn]
    texts: list[TextColumn]

    def encoding(self, names: list[str], named: bool = True) -> Encoding:
        """Return the same features, of a table whose columns have these names."""
        places, one_hots = {name: j for j, name in enumerate(names)}, []
        fields = [schema.Field(name, "ignored") for name in names]
        for x in self.numbers:
            profile = None if x.low is None else Profile((1.0, 0.0), 0.0, (), x.low, x.high, x.size)
            fields[places[x.name]] = schema.Field(x.name, profile=profile)
        for text in self.texts:
            keys, j = tuple(filter(None, text.categories)), places[text.name]
            matching: Any = "trimmed" if text.as_written else "folded"
            fields[j] = schema.Field(text.name, "category", keys, matching=matching)
            one_hots.append(OneHot(j, keys, "" in text.categories))
        fill, mean, scale = np.reshape([(x.fill, x.mean, x.scale) for x in self.numbers], (-1, 3)).T
        numbers = np.array([places[x.name] for x in self.numbers], dtype=np.intp)
        return Encoding(schema.Schema(fields, named), numbers, fill, mean, scale, tuple(one_hots))


@dataclass
class FramePreprocessing(TablePreprocessing):
    """The columns in ``order``, neither filled nor scaled, for an additive model."""

    order: list[str]


@dataclass
class Schema:
    """The columns of a training table, their roles, and the file's dialect."""

    columns: list[str]
    header: bool
    target: str
    qid: str | None
    separator: str | None = None
    quoting: bool = True
    decimals: dict[str, str] | None = None
    trailing: int = 0
    titles: list[str] | None = None
    more_targets: list[str] | None = None
    roles: dict[str, str] | None = None

    def layout(self) -> Layout:
        targets = [self.target, *(self.more_targets or ())]
        dialect = self.separator, self.quoting, self.decimals, self.trailing
        titles = [] if self.header else list(map(title_digest, self.titles or ()))
        return Layout(
            self.columns, self.header, targets, self.qid, *dialect, titles, self.roles or {}
        )


@dataclass
class Calibration:
    """Platt's scaling of one score."""

    slope: float
    intercept: float
    optimistic: bool


@dataclass
class FileModel:
    """A model of the command line."""

    estimator: Any
    preprocessing: TablePreprocessing | SparsePreprocessing
    measure: Measure
    labels: Labels | Classes | None
    ranks: bool
    schema: Schema | None
    calibration: Calibration | list[Calibration] | None = None
    real_targets: bool = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        upgraded: Any = FileModel(**state).upgraded()
        vars(self).update(vars(upgraded))
        self.__class__ = type(upgraded)

    def upgraded(self) -> file_model.FileModel:
        table, step = self.preprocessing, TablePreprocessor()
        layout: Layout | SparseLayout
        if isinstance(table, SparsePreprocessing):
            layout = SparseLayout(table.index_base, table.indices, table.limits)
            step.encoding_, step.n_features_in_ = table, table.index_base + table.width
            step.sparse_output_, n_features = True, table.indices.size
        else:
            assert self.schema is not None
            layout = self.schema.layout()
            names = [one.name for one in table.numbers] + [one.name for one in table.texts]
            step._hold(encoding := table.encoding(getattr(table, "order", names)), n_rows=1)
            n_features = (
                len(names) if isinstance(table, FramePreprocessing) else encoding.places.size
            )
        if n_features != self.estimator.n_features_in_:
            raise ValueError(
                "the preprocessing and the estimator differ in their number of features"
            )
        is_raw = isinstance(table, FramePreprocessing)
        record = {"measure": self.measure, "real_targets": self.real_targets}
        # A classifier ranks only within queries.
        has_queries = self.schema.qid if self.schema else getattr(self.estimator, "by_query_", True)
        record["by_query"] = self.ranks and bool(has_queries)
        found = file_model.FileModel.of(
            self.estimator, None if is_raw else step, layout, self.labels, self.ranks, **record
        )
        model = replace(found.model, schema=encoding.schema) if is_raw else found.model
        lines = (
            [self.calibration] if isinstance(self.calibration, Calibration) else self.calibration
        )
        if lines:
            slope, offset, optimistic = np.array([list(vars(line).values()) for line in lines]).T
            link = "softmax_vs_rest" if model.task == "classes" else "logistic"
            model = replace(
                model,
                calibration=calibration.Calibration(link, slope, offset),
                provenance=replace(model.provenance, optimistic=bool(optimistic.any())),
            )
        return replace(found, model=check_part(model))


RECORDS = (
    *(Calibration, Classes, FileModel, FramePreprocessing, Labels, NumberColumn, Schema),
    *(SparsePreprocessing, TablePreprocessing, TextColumn),
)


def upgrade_preprocessor(step: TablePreprocessor) -> None:
    old = step.__dict__
    described, names = old.pop("description_"), old.get("feature_names_in_")
    if isinstance(described, TablePreprocessing):
        plain = schema.Schema.numeric(old["n_features_in_"], names)
        check_part(plain.fields)
        described = described.encoding(plain.names, plain.named)
    step.encoding_ = described
