"""What each of scikit-learn's transformers makes of some features, as expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import mul
from typing import Any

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
from sklearn.feature_extraction import text

from structperf._typing import Array
from structperf.adapters.features import (
    Categorical,
    CodedFeature,
    Feature,
    Features,
    Inexpressible,
    Selected,
    as_number,
    categorised,
    imputed,
    refuse,
    terms_of,
    weighted,
)
from structperf.adapters.inputs import active_steps, branches, imputed_columns
from structperf.data.encoding import Encoding
from structperf.data.transformer import TablePreprocessor
from structperf.model import expressions as e
from structperf.model.expressions import Column, Number
from structperf.model.terms import Axis, Sum
from structperf.model.text import Analyzer, Vocabulary


def transformed(step: Any, features: Features) -> Features:
    """Return what a fitted transformer makes of some features."""
    if type(step) not in _STEPS:  # a subclass may do anything
        raise refuse(step)
    found = _STEPS[type(step)](step, features)
    return found if isinstance(found, Selected) else list(found)


def _table_preprocessor(step: TablePreprocessor, features: Features) -> Features:
    encoding = step.encoding_
    if not isinstance(encoding, Encoding):
        if isinstance(features, Selected) and features.scales is None:
            return Selected(encoding.indices, encoding.scales)
        kept = (e.filled(as_number(features[at]), 0.0) for at in encoding.indices)
        return [x / scale for x, scale in zip(kept, encoding.scales, strict=True)]
    found = list[Feature]()
    for at, place in enumerate(encoding.numbers.tolist()):
        value = as_number(features[place])
        for code in encoding.schema.special_values.get(place, ()):
            value = e.where(e.equal(value, code), np.nan, value)
        found.append((e.filled(value, encoding.fill[at]) - encoding.mean[at]) / encoding.scale[at])
    for one_hot in encoding.one_hots:
        known = [value for value in one_hot.values if value is not None]
        axis, slots = categorised(features[one_hot.place], known)
        places, by_slot = iter(range(len(known))), pd.Series(slots).groupby(slots).indices
        own = [slots[-1]] * one_hot.missing
        own += [-1 if value is None else next(places) for value in one_hot.values]
        found += [CodedFeature(axis, dict.fromkeys(by_slot.get(slot, ()), 1.0)) for slot in own]
    for place, vocabulary in encoding.texts:
        found += terms_of(features[place], vocabulary)
    return found


def _vectorizer(step: text.CountVectorizer, features: Features) -> Features:
    own = (step.analyzer, step.tokenizer, step.preprocessor, step.strip_accents)
    if any(map(callable, own)) or step.input != "content":
        raise refuse(step, " that calls a function or reads files")
    words = step.analyzer == "word"
    analyzer = Analyzer(
        step.analyzer,
        tuple(step.ngram_range),
        bool(step.lowercase),
        step.strip_accents or None,
        step.token_pattern if words else "",
        tuple(sorted(step.get_stop_words() or ())) if words else (),
    )
    terms = tuple(step.get_feature_names_out())
    idf = step.idf_ if getattr(step, "use_idf", False) else np.ones(len(terms))
    frequency: Any = "log" if getattr(step, "sublinear_tf", False) else "count"
    vocabulary = Vocabulary(
        terms,
        idf.astype(np.float64),
        analyzer,
        "binary" if step.binary else frequency,
        getattr(step, "norm", None),
    )
    return terms_of(features[0], vocabulary)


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
    if not isinstance(feature, CodedFeature):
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
    return e.clipped(x, *step.feature_range) if step.clip else x


def _max_abs(step: Any, at: int, x: Number) -> Number:
    return e.clipped(x / step.scale_[at], -1, 1) if step.clip else x / step.scale_[at]


def _power(step: preprocessing.PowerTransformer, features: Features) -> Features:
    def box_cox(x: Number, power: float) -> Number:
        log = _FUNCTIONS[np.log](x)
        return log if abs(power) < np.spacing(1.0) else e.expm1(log * power) / power

    def changed(step: Any, at: int, x: Number) -> Number:
        power = step.lambdas_[at]
        if step.method == "box-cox":
            return box_cox(x, power)
        return e.where(x < 0, -box_cox(1 - x, 2 - power), box_cox(1 + x, power))

    if step.standardize:
        raise Inexpressible(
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
        norm = e.function("sqrt", e.total([x * x for x in numbers]))
    else:
        norm = (e.total if step.norm == "l1" else e.largest)(
            [e.function("abs", x) for x in numbers]
        )
    norm = e.where(norm <= 0, 1.0, norm)
    return [x / norm for x in numbers]


def _projection(step: Any, features: Features) -> Features:
    axes = step.components_
    if getattr(step, "whiten", False):
        axes = axes / np.maximum(np.sqrt(step.explained_variance_), np.spacing(1.0))[:, None]
    centre = getattr(step, "mean_", np.zeros(len(features)))
    return weighted(features, axes, -axes @ centre).outputs()


_FUNCTIONS: dict[Any, Callable[[Number], Number]] = {
    np.absolute: partial(e.function, "abs"),
    np.exp: partial(e.function, "exp"),
    np.expm1: e.expm1,
    np.log: lambda x: e.function("log", e.where(x <= 0, np.nan, x)),
    np.log1p: lambda x: e.function("log", 1 + e.where(x <= -1, np.nan, x)),
    np.sqrt: lambda x: e.function("sqrt", e.where(x < 0, np.nan, x)),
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
        if isinstance(feature, Categorical) or (isinstance(feature, Column) and takes_text):
            yield imputed(feature, marker, fill)
        elif isinstance(fill, str) or isinstance(marker, str):
            raise refuse(step, " that mixes text and numbers in one column")
        elif pd.isna(marker):
            yield _mapped(feature, partial(e.filled, fill=fill))
        else:
            yield _mapped(feature, lambda x, fill=fill: e.where(e.equal(x, marker), fill, x))
    if step.add_indicator:
        yield from _indicator(step.indicator_, features)


def _indicator(step: impute.MissingIndicator, features: Features) -> Iterator[Feature]:
    for at in step.features_:
        axis, slots = categorised(features[at], [step.missing_values])
        marked = slots[-1] if pd.isna(step.missing_values) else 0
        yield CodedFeature(axis, dict.fromkeys(np.flatnonzero(slots == marked).tolist(), 1.0))


def _encoded(step: Any, features: Features) -> Iterator[tuple[Axis, Array, Array]]:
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
                yield CodedFeature(axis, ones | dict.fromkeys(unknown, np.nan))


def _ordinal(step: preprocessing.OrdinalEncoder, features: Features) -> Iterator[Feature]:
    unknown = np.nan if step.handle_unknown == "error" else step.unknown_value
    for known, (axis, places, is_rare) in zip(
        step.categories_, _encoded(step, features), strict=True
    ):
        is_nan = isinstance(known[-1], float | np.floating) and np.isnan(known[-1])
        grouped = _grouped(is_rare[: known.size - is_nan])
        codes = [*grouped, *[step.encoded_missing_value] * bool(is_nan), unknown]
        yield CodedFeature(axis, dict(enumerate(np.array(codes, dtype=np.float64)[places])))


def _target(step: preprocessing.TargetEncoder, features: Features) -> Iterator[Feature]:
    means, encodings = np.ravel(step.target_mean_), iter(step.encodings_)
    for axis, places, _ in _encoded(step, features):
        for mean in means:
            yield CodedFeature(axis, dict(enumerate(np.append(next(encodings), mean)[places])))


def _discretizer(step: preprocessing.KBinsDiscretizer, features: Features) -> Iterator[Feature]:
    for feature, edges in zip(features, step.bin_edges_, strict=True):
        # Its bins are closed below, and ours above.
        axis = Axis(as_number(feature), np.nextafter(edges[1:-1].astype(np.float64), -np.inf))
        bins, missing = range(axis.size - 1), {axis.size - 1: np.nan}
        if step.encode == "ordinal":
            yield CodedFeature(axis, {at: float(at) for at in bins} | missing)
        else:
            yield from (CodedFeature(axis, {at: 1.0} | missing) for at in bins)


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
    preprocessing.Binarizer: _each(lambda step, at, x: e.indicator(x > step.threshold)),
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
    text.CountVectorizer: _vectorizer,
    text.TfidfVectorizer: _vectorizer,
}
