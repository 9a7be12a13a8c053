"""TREC's files, and their measures against trec_eval through ir-measures."""

import gzip

import ir_measures
import numpy as np
import pandas as pd
import pytest

from structperf import metrics
from structperf.io import trec

NAMES = {
    "map": "AP",
    "ndcg": "nDCG",
    "ndcg@5": "nDCG@5",
    "mrr": "RR",
    "precision@5": "P@5",
    "precision@50": "P@50",
    "recall@5": "R@5",
    "r_precision": "Rprec",
    "wta": "P@1",
}


@pytest.fixture
def files(tmp_path):
    """Ties, unjudged and unlisted documents, negative grades, and queries on one side only."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"query_id": np.arange(600) % 30, "doc_id": np.arange(600) // 30 * 7})
    rows["score"] = rng.integers(6, size=600) / 4
    rows["relevance"] = rng.choice([-1, 0, 0, 0, 1, 2, 3], 600) * (rows.query_id % 7 > 0)
    listed = rng.random(600) < (rows.query_id % 5 + 1) / 5
    paths = str(tmp_path / "qrels"), str(tmp_path / "run")
    trec.write_qrels(paths[0], rows[(rng.random(600) < 0.7) & (rows.query_id != 1)])
    trec.write_run(paths[1], rows[listed & (rows.query_id != 2)])
    return paths


@pytest.mark.parametrize("name", NAMES)
def test_each_query_agrees_with_trec_eval(files, name):
    theirs = ir_measures.read_trec_qrels(files[0]), ir_measures.read_trec_run(files[1])
    each = ir_measures.pytrec_eval.iter_calc([ir_measures.parse_measure(NAMES[name])], *theirs)
    values = metrics.score_run(name, trec.read_qrels(files[0]), trec.read_run(files[1]))
    assert values.to_dict() == pytest.approx({found.query_id: found.value for found in each})
    assert values.mean() > 0


def test_empty_queries_and_measures_that_need_every_rank(files):
    qrels, run = trec.read_qrels(files[0]), trec.read_run(files[1])
    zero, skip, one = (
        metrics.score_run("map", qrels, run, empty=empty) for empty in ("zero", "skip", "one")
    )
    assert sorted(zero.index.difference(skip.index).map(int)) == [0, 7, 14, 21, 28]
    assert (one.sum(), skip.sum()) == pytest.approx((zero.sum() + 5, zero.sum()))
    for name in "auc", "recall@10%":
        with pytest.raises(ValueError, match="needs the rank of every relevant document"):
            metrics.score_run(name, qrels, run)
    with pytest.raises(ValueError, match="share no query"):
        metrics.score_run("map", qrels, run.assign(query_id="q" + run.query_id))

    whole = qrels.assign(score=np.arange(len(qrels)) * 7 % 601)
    expected = metrics.auc(whole.relevance > 0, whole.score, qid=whole.query_id)
    assert metrics.score_run("auc", whole, whole, empty="skip").mean() == pytest.approx(expected)


def test_a_run_is_written_in_order_and_read_back_exactly(tmp_path):
    run = pd.DataFrame({"query_id": "007", "doc_id": ["NA", "a", "b"], "score": [0.1 + 0.2, 1, 1]})
    trec.write_run(tmp_path / "run", run, "mine")
    text = (tmp_path / "run").read_text()
    assert text.splitlines()[:2] == ["007 Q0 b 1 1.0 mine", "007 Q0 a 2 1.0 mine"]
    saved = "\ufeff# a remark\n\n" + text.replace(" ", "\t").replace("\n", " \r\n")
    (tmp_path / "run.gz").write_bytes(gzip.compress(saved.encode()))
    assert trec.read_run(tmp_path / "run.gz").to_dict("list") == run[::-1].to_dict("list")

    with pytest.raises(ValueError, match="must be one word"):
        trec.write_run(tmp_path / "run", run.assign(query_id="two words"))
    assert (tmp_path / "run").read_text() == text


def test_scores_are_doubles_and_fields_may_follow_the_tag(tmp_path):
    (tmp_path / "run").write_text("q Q0 a 1 1.0000000001 bm25 with rm3\nq Q0 b 2 1 bm25\n")
    qrels = pd.DataFrame({"query_id": ["q"], "doc_id": "a", "relevance": 1})
    assert metrics.score_run("mrr", qrels, trec.read_run(tmp_path / "run")).tolist() == [1]


@pytest.mark.parametrize(
    "read, text, message",
    [
        (trec.read_run, "1 0 a 1", "line 1 has 4 fields, but 6"),
        (trec.read_run, "1 Q0 a 1 0,5 t", "the score '0,5' is not a number"),
        (trec.read_run, "1 Q0 a 1 nan t", "not a number"),
        (trec.read_run, "1 Q0 a 1 2 t\n\n1 Q0 a 2 1 t", "lines 1 and 3 both have"),
        (trec.read_qrels, "1 0 a 0.5", "not a whole number"),
        (trec.read_qrels, "1 Q0 a 1 2 t", "has 6 fields, but 4"),
        (trec.read_qrels, "\n", "no rows"),
    ],
)
def test_a_fault_names_its_line(tmp_path, read, text, message):
    (tmp_path / "file").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "file")
