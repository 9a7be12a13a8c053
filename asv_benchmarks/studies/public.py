"""The real data sets from OpenML, through scikit-learn's fetcher, checked by shape and class sizes.

It has the interface of a data folder's ``load.py``. docs/quality.md credits the sets.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn import datasets

from structperf._typing import Array, Bools, Floats

Table = tuple[pd.DataFrame, Any]  # the features, and a series or frame of labels


@dataclass(frozen=True, eq=False)
class Dataset:
    """One set; a field that does not apply to it is None."""

    name: str
    X: Floats
    y: Array  # 0 or 1, class numbers, or an indicator of labels
    features: list[str]
    categorical: Bools | None = None  # the columns that hold category codes
    test: Bools | None = None  # the customary test rows
    topics: list[str] | None = None  # the names of the columns of y
    group: Array | None = None  # a protected attribute, which is in X too
    amount: Floats | None = None


@dataclass(frozen=True)
class Source:
    """An OpenML record, and the set that it must give once ``prepare`` has been applied."""

    data_id: int
    shape: tuple[int, int]
    sizes: tuple[int, ...]  # of the classes; or, of many labels, their number and that of the ones
    n_test: int = 0  # the last rows
    prepare: Callable[[pd.DataFrame, Any], Table] = lambda X, y: (X, y)
    features: str = ""  # names for columns that OpenML numbers
    amount: str = ""
    group: Callable[[pd.DataFrame], pd.Series] | None = None


def _adult(X: pd.DataFrame, y: pd.Series) -> Table:
    """Move the test rows from the front to the end."""
    order = np.roll(np.arange(len(X)), -16281)
    return X.iloc[order], y.iloc[order]


def _shuttle(X: pd.DataFrame, y: pd.Series) -> Table:
    """Drop classes 6 and 7, which have too few rows to split."""
    kept = y.astype(int) <= 5
    return X[kept], y[kept]


def _cardiotocography(X: pd.DataFrame, y: pd.Series) -> Table:
    """Keep the 21 usual inputs. Bookkeeping comes before them, and the class in dummies after."""
    X = X.iloc[:, 4:25]
    if not X.iloc[:, 0].between(100, 170).all() or set(X.iloc[:, -1]) != {-1, 0, 1}:
        raise ValueError("its columns do not run from the heart rate to the tendency")
    return X, y


def _compas(X: pd.DataFrame, y: pd.Series) -> Table:
    """Turn dummies back into categories; race 0 is African-American."""
    X = X.astype(float)
    coded = {"sex": X["sex"], "race": 1 - X["race_African-American"]}
    coded["c_charge_degree"] = X["c_charge_degree_M"]
    counts = ["age", "juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count"]
    return X[counts].join(pd.DataFrame(coded).astype("category")), y


def _communities(X: pd.DataFrame, y: pd.Series) -> Table:
    """Drop identifiers, columns with gaps, and the first row, which the manual's copy lacks."""
    X = X.drop(columns=["state", "county", "community", "communityname", "fold"], errors="ignore")
    return X.dropna(axis=1)[1:], y[1:] > 0.25


_LETTERS = (789, 766, 736, 805, 768, 775, 773, 734, 755, 747, 739, 761, 792)
_LETTERS += (783, 753, 803, 783, 758, 748, 796, 813, 764, 752, 787, 786, 734)
_CREDIT = "LIMIT_BAL SEX EDUCATION MARRIAGE AGE PAY_0 PAY_2 PAY_3 PAY_4 PAY_5 PAY_6 " + " ".join(
    f"{kind}_AMT{month}" for kind in ("BILL", "PAY") for month in range(1, 7)
)
_BANK = (
    "age job marital education default balance housing loan contact day month duration campaign "
    "pdays previous poutcome"
)
_ADULT = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country"
)

