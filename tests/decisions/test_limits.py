"""Limits on new rows: the default margin, the guarantee, and what the model reports."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier

import structperf as sp
from structperf.constraints import AtLeast, AtMost, Parity
from structperf.decisions.cross_fit import Trained, fit_within, on_scale_of
from structperf.decisions.cuts import Scored
from structperf.decisions.evidence import with_prior
from structperf.decisions.limits import Limits, UnmetLimitError
from structperf.decisions.margins import Margin
from structperf.decisions.tuning import fit_rule
from structperf.losses.target import Target

RECALL = sp.get_measure("recall")


def normals(n, seed, share=0.3):
    """Scores of N(2, 1) for the positives and N(0, 1) for the negatives."""
    rng = np.random.default_rng(seed)
    y = rng.random(n) < share
    return Target(y), rng.normal(size=n) + 2 * y


def true_table(cut, share=0.3):
    tp, fp = share * norm.sf(cut - 2), (1 - share) * norm.sf(cut)
    return np.array([[tp, fp, share - tp, 1 - share - fp]])


def plain(seed):
    return normals(1000, seed)


def weighted(seed):
    target, scores = normals(1500, seed)
    return replace(target, weight=np.random.default_rng([seed, 1]).uniform(1, 5, 1500)), scores


def repeated(seed):
    (target, scores), who = normals(700, seed), np.arange(700).repeat(4)
    return Target(target.y[who], subjects=who), scores[who]


def down_sampled(seed):
    target, scores = normals(1000, seed, share=0.7)
    return with_prior(target, 0.3), scores


@pytest.mark.parametrize("sample", [plain, weighted, repeated, down_sampled])
@pytest.mark.parametrize(
    "loss, limit",
    [("recall", AtLeast("precision", 0.7)), ("tnr", AtLeast("recall", 0.8))],
)
def test_a_limit_holds_in_nine_fits_of_ten_or_as_often_as_promised(sample, loss, limit):
    def room(confidence):
        limits, measure = Limits([limit], confidence), sp.get_measure(loss)
        rules = (fit_rule(measure, *sample(seed), limits=limits) for seed in range(40))
        return np.array([limit.value(true_table(rule.cut)) - limit.level for rule in rules])

    by_default = room(None)
    assert np.mean(by_default >= 0) >= 0.78 and by_default.mean() < 0.05
    assert np.mean(room(0.95) >= 0) >= 0.95


@pytest.mark.parametrize(
    "limit, share_of",
    [(AtLeast("precision", 0.5), [0, 1]), (AtMost("fpr", 0.5), [1, 3]), (AtMost("tpr", 1), [0, 2])],
)
def test_the_standard_error_of_a_share_is_the_binomial_one_at_any_scale(limit, share_of):
    target, scores = normals(5000, 0)
    counts = Scored(target, scores).counts(1.0)
    rate, n = limit.value(counts), counts[0, share_of].sum()
    for scale in (1, 1e-3, 50):
        margin = Margin.at(limit, Scored(replace(target, weight=np.full(5000, scale)), scores), 1.0)
        expected = np.sqrt(rate * (1 - rate) / n)
        assert margin.error(margin.counts) == pytest.approx(expected, rel=0.01)
        found = margin.estimate()
        assert found.high - found.low == pytest.approx(2 * 1.96 * expected, rel=0.1)


def test_a_rate_that_drifts_in_time_gets_a_wider_margin():
    (target, scores), time = normals(4000, 0), np.arange(4000.0)
    rows = [Scored(t, scores + np.sin(time / 200)) for t in (target, replace(target, time=time))]
    steady, drifting = (Margin.at(AtMost("fpr", 0.1), each, 1.5).width() for each in rows)
    assert drifting > 2 * steady


@pytest.mark.parametrize("confidence", [None, 0.9])
@pytest.mark.parametrize("loss", ["f1", "auc"])
@pytest.mark.parametrize(
    "keyword, limit",
    [
        ("max_fpr", AtMost("fpr", 0.05)),
        ("min_recall", AtLeast("recall", 0.9)),
        ("min_precision", AtLeast("precision", 0.85)),
    ],
)
def test_a_keyword_is_exactly_its_constraint(keyword, limit, loss, confidence):
    target, scores = normals(1500, 0)
    named, listed = (
        sp.PlugInClassifier(loss=loss, confidence=confidence, **given).fit(
            scores[:, None], target.y
        )
        for given in ({keyword: limit.level}, {"constraints": [limit]})
    )
    assert named.threshold_ == listed.threshold_ and named.held_out_ == listed.held_out_


def test_few_rows_come_as_near_as_they_can_with_a_warning():
    target, scores = normals(60, 0)
    with pytest.warns(UserWarning, match="too few rows to leave recall >= 0.99 a margin"):
        model = sp.PlugInClassifier(loss="tnr", min_recall=0.99).fit(scores[:, None], target.y)
    (found,) = model.held_out_
    assert found.met and found.low < 0.99 < found.value == 1


def test_a_rule_out_test_is_guaranteed_without_complaint():
    rng = np.random.default_rng(0)
    y = rng.random(2500) < 0.15
    X = (rng.normal(size=2500) + 0.5 * y)[:, None]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = sp.StructSVC("tnr", constraints=[AtLeast("recall", 0.95)], confidence=0.95)
        flagged = model.fit(X, y).predict(X)
    assert 0.8 < flagged[~y].mean() < 1


def test_a_refusal_says_about_how_many_rows_it_would_take():
    limits = Limits([AtLeast("precision", 0.9)], 0.99)
    with pytest.raises(UnmetLimitError, match="it would take about") as refusal:
        fit_rule(RECALL, *normals(150, 0), limits=limits)
    needed = int(str(refusal.value).split("about ")[1].split(".")[0].replace(",", ""))
    assert 150 < needed < 5000
    assert limits.constraints[0].holds(
        true_table(fit_rule(RECALL, *normals(2 * needed, 0), limits=limits).cut)
    )


def test_a_model_that_memorises_its_rows_is_judged_by_the_held_out_ones():
    (target, scores), (_, new) = normals(1000, 0), normals(5000, 1)
    forest = RandomForestClassifier(30, random_state=0)
    noise = np.random.default_rng(0).normal(size=(6000, 3))
    model = sp.PlugInClassifier(forest, "recall", constraints=[AtMost("selection_rate", 0.2)])
    model.fit(np.column_stack([scores, noise[:1000]]), target.y)
    assert 0.15 < model.predict(np.column_stack([new, noise[1000:]])).mean() <= 0.21


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_a_fit_that_flatters_its_own_rows_is_cut_by_its_folds(whole_numbers):
    def cut_for(seed):
        target, scores = normals(1500, seed)

        def train(rows, limits):
            own = np.isin(np.arange(1500), np.arange(1500) if rows is None else rows)
            # Each fit has a scale of its own, and partly knows the labels of its rows.
            seen = np.where(own, np.sort(scores)[(scores + target.y).argsort().argsort()], scores)
            seen = seen * (4 if rows is None else 7)
            return Trained(None, np.floor(seen) if whole_numbers else seen)

        cut = fit_within(train, RECALL, target, Limits([floor]))[1].cut
        return (np.floor(cut) + 1 if whole_numbers else cut) / 4

    floor = AtLeast("precision", 0.8)
    found = [floor.value(true_table(cut_for(seed))) for seed in range(20)]
    assert np.mean(np.array(found) >= 0.8) >= 0.8 and np.mean(found) < 0.88


def test_tied_scores_are_spread_over_their_quantiles():
    own, other = np.repeat([0.0, 1], [75, 25]), np.repeat([10.0, 20, 30], [50, 40, 10])
    mapped = on_scale_of(np.tile(own, 4), own, other)
    assert np.unique(mapped, return_counts=True)[1] == pytest.approx([200, 160, 40], abs=3)
    assert mapped[np.tile(own, 4) == 1].min() == 20


@pytest.mark.parametrize("kind", [sp.StructSVC, sp.PlugInClassifier])
def test_a_gap_holds_on_new_rows_in_the_mean(kind):
    def people(n, seed):
        rng = np.random.default_rng(seed)
        group = rng.random(n) < 0.5
        X = rng.normal(size=(n, 8)) + np.outer(group, [1, 0.5, 0, 0, 0, 0, 0, 0])
        return X, rng.logistic(size=n) < X[:, 0] + X[:, 2] - 1, group

    (new, _, group), gaps = people(30_000, 99), []
    for seed in range(6):
        X, y, seen = people(3000, seed)
        model = kind(loss="accuracy", constraints=[Parity("selection_rate", 0.03)])
        flags = model.fit(X, y, sensitive_features=seen).predict(new, sensitive_features=group)
        gaps.append(abs(flags[group].mean() - flags[~group].mean()))
    assert np.mean(gaps) < 0.03


def test_the_held_out_value_is_saved_and_all_rows_are_trained_on(tmp_path):
    target, scores = normals(1000, 0)
    options = {"constraints": [AtLeast("precision", 0.8)], "surrogate": "logistic"}
    model = sp.StructSVC("recall", **options).fit(scores[:, None], target.y)
    whole = sp.StructSVC("f1", surrogate="logistic").fit(scores[:, None], target.y)
    assert model.coef_ == pytest.approx(whole.coef_, rel=1e-4)
    (found,) = model.held_out_
    assert found.limit == "precision >= 0.8" and found.low < 0.8 < found.value < found.high
    sp.save(model, tmp_path / "model.json")
    assert sp.load(tmp_path / "model.json").held_out_ == (found,)


@pytest.mark.parametrize("kind", [sp.StructSVC, sp.PlugInClassifier])
def test_a_table_of_counts_is_cut_as_its_expanded_table_is(kind):
    target, scores = normals(3000, 0)
    X = np.column_stack([scores.round().clip(-1, 3), np.arange(3000) % 2])
    cells, counts = np.unique(np.column_stack([X, target.y]), axis=0, return_counts=True)
    model = kind(loss="recall", constraints=[AtLeast("precision", 0.7)])
    expected, (expanded,) = model.fit(X, target.y).predict(X), model.held_out_
    found = model.fit(cells[:, :2], cells[:, 2] > 0, sample_weight=counts).predict(X)
    assert np.array_equal(found, expected)
    (counted,) = model.held_out_
    assert counted.high - counted.low == pytest.approx(expanded.high - expanded.low, rel=0.2)


def test_bad_luck_among_the_top_rows_is_no_refusal_but_a_floor_out_of_reach_is():
    rng = np.random.default_rng(0)
    scores = np.sort(rng.normal(size=3000))
    p = 1 / (1 + np.exp(4 - 1.5 * scores))
    held_out, training = rng.random((2, 3000)) < p
    held_out[-20:], training[-3:] = False, True

    def cut(floor):
        options = {"limits": Limits(min_precision=floor), "training": (Target(training), scores)}
        return fit_rule(RECALL, Target(held_out), scores, **options).cut

    assert (np.cumsum(held_out[::-1]) / np.arange(1, 3001)).max() < 0.35
    assert p[scores > cut(0.35)].mean() > 0.35
    with pytest.raises(UnmetLimitError, match="the nearest has precision"):
        cut(0.9)
