"""Follow a model's columns through its preprocessing, to the features that it weighs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import mul
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from sklearn import (
    compose,
    decomposition,
    feature_selection,
    frozen,
    impute,
    pipeline,
    preprocessing,
)

from structperf._typing import Array, Floats
from structperf.data.cells import COMMON_MISSING, MISSING
from structperf.data.columns import TextColumn
from structperf.data.preprocessing import SparsePreprocessing, TablePreprocessing
from structperf.data.transformer import TablePreprocessor
from structperf.export import values as v
from structperf.export.values import Axis, Bins, Categories, Column, Line, Number, Sum, Table, Value
from structperf.io.errors import quote
from structperf.store.inputs import active_steps, branches, imputed_columns


@dataclass(frozen=True)
class Coded:
    """A feature that is ``usual`` except in some slots of an axis, as a one-hot feature is."""

    axis: Axis
    unusual: dict[int, float]
    usual: float = 0.0

    def by_slot(self) -> Floats:
        found = np.full(self.axis.size, self.usual)
        found[list(self.unusual)] = list(self.unusual.values())
        return found


@dataclass(frozen=True)
class Filled:
    """A column of categories in which an imputer has put ``fill`` in place of ``marker``."""

    column: Column
    marker: Any
    fill: Any


@dataclass(frozen=True)
class Spelt:
    """A column of text that the command line matches loosely. ``gaps`` mean a missing value."""

    column: Column
    matching: Literal["trimmed", "folded"]
    gaps: Sequence[str] = ()

    @classmethod
    def of(cls, column: Column, text: TextColumn) -> Spelt:
        words = COMMON_MISSING if text.as_written else MISSING
        return cls(column, _matching(text), sorted({""} | (words - set(text.categories))))


Feature: TypeAlias = Value | Coded | Filled | Spelt
Features: TypeAlias = Sequence[Feature]


def refuse(step: Any, why: str = "") -> ValueError:
    return ValueError(
        f"{type(step).__name__}{why} cannot be exported; only linear and additive models can, "
        "after the usual scalers, imputers and encoders"
    )


def transformed(step: Any, features: Features) -> Features:
    """Return what a fitted transformer makes of some features."""
    if type(step) not in _STEPS:  # a subclass may do anything
        raise refuse(step)
    return list(_STEPS[type(step)](step, features))


def weighted(features: Features, coef: Floats, intercept: Floats) -> Sum:
    """Return the linear model of these features. Those of one axis become one table."""
    lines, tables = [], dict[Axis, Floats]()
    for at in np.flatnonzero(coef.any(axis=0)).tolist():
        feature, slopes = features[at], coef[:, at].astype(np.float64)
        if not isinstance(feature, Coded):
            lines.append(Line(as_number(feature), slopes))
            continue
        if feature.axis not in tables:
            tables[feature.axis] = np.zeros((feature.axis.size, len(coef)))
        if feature.usual:
            tables[feature.axis] += feature.by_slot()[:, None] * slopes
        else:
            tables[feature.axis][list(feature.unusual)] += np.outer(
                list(feature.unusual.values()), slopes
            )
    intercept = np.broadcast_to(intercept, len(coef)).astype(np.float64)
    return Sum(intercept, lines, [Table((axis,), found) for axis, found in tables.items()])


def as_number(feature: Feature) -> Value:
    if isinstance(feature, Coded):
        return v.look_up(feature.axis, feature.by_slot())[0]
    column = feature.column if isinstance(feature, Filled | Spelt) else feature
    if isinstance(column, Column) and column.holds_text:
        raise ValueError(f"the column {quote(column.name)} is read both as text and as numbers")
    return column


def categorised(feature: Feature, keys: Sequence[Any]) -> tuple[Categories, Array]:
    """Return an axis that tells the keys apart, and for each of its slots the keys' own slot.

    The two differ where an imputer comes first. Keys that stand for a missing value are left out.
    """
    keys = [key for key in keys if not pd.isna(key)]
    slots = np.arange(len(keys) + 2)
    if isinstance(feature, Spelt):
        axis = Categories(feature.column, [*keys, *feature.gaps], feature.matching)
        return axis, np.insert(slots, len(keys), [slots[-1]] * len(feature.gaps))
    if not isinstance(feature, Filled):
        return Categories(
            feature if isinstance(feature, Value) else as_number(feature), keys
        ), slots
    fill = keys.index(feature.fill) if feature.fill in keys else len(keys)
    if pd.isna(feature.marker):
        return Categories(feature.column, keys), np.append(slots[:-1], fill)
    marked = Categories(feature.column, [*keys, feature.marker])
    return marked, np.insert(slots, len(keys), fill)


def of_description(description: Any, columns: Mapping[str, Feature]) -> Iterator[Feature]:
    """Yield the features of the command line's preprocessing of a table."""
    for number in description.numbers:
        value = v.filled(as_number(columns[number.name]), number.fill)
        yield (value - number.mean) / number.scale
    for text in description.texts:
        if not isinstance(column := columns[text.name], Column):
            raise refuse(description, f" after another step on the text {quote(text.name)}")
        axis = Categories(column, text.categories, _matching(text))
        for at, category in enumerate(text.categories):
            yield Coded(axis, {at: 1.0} if category else {at: 1.0, axis.size - 1: 1.0})


