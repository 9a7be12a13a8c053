"""The report: what it finds, what it keeps to itself, and how a browser shows it."""

import base64
import json
import re
import shutil
from functools import cache
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.stats import ks_2samp
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import roc_auc_score

import structperf as sp
from structperf.cli import main
from structperf.constraints import AtLeast, AtMost, Parity
from structperf.workflows.labelled import Labelled
from structperf.workflows.report.breakdowns import _periods
from structperf.workflows.report.page import percent
from structperf.workflows.report.slices import Slices

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MARKUP = '<script>document.title="x"</script><b>$\\x$ & \x1b日本'


def loans(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.integers(20, 80, n), "debt": rng.normal(size=n).round(2)})
    X[MARKUP] = rng.choice(["north", "south", MARKUP], n)
    risk = (X["age"] - 50) / 20 + 1.5 * X["debt"] + 1.5 * (X[MARKUP] == MARKUP) - 2
    return X, np.where(rng.logistic(size=n) < risk, "<bad>", "good"), risk.to_numpy()


TRAIN, TRAIN_Y, TRAIN_RISK = loans(1500, 0)
X, Y, RISK = loans(1500, 1)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)) % 120, "D")


@cache
def additive():
    return sp.StructGAM(pos_label="<bad>", interactions=[("age", MARKUP)]).fit(TRAIN, TRAIN_Y)


@cache
def full_report():
    limits = [AtLeast("precision", 0.99), AtMost("fpr", 0.5), Parity("selection_rate", 0.01)]
    return sp.report(additive(), X, Y, DAYS, X[MARKUP], constraints=limits, title=MARKUP)


