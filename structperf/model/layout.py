"""How a training file was written, so that later files are read in the same way."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from structperf._typing import Floats, Indices
from structperf.io.errors import count


@dataclass(frozen=True)
class Layout:
    """The columns of a training table, their roles, and the file's dialect.

    Attributes
    ----------
    targets : list of str
        Several where a row may carry several labels; none for a model trained in Python.
    separator : str or None
        None unless the file was CSV.
    decimals : dict or None
        The decimal mark of each column that showed one. None in a model of format 1.
    trailing : int
        The empty fields at the end of every row, which a trailing separator leaves.
    title_digests : list of str
        Of a file with no header, the :func:`title_digest` of each row skipped above the table.
    roles : dict
        The column for each of the estimator's keywords, such as ``amount``.
    """

    columns: list[str]
    header: bool = True
    targets: list[str] = field(default_factory=list)
    qid: str | None = None
    separator: str | None = None
    quoting: bool = True
    decimals: dict[str, str] | None = field(default_factory=dict)
    trailing: int = 0
    title_digests: list[str] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)

    def names_by_position(self, n_fields: int, n_empty: int = 0) -> list[str]:
        """Return the names of a headerless table's columns, which may lack the target.

        The last ``n_empty`` fields are empty in every row. They are columns all the same, unless
        the training file had them too or there is no other way to make the count fit.
        """
        without_target = [name for name in self.columns if name not in self.targets]
        doubtful = n_empty and n_fields == len(self.columns) and self.columns[-1] in without_target
        if doubtful and self.decimals is None:
            raise ValueError(
                "the last field of every row is empty, so it may be a column or follow a trailing "
                "separator; this model is too old to tell, so fit it again"
            )
        for extra in (self.trailing, *range(n_empty + 1)):
            for names in (self.columns, without_target):
                if extra <= n_empty and n_fields - extra == len(names):
                    return names
        raise ValueError(
            f"found {count(n_fields, 'column')}; the model was trained without a header, "
            f"so it needs the same {len(self.columns)}, or all but the target"
        )


@dataclass(frozen=True, eq=False)
class SparseLayout:
    """An SVM-light training file. Column j of the model's schema is the feature written as j.

    ``indices`` are the features that occurred, and ``limits`` bound their absolute values in
    training, which serves only to warn.
    """

    index_base: int
    indices: Indices
    limits: Floats | None = None


def title_digest(first_cell: str) -> str:
    """Return enough to know a title row again, and too little to tell what it said."""
    return hashlib.sha256(first_cell.encode(errors="replace")).hexdigest()[:6]
