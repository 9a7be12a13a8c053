"""Times and memory, each as a ratio to a peer in the same run. Name tables to rerun only those."""

from __future__ import annotations

import argparse
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRanker
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from asv_benchmarks.benchmarks.common import (
    best_times,
    curved_problem,
    loss_for,
    peak_bytes,
    scored_list,
    short_queries,
    standard_problem,
)
from asv_benchmarks.studies.common import available, datasets, publish
from structperf import (
    ConfusionLoss,
    PlugInClassifier,
    RankingLoss,
    StructGAM,
    StructRanker,
    StructScorecard,
    StructSVC,
    available_losses,
    get_loss,
    load,
    metrics,
    save,
)
from structperf._typing import Bools, Matrix

Rows = Iterator[list[str]]  # the header first
FITS = ("f1", "partial_auc", "average_precision", "precision_at_k")


def real_tasks() -> dict[str, tuple[Matrix, Bools]]:
    credit = datasets().load("credit_default")
    tasks = {"`credit_default`": (scale(credit.X), credit.y == 1)}
    if available(["reuters"]):
        news = datasets().load("reuters")
        X, topics = news.X[~news.test], news.y[~news.test] == 1
        for name in ("earn", "corn"):
            tasks[f"`reuters` {name}"] = X, topics[:, news.topics.index(name)]
    return tasks


def ratio(ours: partial, theirs: partial, repeat: int = 9) -> str:
    mine, peer = best_times(ours, theirs, repeat=repeat)
    return f"{mine / peer:.2f}"


def oracles() -> Rows:
    yield ["loss", "5% positives", "50% positives"]
    lists = [scored_list(10**6, share) for share in (0.05, 0.5)]
    for name in available_losses():
        calls = [(loss_for(name, y).most_violated, y, s) for y, s in lists]
        yield [
            f"`{name}`",
            *(ratio(partial(*call), partial(np.argsort, call[2])) for call in calls),
        ]
    for label, loss in [("k = 10", get_loss("ndcg", k=10)), ("no k", get_loss("ndcg"))]:
        graded = [(y * (1.0 + np.arange(y.size) % 2), s) for y, s in lists]
        cells = (
            ratio(partial(loss.most_violated, y, s), partial(np.argsort, s)) for y, s in graded
        )
        yield [f"`ndcg`, 3 grades, {label}", *cells]


def plugins() -> Rows:
    yield ["plugin", "against", "5% positives", "50% positives"]
    for label, loss, name in [
        (
            "`ConfusionLoss`",
            ConfusionLoss(lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn)),
            "f1",
        ),
        ("`RankingLoss`", RankingLoss(lambda rank: 1 / np.log2(1 + rank)), "ndcg"),
    ]:
        lists = [scored_list(10**5, share) for share in (0.05, 0.5)]
        peer = get_loss(name).most_violated
        cells = (ratio(partial(loss.most_violated, *a), partial(peer, *a)) for a in lists)
        yield [label, f"`{name}`", *cells]


def iterations() -> Rows:
    names = (*FITS, "auc")
    yield ["data", *(f"`{name}`" for name in names)]
    for label, (X, y) in {
        "standard, n = 10⁶": standard_problem(10**6, 1.5),
        **real_tasks(),
    }.items():
        w, g, cells = np.ones(X.shape[1]), np.ones(y.size), []
        for name in names:
            model = StructSVC(loss_for(name, y), surrogate="hinge", max_iter=60).fit(X, y)
            products = sum(best_times(partial(X.dot, w), partial(X.T.dot, g)))
            cells.append(np.median(np.diff([e["time"] for e in model.history_])) / products)
        yield [label, *(f"{cell:.2f}" for cell in cells)]


def fits() -> Rows:
    yield ["data", *(f"`{name}`" for name in FITS)]
    tasks = {f"standard, n = 10{'⁵⁶'[p - 5]}": standard_problem(10**p) for p in (5, 6)}
    for label, (X, y) in {**tasks, **real_tasks()}.items():
        rivals = [
            TunedThresholdClassifierCV(LogisticRegression(), scoring="f1"),
            LogisticRegression(),
        ]
        models = [*rivals, *(StructSVC(loss_for(name, y)) for name in FITS)]
        # One model after another: their BLAS libraries' idle threads would disturb each other.
        repeat = 2 if y.size > 10**5 else 4
        tuned, plain, *ours = (best_times(partial(m.fit, X, y), repeat=repeat)[0] for m in models)
        peers = (tuned, plain, plain, plain)
        yield [label, *(f"{a / b:.2f} ({a:.2f} s)" for a, b in zip(ours, peers, strict=True))]
    if not available(["mq2008"]):
        return
    letor = datasets().load("mq2008")
    ours, plain = (
        best_times(call, repeat=4)[0]
        for call in (
            partial(StructRanker("average_precision").fit, letor.X, letor.y, letor.qid),
            partial(LogisticRegression().fit, letor.X, letor.y > 0),
        )
    )
    yield ["`mq2008`, by query", "", "", f"{ours / plain:.2f} ({ours:.2f} s)", ""]


