"""The format's own names for the library's records and their fields.

Code can be moved and renamed: only the right-hand sides here follow it. A name that a file holds
never changes.
"""

from __future__ import annotations

import inspect
from functools import cache
from importlib import import_module
from typing import NamedTuple

# The type in a file: its class, and its fields. "a=b" is the entry a, held in the attribute b.
_RECORDS = {
    "model": (
        "model.model.Model",
        "task labels schema intercept terms calibration rule score=reported training=provenance "
        "file=layout",
    ),
    "schema": ("model.schema.Schema", "named columns=fields"),
    "column": (
        "model.fields.Field",
        "name kind categories ordered matching special_values profile",
    ),
    "number_columns": ("model.fields.NumberFields", "count=width names"),
    "profile": (
        "model.profile.Profile",
        "shares rows=n_rows edges low high typical_size=size singletons row_shares=unweighted",
    ),
    "table": ("model.terms.Term", "name axes values importance standard_errors"),
    "stated_table": (
        "model.revision.StatedTerm",
        "name axes values importance standard_errors shares",
    ),
    "card_column": ("model.card.CardTerm", "name axes values lines rows shares positives"),
    "point_scale": ("model.provenance.PointScale", "pdo base_points base_odds"),
    "axis": ("model.terms.Axis", "input=column edges categories special_values"),
    "linear": ("model.terms.Linear", "inputs coefficients=coef scales"),
    "text": ("model.text.TextTerm", "column vocabulary coefficients=coef"),
    "vocabulary": ("model.text.Vocabulary", "terms idf analyzer frequency norm"),
    "analyzer": (
        "model.text.Analyzer",
        "unit ngram_range lowercase strip_accents token_pattern stop_words",
    ),
    "cell": ("model.expressions.Column", "column=place"),
    "operation": ("model.expressions.Op", "name arguments=args"),
    "sum": ("model.terms.Sum", "intercept terms"),
    "output": ("model.terms.Output", "of=sum index=place"),
    "calibration": (
        "decisions.calibration.Calibration",
        "link slope offset knots levels odds_factor floor",
    ),
    "threshold": (
        "decisions.rules.Threshold",
        "cut probabilities groups measure needs_cost slope offset in_log_odds",
    ),
    "class_rule": ("decisions.rules.ClassRule", "offsets costs temperature probabilities columns"),
    "cut_points": ("decisions.rules.CutPoints", "cuts temperature probabilities columns"),
    "label_rule": ("decisions.rules.LabelRule", "thresholds competition k probabilities columns"),
    "training": (
        "model.provenance.Provenance",
        "measure estimator rows=n_rows label_shares held_out",
    ),
    "score_profile": ("model.score_profile.ScoreProfile", "outputs flagged column_means"),
    "revision": (
        "model.revision.Revision",
        "replaced added dropped prior measure before after low high changed rows=n_rows reason",
    ),
    "held_out_limit": ("decisions.rules.HeldOutLimit", "limit value low high met"),
    "at_least": ("constraints.AtLeast", "measure level"),
    "at_most": ("constraints.AtMost", "measure level"),
    "parity": ("constraints.Parity", "rate gap"),
    "table_file": (
        "model.layout.Layout",
        "columns header targets query=qid separator quoting decimals trailing title_digests roles",
    ),
    "svmlight_file": ("model.layout.SparseLayout", "index_base indices limits"),
    # Only the section "python" holds the rest.
    "file_model": ("store.file_model.FileModel", ""),
    "scorer": (
        "adapters.opaque.Opaque",
        "estimator columns=width prefers_probabilities outputs",
    ),
    "encoding": ("data.encoding.Encoding", "schema numbers fill mean scale one_hots texts"),
    "one_hot": ("data.encoding.OneHot", "column=place values missing"),
    "sparse_encoding": (
        "data.sparse.SparsePreprocessing",
        "index_base width indices scales limits",
    ),
    "stumps": ("baselines.dictionary.Stumps", "cuts"),
    "splines": ("baselines.dictionary.Splines", "knots"),
}
_KINDS = {f"structperf.{path}": kind for kind, (path, _) in _RECORDS.items()}


class Record(NamedTuple):
    """A type of the format. ``fields`` gives the parameter of ``cls`` that each entry is."""

    kind: str
    cls: type
    fields: dict[str, inspect.Parameter]


@cache
def record_named(kind: str) -> Record | None:
    if kind not in _RECORDS:
        return None
    path, fields = _RECORDS[kind]
    module, _, name = path.rpartition(".")
    cls = getattr(import_module(f"structperf.{module}"), name)
    entries = {field.split("=")[-1]: field.split("=")[0] for field in fields.split()}
    parameters = inspect.signature(cls).parameters
    return Record(kind, cls, {entries.get(name, name): one for name, one in parameters.items()})


def record_of(cls: type) -> Record | None:
    kind = _KINDS.get(f"{cls.__module__}.{cls.__qualname__}")
    return None if kind is None else record_named(kind)


def holds_tuples(field: inspect.Parameter) -> bool:
    """Whether the lists in an entry stand for tuples."""
    is_variadic = field.kind == field.VAR_POSITIONAL
    return is_variadic or any(word in str(field.annotation) for word in ("tuple[", "Sequence["))
