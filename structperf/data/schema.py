"""What training settled about a table, so that later files are read in the same way."""

from __future__ import annotations

from dataclasses import dataclass

from structperf.io.errors import count
from structperf.model.layout import title_digest


@dataclass(frozen=True)
class FileSchema:
    """The columns of a training table, their roles, and how the file was written.

    Attributes
    ----------
    separator : str or None
        None if the file was Parquet.
    decimals : dict or None
        The decimal mark of each column that showed one. None in a model of format 1.
    trailing : int
        The empty fields at the end of every row, which a trailing separator leaves.
    titles : list of str or None
        The first cell of each row that was skipped above the table.
    more_targets : list of str or None
        The columns of the other labels, where a row may carry several.
    roles : dict or None
        The column for each of the estimator's keywords, such as ``amount``.
    """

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

    @property
    def title_digests(self) -> list[str]:
        return list(map(title_digest, self.titles or ()))

    @property
    def targets(self) -> list[str]:
        return [self.target, *(self.more_targets or ())]

    def names_by_position(self, n_fields: int, n_empty: int = 0) -> list[str]:
        """Return the names of a headerless table's columns, which may lack the target.

        The last ``n_empty`` fields are empty in every row. They are columns all the same, unless
        the training file had them too or there is no other way to make the count fit.
        """
        without_target = [name for name in self.columns if name not in self.targets]
        doubtful = n_empty and n_fields == len(self.columns) and self.target != self.columns[-1]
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


Schema = FileSchema
