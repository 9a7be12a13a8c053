"""A model's record of its training rows, restated for the columns of a pipeline or a wrapper."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from structperf.adapters.features import Categorical, CodedFeature, Feature, Features
from structperf.model.expressions import Column, Value, affine_form, places_of
from structperf.model.model import Model
from structperf.model.profile import Profile
from structperf.model.schema import Schema

# Undoing a scaling rounds, which must not move a value that lay on an edge to its other side.
_NUDGE = 1e-6


def traced_back(model: Model, features: Features, schema: Schema) -> Model:
    """Return a model of ``features`` with the ``schema`` of the columns that those are made from.

    A column without a profile gets that of a feature which only scales it.
    """
    profiles, own = {}, model.schema.fields
    for at in model.schema.profiled:
        feature, field = features[at], own[at]
        if isinstance(feature, Value) and not (field.is_coded or field.special_values):
            factor, shift, core = affine_form(feature)
            if isinstance(core, Column) and not schema.fields[core.place].profile:
                assert field.profile is not None
                profiles[core.place] = _unscaled(field.profile, factor, shift)
    scores = model.provenance.scores
    if scores is not None and (means := scores.column_means) is not None:
        traced = np.zeros((2, len(schema), means.shape[2]))
        for at in np.flatnonzero(means.any(axis=(0, 2))).tolist():
            places = list(_places(features[at]))
            traced[:, places] += means[:, [at]] / max(len(places), 1)
        scores = replace(scores, column_means=traced)
    provenance = replace(model.provenance, scores=scores)
    return replace(model, schema=schema.with_profiles(profiles), provenance=provenance)


def _places(feature: Feature) -> tuple[int, ...]:
    if isinstance(feature, Categorical):
        return (feature.column.place,)
    return places_of([feature.axis.value if isinstance(feature, CodedFeature) else feature])


def _unscaled(profile: Profile, factor: float, shift: float) -> Profile:
    if (factor, shift) == (1, 0):
        return profile
    span = 0.0 if profile.low is None or profile.high is None else profile.high - profile.low

    def back(value: float, side: int = 1) -> float:
        return (value + side * _NUDGE * min(span or 1.0, 1.0) - shift) / factor

    return replace(
        profile,
        edges=tuple(map(back, profile.edges)),
        low=None if profile.low is None else back(profile.low, -1),
        high=None if profile.high is None else back(profile.high),
        size=None if shift or profile.size is None else profile.size / factor,
        moments=profile.moments and (back(profile.moments[0], 0), profile.moments[1] / factor),
    )


def with_profiles_of(outer: Schema, inner: Model) -> Model:
    """Return a wrapped model with the profiles that its wrapper made of the same columns."""
    own = inner.schema
    if len(outer) != len(own):
        return inner
    pairs = ((j, outer.fields[j], own.fields[j]) for j in outer.profiled)
    profiles = {
        j: field.profile
        for j, field, other in pairs
        if field.profile and replace(field, profile=None) == replace(other, profile=None)
    }
    return replace(inner, schema=own.with_profiles(profiles))