def wide() -> Rows:
    yield ["positives", "default F1 fit over `LogisticRegression()`"]
    with threadpool_limits(1):
        for share in (0.02, 0.05, 0.1, 0.5):
            data = standard_problem(20_000, n_features=100, share=share)
            ours, plain = (partial(m.fit, *data) for m in (StructSVC(), LogisticRegression()))
            yield [f"{share:.0%}", ratio(ours, plain)]


def queries() -> Rows:
    yield ["10⁵ queries of 3 rows", "peer", "our time over the peer's"]
    X, y, qid = short_queries(10**5)
    model, boosted = StructRanker(), LGBMRanker(verbose=-1)
    fits = partial(model.fit, X, y, qid), partial(boosted.fit, X, y, group=np.bincount(qid))
    yield ["`StructRanker().fit`", "`LGBMRanker().fit`", ratio(*fits, repeat=3)]


def one_row() -> Rows:
    yield ["loaded model", "one row of 30 columns, over `LGBMClassifier.predict_proba`"]
    values, y = curved_problem(5000)
    numbers = pd.DataFrame(values[:, :30]).add_prefix("x")
    table = numbers.assign(
        **{name: pd.cut(numbers[name], 6).astype(str) for name in numbers.columns[-5:]}
    )
    table = table.astype(dict.fromkeys(table.columns[-5:], "category"))
    models = {
        "`StructGAM`": (StructGAM(), table),
        "`StructScorecard`": (StructScorecard(), table),
        "`StructSVC`": (StructSVC(), numbers),
        "`PlugInClassifier`": (PlugInClassifier(), numbers),
    }
    for label, (model, X) in models.items():
        with tempfile.TemporaryDirectory() as folder:
            save(model.fit(X, y), path := Path(folder, "model.json"))
            ours, theirs = load(path).predict, LGBMClassifier(verbose=-1).fit(X, y).predict_proba
        yield [label, ratio(partial(ours, X[:1]), partial(theirs, X[:1]), repeat=200)]


def scoring() -> Rows:
    yield ["measure", "faster than scikit-learn by"]
    y, scores = scored_list(10**6, 0.05)
    for name, peer in [("auc", roc_auc_score), ("average_precision", average_precision_score)]:
        args = y.astype(int), scores
        yield [f"`{name}`", ratio(partial(peer, *args), partial(metrics.score, name, *args)) + " ×"]


def scaling() -> Rows:
    yield ["fit", "time at 10⁶ / at 10⁵", "peak / X, float64", "float32", "CSR"]
    small, (X, y) = standard_problem(10**5), standard_problem(10**6)
    forms = [X, X.astype(np.float32), sparse.csr_array(X * (np.abs(X) > 0.7))]
    sizes = [X.nbytes, forms[1].nbytes, forms[2].data.nbytes + forms[2].indices.nbytes]
    for name, surrogate in [*product(FITS[:3], ["auto"]), ("auc", "hinge")]:
        fit = StructSVC(name, surrogate=surrogate).fit
        growth = ratio(partial(fit, X, y), partial(fit, *small), repeat=3)
        peaks = (peak_bytes(partial(fit, A, y)) / n for A, n in zip(forms, sizes, strict=True))
        yield [f"`{name}`, {surrogate}", growth, *(f"{peak:.2f}" for peak in peaks)]


def calls() -> Rows:
    Cs = (0.01, 0.1, 1, 10, 100)
    yield ["hinge fit", *(f"C = {C}" for C in Cs)]
    real = real_tasks()
    data = {"standard, shift 1.5": standard_problem(10**5, 1.5), **real}
    cases = [
        *product(["standard, shift 1.5"], ("f1", "auc", "partial_auc")),
        ("`credit_default`", "auc"),
        *product(list(real)[1:], ["f1"]),
    ]
    fitters = {f"{label}, `{name}`": (StructSVC(name), data[label]) for label, name in cases}
    if available(["mq2008"]):
        letor = datasets().load("mq2008")
        fitters["`mq2008`, `ndcg`"] = StructRanker(), (letor.X, letor.y, letor.qid)
    for label, (model, args) in fitters.items():
        cells = []
        for C in Cs:
            model.set_params(C=C, surrogate="hinge").fit(*args)
            short = "" if model.gap_ <= model.tol else f", gap {model.gap_:.1g}"
            cells.append(f"{model.n_iter_} ({model.history_[-1]['time']:.2f} s{short})")
        yield [label, *cells]


def main() -> None:
    studies = oracles, plugins, iterations, fits, wide, queries, one_row, scoring, scaling, calls
    tables = {f.__name__: f for f in studies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().tables or tables:
        header, *rows = tables[name]()
        publish("speed", name, header, rows)


if __name__ == "__main__":
    main()
