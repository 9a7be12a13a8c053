"""``structperf demo``: a card for real diagnoses, its test score beside others', and a report."""

from __future__ import annotations

import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedShuffleSplit

from structperf.cli import output
from structperf.estimators.scorecard import StructScorecard
from structperf.workflows.compare import compare
from structperf.workflows.report import report

_CARD: dict[str, Any] = {"max_conditions": 4, "max_points": 5}
_MODELS = {
    "scorecard": "StructScorecard, 4 conditions",
    "additive": "StructGAM, a curve a column",
    "boosting": "gradient boosting, 100 trees",
}


def run(args: Namespace) -> None:
    X, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
    y, seed = is_benign.map({0: "malignant", 1: "benign"}), args.random_state
    splits = StratifiedShuffleSplit(args.splits, test_size=0.4, random_state=seed)
    train, test = next(splits.split(X, y))
    card = StructScorecard("f1", **_CARD, random_state=seed).fit(X.iloc[train], y.iloc[train])
    settings = {"cv": splits, "random_state": seed, "verbose": output.shows_progress()}
    table = compare(X, y, "f1", methods=list(_MODELS), options={"scorecard": _CARD}, **settings)
    path = Path(args.output or Path(tempfile.mkdtemp(prefix="structperf-demo-"), "report.html"))
    report(card, X.iloc[test], y.iloc[test]).save(path)

    rows = table.drop(columns="fit_time").to_dict("records")
    if args.json:
        lines = card.table().to_dict("records")
        document = {"splits": args.splits, "card": lines, "results": rows, "report": str(path)}
        return output.print_json(document)
    print(
        f"Is a breast tumour malignant? {len(X)} real biopsies (Wisconsin), {X.shape[1]} columns."
    )
    print(f"This card was trained for F1 on {train.size} of them.\n\n{card.card_.to_text()}\n")
    print(f"F1 on the 40% that a model did not train on, over {args.splits} random splits:\n")
    output.print_table(
        ["model", "F1", output.interval_title(0.95), ""],
        [[_MODELS[r["method"]], *output.interval_cells(r, "score"), verdict(r)] for r in rows],
    )
    print(f"\nA report on the card, for a reviewer: {path.resolve().as_uri()}")
    print("On your own data: structperf fit data.csv card.json --loss f1 --method scorecard")


def verdict(row: dict[str, Any]) -> str:
    """Say what a row of ``compare`` amounts to, by its paired difference from the best."""
    if not row["difference"]:
        return "the best"
    gap = f"{-row['difference']:.3f} behind"
    return gap if row["difference_high"] < 0 else f"{gap}, which may be chance"
