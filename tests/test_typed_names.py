"""The names that people type, and what they are told when one is not a measure."""

import pytest
from sklearn.metrics import f1_score

from structperf import StructSVC, available_measures, get_loss, get_measure
from structperf.losses.names import ALIASES


@pytest.mark.parametrize(
    "typed, name, params",
    [
        ("map", "average_precision", {}),
        ("roc_auc", "auc", {}),
        ("lift", "enrichment_factor", {}),
        ("lift@10%", "enrichment_factor", {"k": 0.1}),
        ("ndcg@10", "ndcg", {"k": 10}),
        ("precision@5%", "precision_at_k", {"k": 0.05}),
        ("recall@0.7%", "recall_at_k", {"k": 0.007}),
        ("p@100%", "precision_at_k", {"k": 1.0}),
        ("f0.5_macro", "f_beta", {"beta": 0.5, "average": "macro"}),
    ],
)
def test_a_typed_name_is_a_measure_with_its_parameters(typed, name, params):
    assert repr(get_loss(typed)) == repr(get_loss(name, **params))


def test_an_alias_hides_no_name_and_leads_to_one():
    assert not ALIASES.keys() & set(available_measures())
    assert set(ALIASES.values()) <= set(available_measures())


@pytest.mark.parametrize(
    "typed, params, message",
    [
        ("nDCG@10", {}, "did you mean ndcg@10"),
        ("MAP", {}, "did you mean map"),
        ("map@10", {}, "has no cut-off"),
        ("precision@150%", {}, "k must be"),
        ("ndcg@10", {"k": 5}, "sets k already"),
    ],
)
def test_a_near_miss_is_explained(typed, params, message):
    with pytest.raises(ValueError, match=message):
        get_measure(typed, **params)


def test_a_plain_function_points_to_its_wrapper():
    with pytest.raises(ValueError, match=r"pass the name 'f1', or wrap .* in ConfusionLoss"):
        StructSVC(loss=f1_score).fit([[0], [1]], [0, 1])