def _matching(text: TextColumn) -> Literal["trimmed", "folded"]:
    return "trimmed" if text.as_written else "folded"


def of_sparse(description: SparsePreprocessing, kept: Sequence[Value]) -> Features:
    """Return the features of the command line's preprocessing, given the columns that it keeps."""
    return [column / scale for column, scale in zip(kept, description.scales, strict=True)]


def _table_preprocessor(step: TablePreprocessor, features: Features) -> Any:
    if isinstance(step.description_, TablePreprocessing):
        names = getattr(step, "feature_names_in_", [f"x{at}" for at in range(len(features))])
        return of_description(step.description_, dict(zip(names, features, strict=True)))
    return of_sparse(
        step.description_, [as_number(features[at]) for at in step.description_.indices]
    )


def _pipeline(step: pipeline.Pipeline, features: Features) -> Features:
    for inner in active_steps(step):
        features = transformed(inner, features)
    return features


def _side_by_side(step: Any, features: Features) -> Iterator[Feature]:
    for name, inner, places in branches(step):
        weight = (step.transformer_weights or {}).get(name)
        for feature in transformed(inner, [features[at] for at in places]):
            yield feature if weight is None else _mapped(feature, lambda x, w=weight: x * w)


def _mapped(feature: Feature, change: Callable[..., Number]) -> Feature:
    if not isinstance(feature, Coded):
        return change(as_number(feature))
    unusual = {slot: change(value) for slot, value in feature.unusual.items()}
    return replace(feature, unusual=unusual, usual=change(feature.usual))


def _each(change: Callable[[Any, int, Number], Number]) -> Callable[[Any, Features], Features]:
    """Make a step of a function of the transformer, a column's place and its value."""

    def step(transformer: Any, features: Features) -> Features:
        return [_mapped(one, partial(change, transformer, at)) for at, one in enumerate(features)]

    return step


def _standard(step: Any, at: int, x: Number) -> Number:
    return (x - (step.mean_[at] if step.with_mean else 0)) / (
        step.scale_[at] if step.with_std else 1
    )


def _robust(step: Any, at: int, x: Number) -> Number:
    x = x - step.center_[at] if step.with_centering else x
    return x / step.scale_[at] if step.with_scaling else x


def _min_max(step: Any, at: int, x: Number) -> Number:
    x = x * step.scale_[at] + step.min_[at]
    return v.clipped(x, *step.feature_range) if step.clip else x


def _max_abs(step: Any, at: int, x: Number) -> Number:
    return v.clipped(x / step.scale_[at], -1, 1) if step.clip else x / step.scale_[at]


def _power(step: preprocessing.PowerTransformer, features: Features) -> Features:
    def box_cox(x: Number, power: float) -> Number:
        log = _FUNCTIONS[np.log](x)
        return log if abs(power) < np.spacing(1.0) else v.expm1(log * power) / power

    def changed(step: Any, at: int, x: Number) -> Number:
        power = step.lambdas_[at]
        if step.method == "box-cox":
            return box_cox(x, power)
        return v.where(x < 0, -box_cox(1 - x, 2 - power), box_cox(1 + x, power))

    if step.standardize:
        raise ValueError(
            "a PowerTransformer that standardizes cannot be exported, as it keeps its means "
            "private; use PowerTransformer(standardize=False) and then StandardScaler()"
        )
    return _each(changed)(step, features)