class Page(HTMLParser):
    """The tags of a page, its headings, and the rows of its tables."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.headings, self.rows, self.links, self._into = set(), [], [], [], None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]
        self.rows += [[]] * (tag == "tr")
        self._into = (
            self.headings if tag == "h2" else self.rows[-1] if tag in ("th", "td") else None
        )
        if self._into is not None:
            self._into.append("")

    def handle_endtag(self, tag):
        self._into = None

    def handle_data(self, data):
        if self._into is not None:
            self._into[-1] += data

    def row(self, *start):
        return next(row for row in self.rows if row[: len(start)] == list(start))


def concerns(report):
    return [finding.text for finding in report.findings if finding.status == "concern"]


def test_the_figures_are_those_of_the_rows():
    page, y = Page(full_report().html), Y == "<bad>"
    assert page.headings == [
        *("Findings", "The model", "Performance", "Calibration and net benefit", "Limits"),
        *("By period", "By group", "Weakest segments", "Drift from training", "Terms"),
    ]
    scores, flagged = -additive().decision_function(X), additive().predict(X) == "<bad>"
    assert page.row("Gini")[2] == f"{2 * roc_auc_score(y, scores) - 1:.3f}"
    assert page.row("KS")[2] == f"{ks_2samp(scores[y], scores[~y]).statistic:.3f}"
    assert page.row("precision ≥ 0.99")[1:3] == ["not met", f"{y[flagged].mean():.3f}"]
    assert page.row("fpr ≤ 0.5")[1] == "met"
    march, south = DAYS.month == 3, X[MARKUP] == "south"
    assert page.row("2024-03")[1] == str(march.sum())
    assert page.row("2024-03")[4:6] == [
        f"{roc_auc_score(y[march], scores[march]):.3f}",
        percent(y[march].mean()),
    ]
    group, term = (row for row in page.rows if row[0] == "south")
    assert group[7] == percent(flagged[south].mean())
    assert term[-2:] == [str(south.sum()), percent(y[south].mean())]
    assert [text.split(" is ")[0] for text in concerns(full_report())] == [
        "The limit precision ≥ 0.99",
        "The limit selection_rate gap ≤ 0.01",
    ]


def test_what_is_wrong_is_named():
    rows, y = X.assign(age=X["age"] * 12), Y.copy()
    assert any("“age”" in text for text in concerns(sp.report(additive(), rows, Y)))
    april = np.flatnonzero(DAYS.month == 4)
    y[april] = np.random.default_rng(0).permutation(y[april])
    assert any("below" in t and "2024-04" in t for t in concerns(sp.report(additive(), X, y, DAYS)))
    y = np.where(np.random.default_rng(0).logistic(size=len(X)) < RISK + 1, "<bad>", "good")
    assert any("too low" in text for text in concerns(sp.report(additive(), X, y)))
    assert any("training rows" in t for t in concerns(sp.report(additive(), TRAIN, TRAIN_Y)))


def test_the_weakest_segment_is_found():
    y, south = Y.copy(), np.flatnonzero(X[MARKUP] == "south")
    y[south] = np.random.default_rng(0).permutation(y[south])
    texts = [finding.text for finding in sp.report(additive(), X, y).findings]
    assert any(text.startswith("It is weakest") and "“south”" in text for text in texts)


def test_no_single_row_is_shown():
    rows, groups = X.copy(), np.where(np.arange(len(X)) == 3, "Jane Doe", "others")
    rows.loc[:299, MARKUP] = [f"user{at}@example.com" for at in range(300)]
    rows.loc[:39, "debt"] = 987654.0
    html = sp.report(additive(), rows, Y, sensitive_features=groups).html
    pictures = [
        base64.b64decode(link.split(",")[1]).decode() for link in Page(html).links if link[0] != "#"
    ]
    texts = " ".join(re.findall(r">([^<]*)</text>", "".join(pictures)))
    assert "not seen in training" in html and "far outside" in html
    assert not re.search("@example|Jane|987,?654", re.sub(r"base64,[^\"]*", "", html) + texts)


def test_names_stay_text_and_nothing_is_fetched():
    report = full_report()
    page = Page(report.html)
    assert not page.tags & {"script", "b", "bad", "link", "iframe"}
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert Page(report._repr_html_()).tags == {"iframe"}


GRADES = np.digitize(TRAIN_RISK + np.random.default_rng(0).normal(size=len(TRAIN)), [-2, 0])
FILES = {
    "linear": ("--loss auc --target y --weight w", "Calibration and net benefit"),
    "money": ("--loss value_at_k --param k=0.1 --amount w --target y", "Performance"),
    "per group": (
        "--loss f1 --method plug-in --target y --group g --parity tpr=0.2 --per-group",
        "Limits",
    ),
    "classes": ("--loss f1_macro --method additive --target grade", "Calibration"),
    "labels": ("--loss f1_micro --target y --target old", "Calibration"),
    "ranking": ("--loss ndcg --qid q --target grade", "Weakest segments"),
    "text": ("--loss f1 --text note --target y", "Terms"),
}


@pytest.mark.parametrize("name", FILES)
def test_the_command_takes_every_kind_of_model(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options, heading = FILES[name]
    at = np.arange(len(TRAIN))
    extra = {
        "y": (TRAIN_Y != "good") * 1,
        "w": 1 + at % 7,
        "g": at % 2,
        "q": at // 15,
        "grade": GRADES,
    }
    extra |= {"old": (TRAIN["age"] > 60) * 1, "note": np.where(GRADES, "late again", "on time")}
    wanted = {key: one for key, one in extra.items() if f" {key} " in f"{options} "}
    rows = TRAIN[["debt", MARKUP]].assign(**wanted)
    rows[:900].to_csv("train.csv", index=False)
    rows.assign(day=DAYS)[900:].to_csv("new.csv", index=False)
    assert main(["fit", "train.csv", "m.json", *options.split()]) == 0
    capsys.readouterr()
    assert main(["evaluate", "new.csv", "m.json", "--json", "--resamples", "50"]) == 0
    first = json.loads(capsys.readouterr().out)["measures"][0]
    assert (
        main(["report", "new.csv", "m.json", "--time", "day", "--json", "--resamples", "50"]) == 0
    )
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert any(
        f"is {first['value']:.3f} (95% interval {first['low']:.3f}" in f["text"] for f in findings
    )
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert {heading, "By period", "Drift from training"} <= {*Page(html).headings}
    assert not re.search(r"\b(nan|inf)\b", re.sub(r"base64,[^\"]*", "", html))


@pytest.mark.parametrize("pdo", [None, 20])
def test_a_card_comes_first_with_its_own_points_and_cut(pdo):
    card = sp.StructScorecard(max_conditions=4, pdo=pdo, pos_label="<bad>")
    page = Page(sp.report(card.fit(TRAIN, TRAIN_Y), X, Y).html)
    assert page.headings[2] == "The card"
    start = page.rows.index(page.row("Column", "Bin")) + 1
    shown = [int(row[2].replace("−", "-")) for row in page.rows[start : start + len(card.table())]]
    assert shown == card.table()["points"].tolist()
    total, side = re.search(r"is (\S+) or (more|less)", page.row("Decision")[1]).groups()
    beyond = (card.points(X) - int(total.replace("−", "-"))) * (1 if side == "more" else -1)
    assert np.array_equal(beyond >= 0, card.predict(X) == "<bad>")


def test_sparse_rows_and_another_library_s_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbers = ["age", "debt"]
    dump_svmlight_file(TRAIN[numbers], TRAIN_Y == "good", "rows.svm", zero_based=False)
    assert main(["fit", "rows.svm", "m.json", "--loss", "f1"]) == 0
    assert main(["report", "rows.svm", "m.json", "--resamples", "50"]) == 0
    assert Page((tmp_path / "report.html").read_text(encoding="utf-8")).row("2")
    trees = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1).fit(TRAIN[numbers], TRAIN_Y)
    auc = roc_auc_score(Y, trees.predict_proba(X[numbers])[:, 1])
    assert Page(sp.report(trees, X, Y).html).row("auc")[2] == f"{auc:.3f}"


@pytest.mark.parametrize("rows", [slice(3), Y == "good"])
def test_few_rows_or_one_class_still_give_a_report(rows):
    assert "Performance" in Page(sp.report(additive(), X[rows], Y[rows], DAYS[rows]).html).headings


def test_faults_are_named():
    for message, y, options in [
        ("'maybe', which is not among", np.where(Y == "good", "maybe", Y), {}),
        ("rows", Y[:9], {}),
        ("over the limit of 100 groups", Y, {"sensitive_features": np.arange(len(X))}),
        ("not a date", Y, {"time": ["soon"] * len(X)}),
    ]:
        with pytest.raises(ValueError, match=message):
            sp.report(additive(), X, y, **options)


@pytest.mark.parametrize(
    "times, names",
    [
        (pd.date_range("2020-01-01", "2022-12-31"), ["2020Q1", "2022Q4"]),
        (pd.date_range("2024-01-01", periods=3, freq="MS"), ["2024-01", "2024-03"]),
        (pd.date_range("2024-01-05", periods=3), ["2024-01-05", "2024-01-07"]),
        ([202401, 202402], ["202401", "202402"]),
        (np.arange(400), ["from 0", "from 360"]),
    ],
)
def test_periods_follow_the_calendar(times, names):
    seconds = times.as_unit("s").asi8 if hasattr(times, "as_unit") else times
    slots, found = _periods(np.asarray(seconds, dtype=float))
    assert [found[slots[0]], found[slots[-1]]] == names


def test_the_auc_of_a_slice_and_its_error():
    """Weights equal repeats, and the error matches the spread between samples, by subject too."""
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        y, slots, weight = rng.random(300) < 0.3, np.arange(300) % 2, rng.integers(1, 4, 300)
        scores = (rng.normal(size=300) + y).round(1)
        thrice = np.arange(300).repeat(3)
        rows = Labelled(y, scores, None, None, {"sample_weight": weight, "groups": np.arange(300)})
        ranks = np.unique(scores, return_inverse=True)[1]
        found.append(Slices(rows.take(thrice), slots[thrice], 2).auc(y[thrice], ranks[thrice]))
    expected = roc_auc_score(y[1::2], scores[1::2], sample_weight=weight[1::2])
    assert found[-1].value[1] == pytest.approx(expected)
    values, errors = np.moveaxis(found, 1, 0)
    assert errors.mean() == pytest.approx(values.std(), rel=0.12)


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="Chromium's driver is not installed")
def test_a_browser_shows_it_on_a_phone_and_prints_it(tmp_path):
    from selenium import webdriver

    full_report().save(path := tmp_path / "report.html")
    options = webdriver.ChromeOptions()
    for flag in (
        "headless",
        "no-sandbox",
        "disable-dev-shm-usage",
        "disable-background-networking",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get(path.as_uri())
        assert browser.title.startswith("<script>") and not browser.get_log("browser")
        widths = browser.execute_script("return [...document.images].map(x => x.naturalWidth)")
        assert len(widths) >= 12 and all(widths)
        for width, media in ((360, "screen"), (1200, "screen"), (688, "print")):  # A4, less margins
            device = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", device)
            browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": media})
            browser.get(path.as_uri())
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert base64.b64decode(browser.print_page()).startswith(b"%PDF")
