"""Open a model file for a command, whether ``fit`` or Python saved it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from structperf.data.columns import TextColumn
from structperf.data.labels import Classes, Labels
from structperf.data.numbers import NumberColumn
from structperf.data.preprocessing import FramePreprocessing
from structperf.data.schema import Schema
from structperf.io.errors import FileError
from structperf.losses.registry import get_measure
from structperf.metrics.response import fitted_attribute
from structperf.store.file_model import FileModel
from structperf.store.inputs import column_names, holds_text, input_columns
from structperf.store.store import load


@dataclass(frozen=True)
class _KnownColumn(TextColumn):
    """A column whose categories the estimator holds as ``values``, which need not be text."""

    values: tuple[Any, ...] = ()

    def value(self, at: int) -> object:
        return np.nan if self.values[at] == "" else self.values[at]


class _PythonModel(FileModel):
    """An estimator or pipeline that takes named columns as they are, and has its own classes."""

    @property
    def scores_are_probabilities(self) -> bool:
        return not (self.ranks or hasattr(self.estimator, "decision_function"))

    @property
    def positive_column(self) -> int:
        return _positive_column(self.estimator)

    def _why_no_probabilities(self) -> str:
        return "this model gives no probabilities; wrap it in CalibratedRanker before saving it"


def load_file_model(path: str) -> FileModel:
    model = load(path)
    if isinstance(model, FileModel):
        return model
    kind, names = type(model).__name__, column_names(model)
    if not hasattr(model, "predict"):
        raise FileError(f"{path}: this {kind} transforms rows, but does not predict")
    if names is None:
        raise FileError(
            f"{path}: this {kind} was saved from Python without the names of its columns; fit it "
            "to a data frame, or use it through structperf.load"
        )
    numbers, texts = [], []
    for name, known in input_columns(model).items():
        spelt = holds_text(known)
        if known and (spelt or isinstance(known[0], bool | np.bool_)):
            values = (*known, "")  # what an empty cell means is the model's own affair
            keys = [str(value).strip() if spelt else str(value).lower() for value in values]
            texts.append(_KnownColumn(name, keys, spelt, values))
        else:
            numbers.append(NumberColumn(name, 0.0, 0.0, 1.0))
    labels = _labels(model)
    usual = "f1_macro" if isinstance(labels, Classes) else "f1" if labels else "auc"
    return _PythonModel(
        model,
        FramePreprocessing(numbers, list(texts), names),
        fitted_attribute(model, "loss_") or get_measure(usual),
        labels,
        ranks=labels is None,
        schema=Schema(names, header=True, target="", qid=None),
    )


def _labels(model: Any) -> Labels | Classes | None:
    if not hasattr(model, "classes_"):
        return None
    names = list(map(str, np.asarray(model.classes_).tolist()))
    several = fitted_attribute(model, "task_") == "labels" or fitted_attribute(model, "multilabel_")
    if several or len(names) > 2 or fitted_attribute(model, "task_") == "classes":
        return Classes(names, bool(several))
    return Labels(names[1 - _positive_column(model)], names[_positive_column(model)])


def _positive_column(model: Any) -> int:
    positive = fitted_attribute(model, "pos_label_")
    return 0 if positive is not None and positive == getattr(model, "classes_", [None])[0] else 1