def _polynomial(step: preprocessing.PolynomialFeatures, features: Features) -> Iterator[Feature]:
    numbers = list(map(as_number, features))
    for powers in step.powers_:
        factors = [numbers[at] for at in np.repeat(np.arange(powers.size), powers)]
        yield reduce(mul, factors) if factors else Sum(np.ones(1)).outputs()[0]


def _normalizer(step: preprocessing.Normalizer, features: Features) -> Features:
    numbers = list(map(as_number, features))
    if step.norm == "l2":
        norm = v.function("sqrt", v.total([x * x for x in numbers]))
    else:
        norm = (v.total if step.norm == "l1" else v.largest)(
            [v.function("abs", x) for x in numbers]
        )
    norm = v.where(norm <= 0, 1.0, norm)
    return [x / norm for x in numbers]


def _projection(step: Any, features: Features) -> Features:
    axes = step.components_
    if getattr(step, "whiten", False):
        axes = axes / np.maximum(np.sqrt(step.explained_variance_), np.spacing(1.0))[:, None]
    centre = getattr(step, "mean_", np.zeros(len(features)))
    return weighted(features, axes, -axes @ centre).outputs()


_FUNCTIONS: dict[Any, Callable[[Number], Number]] = {
    np.absolute: partial(v.function, "abs"),
    np.exp: partial(v.function, "exp"),
    np.expm1: v.expm1,
    np.log: lambda x: v.function("log", v.where(x <= 0, np.nan, x)),
    np.log1p: lambda x: v.function("log", 1 + v.where(x <= -1, np.nan, x)),
    np.sqrt: lambda x: v.function("sqrt", v.where(x < 0, np.nan, x)),
}


def _function(step: Any, features: Features) -> Features:
    if step.func is None:
        return features
    if step.func not in _FUNCTIONS or step.kw_args:
        raise refuse(step, f" of {getattr(step.func, '__name__', 'this function')}")
    return [_mapped(feature, _FUNCTIONS[step.func]) for feature in features]


def _imputer(step: impute.SimpleImputer, features: Features) -> Iterator[Feature]:
    marker = step.missing_values
    for at in imputed_columns(step):
        feature, fill = features[at], step.statistics_[at]
        takes_text = isinstance(fill, str) and not isinstance(marker, str)
        if isinstance(feature, Column) and (feature.holds_text or takes_text):
            yield Filled(feature, marker, fill)
        elif isinstance(fill, str) or isinstance(marker, str):
            raise refuse(step, " that mixes text and numbers in one column")
        elif pd.isna(marker):
            yield _mapped(feature, partial(v.filled, fill=fill))
        else:
            yield _mapped(feature, lambda x, fill=fill: v.where(v.equal(x, marker), fill, x))
    if step.add_indicator:
        yield from _indicator(step.indicator_, features)


def _indicator(step: impute.MissingIndicator, features: Features) -> Iterator[Feature]:
    for at in step.features_:
        axis, slots = categorised(features[at], [step.missing_values])
        marked = slots[-1] if pd.isna(step.missing_values) else 0
        yield Coded(axis, dict.fromkeys(np.flatnonzero(slots == marked).tolist(), 1.0))


def _encoded(step: Any, features: Features) -> Iterator[tuple[Categories, Array, Array]]:
    """Yield each column's axis, each slot's place in ``categories_`` or -1, and which are rare."""
    rare = getattr(step, "infrequent_categories_", [None] * len(features))
    for feature, known, infrequent in zip(features, step.categories_, rare, strict=True):
        axis, slots = categorised(feature, known.tolist())
        gaps = pd.isna(known)
        # Of None and NaN, which both may be categories, NaN comes last.
        places = [*np.flatnonzero(~gaps), -1, np.flatnonzero(gaps)[-1] if gaps.any() else -1]
        is_rare = pd.Index(known, dtype=object).isin([] if infrequent is None else infrequent)
        yield axis, np.array(places)[slots], is_rare


