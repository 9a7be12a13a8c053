"""Opens what releases 0.1.0 and 0.2.0 stored: model files of formats 1 and 2, and pickles.

Both hold an estimator as its parameters and its fitted attributes of that time, such as ``coef_``,
from which :func:`upgrade` makes its ``Model``. :mod:`structperf._moved` brings pickles here.
"""

from __future__ import annotations

import inspect
from typing import Any

from structperf.baselines.dictionary import Splines, Stumps
from structperf.constraints import AtLeast, AtMost, Parity
from structperf.data.transformer import TablePreprocessor
from structperf.decisions.rules import ClassRule, CutPoints, LabelRule
from structperf.estimators.base import Estimator
from structperf.model.terms import Axis, Term
from structperf.store.decode import Decoder, Node, built, check_known
from structperf.store.estimators import checked, decode_object
from structperf.store.legacy import tables
from structperf.store.legacy.estimators import upgrade_estimator

_KEPT = (AtLeast, AtMost, Axis, ClassRule, CutPoints, LabelRule, Parity, Splines, Stumps, Term)
_RECORDS = {cls.__name__: cls for cls in (*_KEPT, *tables.RECORDS)}


def decode_old(node: Node) -> Any:
    """Return the object in a file of format 1 or 2."""
    return checked(_OldDecoder()(node))


def upgrade(fitted: Estimator | TablePreprocessor) -> None:
    """Replace the fitted attributes of an earlier release by those of this one."""
    if isinstance(fitted, TablePreprocessor):
        tables.upgrade_preprocessor(fitted)
    else:
        upgrade_estimator(fitted)


class _OldDecoder(Decoder):
    """These formats name a record by its class, and hold its fields as "params"."""

    def instance(self, kind: str, node: Node) -> Any:
        if (cls := _RECORDS.get(kind)) is None:
            found = decode_object(kind, node, self)
            if isinstance(found, Estimator | TablePreprocessor) and node["fitted"]:
                upgrade(found)
            return found
        fields = self.entries(node, "params")
        check_known(kind, fields, inspect.signature(cls).parameters)
        found = built(cls, fields)
        return found.upgraded() if isinstance(found, tables.FileModel) else found
