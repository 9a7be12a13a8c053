"""The commands that judge and cut other systems' scores."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from structperf import metrics

RNG, N = np.random.default_rng(0), 600
Y = RNG.random(N) < 0.3
ROWS = pd.DataFrame(
    {
        "id": [f"d{i}" for i in range(N)],
        "q": np.arange(N) // 5,
        "region": RNG.choice(["north", "south"], N),
        "y": np.where(Y, "yes", "no"),
        "a": (600 + 60 * (RNG.normal(size=N) + 1.5 * Y)).round(),
        "b": (RNG.normal(size=N) + Y).round(3),
        "money": RNG.integers(100, size=N),
        "stars": RNG.choice([1, 2, 10], N),
        "guess": RNG.choice([1.0, 2.0, 10.0], N),
    }
)
A, B = ROWS.a.to_numpy(), ROWS.b.to_numpy()
RARE = np.where(Y, 0.05 / Y.mean(), 0.95 / (1 - Y.mean()))
RULES = [t < A for t in np.unique(A)]


@pytest.fixture
def call(run):
    ROWS.to_csv("s.csv", index=False)

    def call(command, flags, **options):
        target = ["--target", "y"] * ("--target" not in flags)
        return run(command, "s.csv", *target, *flags.split(), **options)

    return call


def test_two_columns_get_intervals_and_the_paired_test(call, tmp_path):
    flags = "--score a --score b --loss roc_auc --resamples 50 --by region"
    found = call("score", f"{flags} --json").json
    first, (test,) = found["scores"][0], found["paired_tests"]
    options = {"n_resamples": 50, "random_state": 0}
    assert first["value"] == pytest.approx(sk.roc_auc_score(Y, A))
    assert (first["low"], first["high"]) == metrics.bootstrap_interval("auc", Y, A, **options)[1:]
    assert test == {"a": "a", "b": "b", **metrics.paired_test("auc", Y, A, B, **options)._asdict()}
    north = ROWS.region == "north"
    assert first["by_group"][0]["value"] == pytest.approx(sk.roc_auc_score(Y[north], A[north]))
    assert f"a - b        {test['difference']:.4f}" in call("score", f"{flags} --plot p.svg").out
    assert (tmp_path / "p.svg").exists()


@pytest.mark.parametrize(
    "flags, expected",
    [
        ("--loss f1 --threshold 650", sk.f1_score(Y, A > 650)),
        ("--loss auc --weight money", sk.roc_auc_score(Y, A, sample_weight=ROWS.money)),
        ("--loss f1 --threshold 650 --prior 0.05", sk.f1_score(Y, A > 650, sample_weight=RARE)),
        ("--loss auc --pos-label no", sk.roc_auc_score(~Y, A)),
        (
            "--loss profit --amount money --cost stars --threshold 650",
            (Y * ROWS.money - ROWS.stars)[A > 650].sum(),
        ),
        ("--loss map --qid q --empty one", metrics.score("map", Y, A, qid=ROWS.q, empty="one")),
        ("--loss ndcg@3 --qid q --target stars", metrics.ndcg(ROWS.stars, A, qid=ROWS.q, k=3)),
    ],
)
def test_each_option_reaches_the_measure(call, flags, expected):
    found = call("score", f"--score a --resamples 5 --json {flags}").json
    assert found["scores"][0]["value"] == pytest.approx(expected)


def test_classes_that_are_numbers_keep_their_order(call):
    found = call("score", "--target stars --score guess --loss qwk --resamples 5 --json").json
    expected = sk.cohen_kappa_score(ROWS.stars, ROWS.guess, weights="quadratic")
    assert found["scores"][0]["value"] == pytest.approx(expected)


def value_of(run, y, answers, loss):
    pd.DataFrame({"y": y, "p": answers}).to_csv("a.csv", index=False)
    flags = f"--target y --score p --loss {loss} --resamples 20 --json"
    result = run("score", "a.csv", *flags.split())
    (found,) = result.json["scores"]
    assert found["low"] <= found["value"] <= found["high"] < found["value"] + 0.15
    return found["value"], result.err


def test_classes_may_be_written_as_numpy_writes_them(run):
    y = np.arange(60) % 3
    assert value_of(run, y, [f"{k:.18e}" for k in y], "f1_macro")[0] == 1


def test_an_answer_that_is_no_class_is_named_and_wrong(run):
    y = np.resize(["billing", "tech", "sales"], 90)
    answers = np.array(["I cannot say", "", "Tech.", "sales", "sales", *y[5:]], dtype=object)
    value, remarks = value_of(run, y, answers, "f1_macro")
    assert value == pytest.approx(sk.f1_score(y, answers, labels=y[:3], average="macro"))
    assert "3 rows" in remarks and "'I cannot say'" in remarks
    assert value_of(run, y, answers, "f1_micro")[0] == pytest.approx(85 / 90)
    assert value_of(run, y, answers, "balanced_accuracy")[0] == pytest.approx(85 / 90)

    y = np.resize(["yes", "no"], 40)
    assert value_of(run, y, ["refused", "refused", *y[2:]], "f1")[0] == pytest.approx(19 / 20)
    y = np.resize([1, 2, 5], 90)
    expected = sk.cohen_kappa_score(y, [5, 3, *y[2:]], weights="quadratic")
    assert value_of(run, y, ["?", 3, *y[2:]], "qwk")[0] == pytest.approx(expected)


def test_too_many_groups_are_refused(run):
    pd.DataFrame({"y": [0, 1] * 1001, "g": np.arange(2002) // 2}).to_csv("s.csv", index=False)
    flags = "--target y --score y --loss auc --by g"
    run("score", "s.csv", *flags.split(), error="1001 groups, over the limit of 1000")


def test_a_table_and_its_trec_files_score_alike(call, run):
    flags = "--loss map --empty skip --per-query --resamples 20 --json"
    written = "--doc id --write-run b.run --write-qrels qrels"
    (table,) = call("score", f"--score b --qid q {written} {flags}").json["scores"]
    found = run("score", "b.run", "--run", "b.run", "--qrels", "qrels", *flags.split()).json
    assert found["scores"][0] == table | {"name": "b.run"}
    assert found["paired_tests"][0]["p_value"] == 1


@pytest.mark.parametrize(
    "flags, value",
    [
        ("", lambda rule: metrics.f1(Y, rule)),
        ("--prior 5%", lambda rule: metrics.f1(Y, rule, sample_weight=RARE)),
        ("--loss profit --param cost=20 --amount money", lambda r: (Y * ROWS.money - 20)[r].sum()),
    ],
)
def test_no_other_threshold_does_better(call, flags, value):
    found = call("threshold", f"--score a --json {flags}").json
    rule = found["threshold"] < A
    assert (
        value(rule) == max(map(value, RULES[:-1])) == pytest.approx(found["measures"][0]["value"])
    )
    assert found["n_flagged"] == rule.sum()
    assert f"a > {found['threshold']}\n" in call("threshold", f"--score a {flags}").out


@pytest.mark.parametrize(
    "flags, level, trials",
    [
        ("--at-least precision=80%", 0.8, lambda rule: Y[rule]),
        ("--min-recall 0.9", 0.9, lambda rule: rule[Y]),
    ],
)
def test_a_limit_is_cleared_by_about_a_standard_error(call, flags, level, trials):
    found = call("threshold", f"--score a --json {flags}").json
    (limit,), hits = found["limits"], trials(found["threshold"] < A)
    assert limit["low"] < limit["value"] == pytest.approx(hits.mean())
    assert 1 < (hits.mean() - level) / (hits.std() / hits.size**0.5) < 2


def test_copies_of_a_subject_add_no_certainty(call):
    def width(flags):
        (found,) = call("score", f"--score b --loss auc --resamples 100 --json {flags}").json[
            "scores"
        ]
        return found["high"] - found["low"]

    plain = width("")
    pd.concat([ROWS] * 4).to_csv("s.csv", index=False)
    assert width("") < 0.7 * plain < width("--subject id") < 1.3 * plain


def test_confidence_leaves_a_margin_and_groups_get_their_own_cuts(call):
    plain, sure = (
        call("threshold", f"--score b --max-fpr 0.1 --json {more}").json["limits"][0]["value"]
        for more in ("", "--confidence 0.95")
    )
    assert 0.05 < sure <= plain < 0.09
    flags = "--score b --parity tpr=0.005 --group region --per-group --json"
    flagged = ROWS.region.map(call("threshold", flags).json["thresholds"]) < B
    assert np.ptp(flagged[Y].groupby(ROWS.region).mean()) <= 0.005


@pytest.mark.parametrize(
    "command, flags, message",
    [
        ("score", "--score a --loss f1", "pass --threshold"),
        ("score", "--score a --loss brier", "data row 1, column 'a'"),
        ("score", "--score region --loss auc", "is not a number"),
        ("score", "--score a --loss value@5%", "--amount"),
        ("score", "--score a --loss auc --weight b", "must be a finite number from 0 up"),
        ("score", "--score guess --target stars --loss f1", "use f1_macro"),
        ("score", "--score a --loss auc --resamples 1000000000000", "limit of 1000000"),
        ("score", "--score a --loss map --qid q --doc id --write-run s.csv", "also the input"),
        ("score", "--score b --loss balanced_accuracy", "holds scores"),
        ("score", "--score b --target stars --loss quadratic_kappa", "holds scores"),
        ("score", "--score a --target stars --loss quadratic_kappa", "holds scores"),
        ("score", "--score region --loss f1", "no answer in the column"),
        ("threshold", "--score b --parity tpr=0.1", "--group"),
        ("threshold", "--score b --confidence 0.9", "neither is set"),
        ("threshold", "--score b --at-least f1=0.99", "the nearest has f1"),
        ("threshold", "--score b --max-fpr 0.001 --confidence 0.95", "2995"),
    ],
)
def test_a_refusal_names_its_cause(call, command, flags, message):
    call(command, flags, error=message)


def test_every_measure_says_what_it_is(run):
    entries = {entry["name"]: entry for entry in run("losses", "--json").json}
    assert all(1 <= len(entries[name]["summary"].split()) <= 18 for name in metrics.FUNCTIONS)
    assert entries["f1"]["summary"] == "Harmonic mean of precision and recall"
    assert "map" in entries["average_precision"]["aliases"]
