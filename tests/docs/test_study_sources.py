"""The studies' public sources, with a mock in place of scikit-learn's fetcher."""

import sys
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT))

from asv_benchmarks.studies import common, public  # noqa: E402


@pytest.fixture(autouse=True)
def serve(monkeypatch):
    """Return a function that sets one record; any other cannot be reached."""
    records = {}

    def fetch_openml(*, data_id, as_frame, parser):
        if data_id not in records:
            raise URLError("no network")
        return records[data_id]

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch_openml)
    monkeypatch.delenv("STRUCTPERF_DATA", raising=False)
    common.datasets.cache_clear()
    yield lambda name, X, y: records.update({public.SOURCES[name].data_id: Bunch(data=X, target=y)})
    common.datasets.cache_clear()


def numbers(n, d):
    return pd.DataFrame(np.arange(n * d).reshape(n, d) % 7, columns=[f"V{i + 1}" for i in range(d)])


def labels(sizes, names=None):
    return pd.Series(
        np.repeat(names or range(1, len(sizes) + 1), sizes).astype(str), dtype="category"
    )


def test_without_a_folder_a_set_is_fetched(serve):
    X = numbers(11183, 6)
    serve("mammography", X, labels([260, 10923], [1, -1]))
    data = common.datasets().load("mammography")
    np.testing.assert_array_equal(data.X, X)
    np.testing.assert_array_equal(data.y, np.arange(11183) < 260)
    assert data.test is data.categorical is data.group is data.amount is None


@pytest.mark.parametrize(
    "shape, sizes, cause",
    [
        ((11183, 7), [10923, 260], r"shape is \(11183, 7\), not \(11183, 6\)"),
        ((11183, 6), [260, 10923], r"labels count \(260, 10923\)"),
        ((11183, 6), [10922, 261], r"labels count \(10922, 261\)"),
    ],
)
def test_another_set_is_refused(serve, shape, sizes, cause):
    serve("mammography", numbers(*shape), labels(sizes))
    with pytest.raises(SystemExit, match=f"mammography .OpenML data set 310.*{cause}"):
        public.load("mammography")


def test_what_cannot_be_loaded_is_named(capsys, monkeypatch, tmp_path):
    with pytest.raises(SystemExit, match=r"letter .* could not be fetched.*no network"):
        public.load("letter")
    for call in (lambda: public.load("mq2008"), lambda: public.letor_fold(1)):
        with pytest.raises(SystemExit, match=r"cannot fetch mq2008.*STRUCTPERF_DATA"):
            call()
    assert common.available(["spambase", "reuters", "letter"]) == ["spambase", "letter"]
    assert "reuters" in capsys.readouterr().err

    monkeypatch.setenv("STRUCTPERF_DATA", str(tmp_path))
    common.datasets.cache_clear()
    with pytest.raises(SystemExit, match=r"no load\.py"):
        common.datasets()
    (tmp_path / "load.py").write_text("def names(): return ['reuters']")
    assert common.available(["spambase", "reuters"]) == ["reuters"]


def test_adult_gets_codes_gaps_groups_and_its_test_rows_last(serve):
    X, row = numbers(48842, 14), np.arange(48842)
    X["V1"], X["V2"] = row, pd.Categorical(np.where(row % 2, "Private", None))
    X["V10"] = pd.Categorical(np.where(row % 3, "Male", "Female"), ["Male", "Female"])
    serve("adult", X, labels([11687, 37155], [">50K", "<=50K"]))
    data = public.load("adult")
    row = data.X[:, data.features.index("age")]
    np.testing.assert_array_equal(data.test, row < 16281)
    np.testing.assert_array_equal(data.y, row < 11687)
    np.testing.assert_array_equal(data.group, row % 3 > 0)
    np.testing.assert_array_equal(np.isnan(data.X[:, 1]), row % 2 == 0)
    assert np.array(data.features)[data.categorical].tolist() == ["workclass", "sex"]