SOURCES = {
    "adult": Source(
        1590, (48842, 14), (37155, 11687), 16281, _adult, _ADULT, group=lambda X: X["sex"]
    ),
    "bank_marketing": Source(
        1461,
        (45211, 16),
        (39922, 5289),
        prepare=lambda X, y: (X.astype({"V10": "category"}), y),  # the day of the month
        features=_BANK,
        amount="balance",
    ),
    "cardiotocography": Source(
        1466, (2126, 21), (384, 579, 53, 81, 72, 332, 252, 107, 69, 197), prepare=_cardiotocography
    ),
    "coil2000": Source(298, (9822, 85), (9236, 586), 4000),
    "communities_crime": Source(
        315, (1993, 99), (1340, 653), prepare=_communities, group=lambda X: X["racepctblack"] > 0.06
    ),
    "compas": Source(42192, (5278, 8), (2795, 2483), prepare=_compas, group=lambda X: X["race"]),
    "connect4": Source(40668, (67557, 42), (44473, 16635, 6449)),
    "credit_default": Source(42477, (30000, 23), (23364, 6636), features=_CREDIT),
    "credit_fraud": Source(
        1597,
        (284807, 29),
        (284315, 492),
        prepare=lambda X, y: (X.drop(columns="Time", errors="ignore"), y),
        amount="Amount",
    ),
    "give_me_credit": Source(45577, (150000, 10), (139974, 10026), amount="MonthlyIncome"),
    "letter": Source(6, (20000, 16), _LETTERS, 4000),
    "magic": Source(1120, (19020, 10), (6688, 12332), prepare=lambda X, y: (X, y == "g")),
    "mammography": Source(310, (11183, 6), (10923, 260)),
    "ml_emotions": Source(40589, (593, 72), (6, 1108), 202),
    "ml_scene": Source(40595, (2407, 294), (6, 2585), 1196),
    "ml_yeast": Source(40597, (2417, 103), (14, 10241), 917),
    "optdigits": Source(28, (5620, 64), (554, 571, 557, 572, 568, 558, 558, 566, 554, 562), 1797),
    "pendigits": Source(
        32, (10992, 16), (1143, 1143, 1144, 1055, 1144, 1055, 1056, 1142, 1055, 1055), 3498
    ),
    "shuttle": Source(40685, (57977, 9), (45586, 50, 171, 8903, 3267), 14494, _shuttle),
    "spambase": Source(44, (4601, 57), (2788, 1813)),
    "steel_plates": Source(40982, (1941, 27), (158, 190, 391, 72, 55, 402, 673)),
    "thyroid_ann": Source(40497, (3772, 21), (93, 191, 3488)),
    "wine_white": Source(
        40498,
        (4898, 11),
        (20, 163, 1457, 2198, 880, 180),
        prepare=lambda X, y: (X, y.astype(int).clip(upper=6)),  # the top grade has five rows
    ),
}


def names() -> list[str]:
    """Return the names that :func:`load` accepts."""
    return sorted(SOURCES)


def load(name: str) -> Dataset:
    """Fetch one set, or read it from scikit-learn's cache, and check that it is the one meant."""
    if name not in SOURCES:
        _no_source(name)
    source = SOURCES[name]
    record = f"{name} (OpenML data set {source.data_id})"
    # The faster parser, pandas', fails on the labels TRUE and FALSE.
    parser = "liac-arff" if name.startswith("ml_") else "pandas"
    try:
        fetched = datasets.fetch_openml(data_id=source.data_id, as_frame=True, parser=parser)
    except (OSError, ValueError) as error:
        raise SystemExit(f"{record} could not be fetched: {error}") from error
    try:
        return _dataset(name, source, *source.prepare(fetched.data, fetched.target))
    except (LookupError, ValueError) as error:
        raise SystemExit(f"{record} is not the set that the studies expect: {error}") from error


def letor_fold(k: int) -> NoReturn:
    _no_source("mq2008")


def _no_source(name: str) -> NoReturn:
    raise SystemExit(
        f"scikit-learn cannot fetch {name}; put it in a folder that STRUCTPERF_DATA names, as "
        "docs/quality.md describes"
    )


def _dataset(name: str, source: Source, table: pd.DataFrame, labels: Any) -> Dataset:
    if table.shape != source.shape:
        raise ValueError(f"its shape is {table.shape}, not {source.shape}")
    y = _checked_labels(labels, source.sizes)
    table = table.set_axis(source.features.split() or table.columns, axis=1)
    coded = ~table.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    table = table.assign(**{column: _codes(table[column]) for column in table.columns[coded]})
    return Dataset(
        name,
        np.ascontiguousarray(table, dtype=np.float64),
        y,
        list(table.columns),
        categorical=coded if coded.any() else None,
        test=np.arange(len(y)) >= len(y) - source.n_test if source.n_test else None,
        topics=list(labels.columns) if y.ndim == 2 else None,
        group=source.group(table).to_numpy(np.int8) if source.group else None,
        amount=table[source.amount].to_numpy(np.float64) if source.amount else None,
    )


def _checked_labels(labels: Any, sizes: tuple[int, ...]) -> Array:
    """Number the classes in their names' order. Of two, the second is the positive one."""
    if labels.ndim == 2:
        y = labels.astype(str).map(str.upper).isin(["TRUE", "1"]).to_numpy(np.int64)
        found = (y.shape[1], int(y.sum()))
    else:
        y = np.unique(labels.astype(str), return_inverse=True)[1]
        found = tuple(np.bincount(y).tolist())
    if found != sizes and (len(sizes) == 2 or sorted(found) != sorted(sizes)):
        raise ValueError(f"its labels count {found}, not {sizes}")
    return y


def _codes(column: pd.Series) -> Floats:
    """Number the categories in their sorted order, keeping gaps as NaN."""
    codes = pd.factorize(column.astype(object), sort=True)[0]
    return np.where(codes < 0, np.nan, codes)