def _grouped(is_rare: Array) -> Array:
    """Return each category's code: the frequent ones in order, then one for all the others."""
    return np.where(is_rare, np.count_nonzero(~is_rare), np.cumsum(~is_rare) - 1)


def _one_hot(step: preprocessing.OneHotEncoder, features: Features) -> Iterator[Feature]:
    for at, (axis, places, is_rare) in enumerate(_encoded(step, features)):
        codes, joins = _grouped(is_rare), step.handle_unknown not in ("error", "ignore")
        by_slot = np.append(codes, codes.max() if joins and is_rare.any() else -1)[places]
        # Where the encoder would raise, the row gets no score.
        unknown = np.flatnonzero(places < 0).tolist() if step.handle_unknown == "error" else []
        dropped = None if step.drop_idx_ is None else step.drop_idx_[at]
        slots = pd.Series(by_slot).groupby(by_slot).indices
        for code in range(codes.max() + 1):
            if dropped is None or code != codes[dropped]:
                ones = dict.fromkeys(slots.get(code, ()), 1.0)
                yield Coded(axis, ones | dict.fromkeys(unknown, np.nan))


def _ordinal(step: preprocessing.OrdinalEncoder, features: Features) -> Iterator[Feature]:
    unknown = np.nan if step.handle_unknown == "error" else step.unknown_value
    for known, (axis, places, is_rare) in zip(
        step.categories_, _encoded(step, features), strict=True
    ):
        is_nan = isinstance(known[-1], float | np.floating) and np.isnan(known[-1])
        grouped = _grouped(is_rare[: known.size - is_nan])
        codes = [*grouped, *[step.encoded_missing_value] * bool(is_nan), unknown]
        yield Coded(axis, dict(enumerate(np.array(codes, dtype=np.float64)[places])))


def _target(step: preprocessing.TargetEncoder, features: Features) -> Iterator[Feature]:
    means, encodings = np.ravel(step.target_mean_), iter(step.encodings_)
    for axis, places, _ in _encoded(step, features):
        for mean in means:
            yield Coded(axis, dict(enumerate(np.append(next(encodings), mean)[places])))


def _discretizer(step: preprocessing.KBinsDiscretizer, features: Features) -> Iterator[Feature]:
    for feature, edges in zip(features, step.bin_edges_, strict=True):
        # Its bins are closed below, and ours above.
        axis = Bins(as_number(feature), np.nextafter(edges[1:-1].astype(np.float64), -np.inf))
        bins, missing = range(axis.size - 1), {axis.size - 1: np.nan}
        if step.encode == "ordinal":
            yield Coded(axis, {at: float(at) for at in bins} | missing)
        else:
            yield from (Coded(axis, {at: 1.0} | missing) for at in bins)


def _selector(step: Any, features: Features) -> Features:
    return [features[at] for at in step.get_support(indices=True)]


_STEPS: dict[type, Callable[[Any, Features], Any]] = {
    TablePreprocessor: _table_preprocessor,
    compose.ColumnTransformer: _side_by_side,
    decomposition.PCA: _projection,
    decomposition.TruncatedSVD: _projection,
    feature_selection.SelectKBest: _selector,
    feature_selection.SelectPercentile: _selector,
    feature_selection.VarianceThreshold: _selector,
    frozen.FrozenEstimator: lambda step, features: transformed(step.estimator, features),
    impute.MissingIndicator: _indicator,
    impute.SimpleImputer: _imputer,
    pipeline.FeatureUnion: _side_by_side,
    pipeline.Pipeline: _pipeline,
    preprocessing.Binarizer: _each(lambda step, at, x: v.indicator(x > step.threshold)),
    preprocessing.FunctionTransformer: _function,
    preprocessing.KBinsDiscretizer: _discretizer,
    preprocessing.MaxAbsScaler: _each(_max_abs),
    preprocessing.MinMaxScaler: _each(_min_max),
    preprocessing.Normalizer: _normalizer,
    preprocessing.OneHotEncoder: _one_hot,
    preprocessing.OrdinalEncoder: _ordinal,
    preprocessing.PolynomialFeatures: _polynomial,
    preprocessing.PowerTransformer: _power,
    preprocessing.RobustScaler: _each(_robust),
    preprocessing.StandardScaler: _each(_standard),
    preprocessing.TargetEncoder: _target,
}
