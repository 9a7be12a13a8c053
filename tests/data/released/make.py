"""How objects.pickle.xz was made, with release 7cba29d on the path. Never make it with newer code.

It holds, by name, each object's own pickle and what that release computed with it.
"""

import lzma
import pickle
import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import structperf as sp
from structperf import baselines, metrics

HERE = Path(__file__).parent
X, y = make_classification(160, 4, weights=[0.7], flip_y=0.1, random_state=0)
X, qid, old = X.round(2), np.arange(160) // 8, slice(80)
stream = {"solver": "pegasos", "random_state": 0}
words = np.array(["bad", "good"])[1 - y]

fitted = {
    "svc": sp.StructSVC(),
    "svc-warm": sp.StructSVC(sp.get_loss("partial_auc", beta=0.3), warm_start=True),
    "svc-cv": sp.StructSVCCV(Cs=[0.1, 1], cv=2),
    "ranker": sp.StructRanker(sp.get_loss("ndcg", k=5)),
    "erm": sp.ERMClassifier(cost=0.3),
    "plug-in": sp.PlugInClassifier(loss="mcc", prior=0.1, cv=2),
    "plug-in-margins": sp.PlugInClassifier(make_pipeline(StandardScaler(), LinearSVC()), cv=2),
    "thresholded": sp.ThresholdedRanker(cv=2, max_fpr=0.2),
    "calibrated": sp.CalibratedRanker(cv=2),
    "asvm": baselines.ASVM(),
    "greedy": baselines.GreedyPartialAUC(n_weights=5),
    "boost": baselines.PAUCBoost(n_estimators=3),
    "svc-words": sp.StructSVC(pos_label="bad"),
    "plug-in-words": sp.PlugInClassifier(pos_label="bad", cv=2),
}
streams = {
    "stream-smooth": sp.StructSVC(**stream),
    "stream-hinge": sp.StructSVC("auc", surrogate="hinge", **stream),
    "stream-ramp": sp.StructSVC(surrogate="ramp", **stream),
    "stream-ranker": sp.StructRanker(**stream),
}


def scores(model):
    return getattr(model, "decision_function", model.predict)(X)


def extra(name, rows):
    return {"qid": qid[rows]} if name in ("ranker", "stream-ranker") else {}


found = {"X": X, "y": y, "words": words, "qid": qid, "models": {}, "measures": {}}
for name, model in (fitted | streams).items():
    unfitted, labels = pickle.dumps(model), words if "words" in name else y
    fit = model.partial_fit if name in streams else model.fit
    fit(X[old], labels[old], **extra(name, old))
    entry = found["models"][name] = {"unfitted": unfitted, "pickle": pickle.dumps(model)}
    entry.update(scores=scores(model), predicted=model.predict(X))
    entry["score"] = model.score(X, labels, **extra(name, slice(None)))
    if name in streams:
        entry["continued"] = scores(fit(X[80:], labels[80:], **extra(name, slice(80, None))))
    elif type(model).__name__.startswith(("Struct", "ERM", "PlugIn")):
        with tempfile.TemporaryDirectory() as folder:
            sp.save(model, Path(folder, "m.json"))
            entry["file"] = Path(folder, "m.json").read_text()

judged = fitted["erm"]
for name in sp.available_measures():
    try:
        measure = sp.get_measure(name)
    except ValueError:  # it needs a parameter
        continue
    scorer = metrics.make_scorer(measure)
    found["measures"][name] = pickle.dumps(measure), pickle.dumps(scorer), scorer(judged, X, y)

for name, data in [("table", "loans.csv"), ("svmlight", "queries.txt")]:
    model = sp.load(HERE.parent / "format-1" / f"{name}.json")
    found[name] = pickle.dumps(model), model.decision_function(HERE.parent / data)

(HERE / "objects.pickle.xz").write_bytes(lzma.compress(pickle.dumps(found)))
