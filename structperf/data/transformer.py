"""The preprocessing of the command line, as a scikit-learn transformer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from structperf._moved import upgrade
from structperf._typing import Array, Bools, Matrix
from structperf.data.encoding import Encoding
from structperf.data.sparse import SparseMismatches, SparsePreprocessing, fit_sparse
from structperf.io.errors import Notify, listing, silent
from structperf.model import cells
from structperf.model.inference import place
from structperf.model.mismatch import Mismatches
from structperf.model.raw import RawTable
from structperf.model.schema import Schema, warn

if TYPE_CHECKING:
    from structperf.data.training import Dataset


class TablePreprocessor(TransformerMixin, BaseEstimator):
    """Turn a raw table into features, as ``structperf fit`` does.

    Numbers and dates are scaled to mean 0 and variance 1, and an empty cell gets the training
    median. Text and booleans get one 0/1 feature for each category, whatever its letter case; a
    category that training did not see gets none. Empty columns and identifiers are left out. A
    sparse matrix stays sparse: each column is divided by its largest absolute value.

    ``transform`` finds the columns of a frame by name, and ignores any others.

    Parameters
    ----------
    scale : bool
        Whether to scale the numbers.
    categorical : list of str or int, optional
        Columns to take as categories, whatever they hold: 250.1 is then not 250.10. A pandas
        column of the dtype ``category`` always holds categories.
    sparse_output : bool or "auto"
        "auto" is sparse where the training features would be mostly zeros and large.
    warn : bool or "auto"
        "auto" warns of columns left out, and of new rows that clearly differ from those of
        training. True also warns of any one unseen category, filled cell or far value.
    text : list of str or int, optional
        Columns of free text, which get the tf-idf of the words and pairs of words that several
        texts have.
    special_values : list or dict, optional
        Numbers that are codes, for all columns or by column. Each gets a 0/1 feature.

    Attributes
    ----------
    encoding_ : Encoding or SparsePreprocessing
        The schema, fills, means, scales, categories and vocabularies.
    sparse_output_ : bool
    n_features_in_, feature_names_in_
    """

    encoding_: Encoding | SparsePreprocessing

    def __init__(
        self,
        scale: bool = True,
        categorical: Sequence[str | int] | None = None,
        sparse_output: bool | str = "auto",
        warn: bool | str = "auto",
        *,
        text: Sequence[str | int] | None = None,
        special_values: Any = None,
    ) -> None:
        self.scale = scale
        self.categorical = categorical
        self.sparse_output = sparse_output
        self.warn = warn
        self.text = text
        self.special_values = special_values

    def fit(self, X: Matrix, y: object = None) -> Self:
        for name in ("sparse_output", "warn"):
            if getattr(self, name) not in (True, False, "auto"):
                raise ValueError(f"{name} must be a bool or 'auto', got {getattr(self, name)!r}")
        if sparse.issparse(X):
            if self.categorical or self.text or self.special_values:
                raise ValueError("categorical, text and special_values are not for a sparse matrix")
            X = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
            self.encoding_, self.sparse_output_ = fit_sparse(X, self.scale), True
            return self
        table = RawTable(X)
        names = table.names or [f"x{j}" for j in range(table.width)]
        categorical, text = (self._places(name, names) for name in ("categorical", "text"))
        if table.numbers is None:
            X = {}
            for j, name in enumerate(names):
                column = table.column(cells.ColumnIndex(names).find(name) if name in X else j)
                if j not in {*categorical, *text}:
                    stored = cells.stored_as(column)
                    categorical += [j] * (stored == "category")
                    if stored == "text" and cells.holds_numbers(column):
                        column = cells.to_numbers(column, name)
                X[name] = column
        found = Schema.infer(
            X,
            categorical=categorical,
            text=text,
            special_values=self.special_values,
            report=warn if self.warn else silent,
        )
        columns = Schema(found.fields, table.names is not None).read(X, check=False)
        return self._hold(Encoding.fit(columns, self.scale), table.n_rows)

    def transform(self, X: Matrix) -> Matrix:
        check_is_fitted(self, "encoding_")
        encoding = self.encoding_
        if isinstance(encoding, SparsePreprocessing):
            X = validate_data(self, X, accept_sparse="csr", reset=False)
            if self.warn is True:
                strange = SparseMismatches(encoding.layout, X.shape[1])
                strange.add(X)
                strange.report(warn)
            return encoding.transform(X)
        columns = encoding.schema.read(X, check=self.warn == "auto")
        if self.warn is True:
            mismatches = Mismatches(encoding.schema, strict=True)
            mismatches.add(columns)
            for remark in [*encoding.remarks(columns), *mismatches.remarks()]:
                warn(remark)
        return encoding.features(columns, dense=not self.sparse_output_)

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature; for a sparse matrix, the number of its column."""
        if isinstance(self.encoding_, SparsePreprocessing):
            return self.encoding_.feature_names
        return self.encoding_.feature_names()

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Return the name of each feature: ``column``, ``column=category`` or ``column:term``."""
        check_is_fitted(self, "encoding_")
        numbered = [f"x{at}" for at in range(self.n_features_in_)]
        names = list(getattr(self, "feature_names_in_", numbered))
        given = names if input_features is None else list(input_features)
        if len(given) != len(names):
            raise ValueError(f"input_features should have length equal to {len(names)}")
        if hasattr(self, "feature_names_in_") and given != names:
            raise ValueError("input_features is not equal to feature_names_in_")
        if isinstance(self.encoding_, SparsePreprocessing):
            return np.array(given, dtype=object)[self.encoding_.indices]
        return np.array(self.encoding_.feature_names(given), dtype=object)

    def restrict(self, used: Bools) -> Self:
        """Forget the columns and categories behind the features that a model has not ``used``."""
        if isinstance(self.encoding_, Encoding):
            self.encoding_ = self.encoding_.restricted(used)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _places(self, parameter: str, names: Sequence[str]) -> list[int]:
        given, index = getattr(self, parameter), cells.ColumnIndex(names)
        given = [] if given is None else [given] if isinstance(given, str) else given
        return [index.find(x) if isinstance(x, str) else place(parameter, x, names) for x in given]

    def _hold(self, encoding: Encoding, n_rows: int) -> Self:
        if not encoding.places.size:
            raise ValueError("no column is left to learn from")
        self.encoding_, self.n_features_in_ = encoding, len(encoding.schema)
        self.__dict__.pop("feature_names_in_", None)
        if encoding.schema.named:
            self.feature_names_in_ = np.array(encoding.schema.names, dtype=object)
        auto = self.sparse_output == "auto"
        self.sparse_output_ = not encoding.is_dense(n_rows) if auto else bool(self.sparse_output)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        upgrade(self)


def preprocessor_for(data: Dataset, scale: bool) -> TablePreprocessor:
    """Return an unfitted preprocessor that types the frame of a file as its reader did."""
    names, special = set(getattr(data.X, "columns", ())), data.typing.special_values
    if isinstance(special, dict):
        special = {name: codes for name, codes in special.items() if name in names}
    text = [name for name in data.typing.text if name in names] or None
    return TablePreprocessor(scale, warn=False, text=text, special_values=special)


def fit_features(data: Dataset, scale: bool, report: Notify) -> tuple[TablePreprocessor, Matrix]:
    """Return the fitted preprocessor of a training file, and the features of its rows."""
    step = preprocessor_for(data, scale)
    if sparse.issparse(data.X):
        X = step.fit_transform(data.X)
    elif data.schema is None:
        encoding = data.X.fit_encoding(scale, report)
        step, X = step._hold(encoding, data.X.n_rows), data.X.transform(encoding)
    else:
        columns = data.schema.read(data.X, check=False)
        encoding = Encoding.fit(columns, scale)
        X = encoding.features(columns, not step._hold(encoding, columns.n_rows).sparse_output_)
        for remark in encoding.remarks(columns):
            report(remark)
    if isinstance(step.encoding_, Encoding):
        fields = step.encoding_.schema.fields
        if coded := [field.name for field in fields if field.kind in ("category", "flag")]:
            report(f"one-hot coded as text: {listing(coded, 20)}")
    # From two cells in three, a dense array is the smaller as well as the quicker.
    is_full = sparse.issparse(X) and 3 * X.nnz >= 2 * X.shape[0] * X.shape[1]
    return step.set_params(warn="auto"), X.toarray() if is_full else X