def test_many_labels_become_an_indicator(serve):
    ones = np.arange(593 * 6).reshape(593, 6) < 1108
    y = pd.DataFrame(np.where(ones, "TRUE", "FALSE"), columns=list("abcdef"), dtype="category")
    serve("ml_emotions", numbers(593, 72), y)
    data = public.load("ml_emotions")
    np.testing.assert_array_equal(data.y, ones)
    assert data.topics == list("abcdef") and data.test.sum() == 202


def test_rare_classes_are_dropped_or_merged(serve):
    serve("shuttle", numbers(58000, 9), labels([45586, 50, 171, 8903, 3267, 10, 13]))
    serve("wine_white", numbers(4898, 11), labels([20, 163, 1457, 2198, 880, 175, 5]))
    assert np.bincount(public.load("shuttle").y).tolist() == [45586, 50, 171, 8903, 3267]
    assert np.bincount(public.load("wine_white").y)[-1] == 180


def test_cardiotocography_loses_the_columns_that_give_its_class_away(serve):
    X = numbers(2126, 35).assign(V5=130, V25=np.arange(2126) % 3 - 1)
    y = labels([384, 579, 53, 81, 72, 332, 252, 107, 69, 197])
    serve("cardiotocography", X, y)
    assert public.load("cardiotocography").features == [f"V{i}" for i in range(5, 26)]
    serve("cardiotocography", X.iloc[:, 1:], y)
    with pytest.raises(SystemExit, match="heart rate"):
        public.load("cardiotocography")


def test_the_fairness_sets_get_their_groups(serve):
    black = np.arange(5278) % 2
    names = "sex age juv_fel_count juv_misd_count juv_other_count priors_count c_charge_degree_M"
    X = numbers(5278, 7).set_axis(names.split(), axis=1)
    X["race_African-American"] = pd.Categorical(black.astype(str))
    serve("compas", X, labels([2795, 2483], [0, 1]))
    np.testing.assert_array_equal(public.load("compas").group == 0, black)

    share = np.arange(1994) % 10 / 100
    X = numbers(1994, 98).assign(racepctblack=share, state=1, communityname="a", police=np.nan)
    serve("communities_crime", X, pd.Series(np.repeat([0.25, 0.26], [1341, 653])))
    np.testing.assert_array_equal(public.load("communities_crime").group, share[1:] > 0.06)


def test_the_business_sets_get_their_positives_and_amounts(serve):
    serve("magic", numbers(19020, 10), labels([12332, 6688], ["g", "h"]))
    serve("bank_marketing", X := numbers(45211, 16), labels([39922, 5289]))
    serve("credit_default", numbers(30000, 23), labels([23364, 6636], [0, 1]))
    assert public.load("magic").y[0] == 1
    np.testing.assert_array_equal(public.load("bank_marketing").amount, X["V6"])
    assert public.load("credit_default").features.index("BILL_AMT1") == 11


@pytest.mark.parametrize("name", public.names())
def test_what_is_expected_of_a_source_is_true_of_the_manuals_copy(datasets, name):
    data, source = datasets.load(name), public.SOURCES[name]
    kept = slice(None)
    if name in ("compas", "thyroid_ann"):  # OpenML has a part of these
        kept = np.isin(data.group, [0, 2]) if name == "compas" else ~data.test
    X, y = data.X[kept], data.y[kept]
    assert X.shape == source.shape
    assert source.sizes == (tuple(np.bincount(y)) if y.ndim == 1 else (y.shape[1], y.sum()))
    assert source.n_test == (0 if data.test is None else data.test[kept].sum())
    assert not source.features or source.features.split() == data.features


def test_the_manual_gives_every_source():
    page = (ROOT / "docs" / "quality.md").read_text(encoding="utf-8")
    found = {line.split("`")[1]: line for line in page.splitlines() if line.startswith("| `")}
    assert [
        n for n, s in public.SOURCES.items() if f"| {s.data_id} |" not in found.get(n, "")
    ] == []
