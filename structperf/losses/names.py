"""The other names that people type for the measures, such as ``map`` and ``precision@5%``."""

from __future__ import annotations

import re
from collections.abc import Container
from decimal import Decimal
from typing import Any

ALIASES = {
    "ap": "average_precision",
    "map": "average_precision",
    "roc_auc": "auc",
    "auc_roc": "auc",
    "auroc": "auc",
    "pauc": "partial_auc",
    "pr_auc": "auc_pr",
    "auprc": "auc_pr",
    "lift": "enrichment_factor",
    "r_precision": "prbep",
    "reciprocal_rank": "mrr",
    "sensitivity": "recall",
    "specificity": "tnr",
    "ppv": "precision",
    "dice": "f1",
    "iou": "jaccard",
    "fbeta": "f_beta",
    "error_rate": "error",
    "logloss": "log_loss",
    "brier_score": "brier",
    "hamming_loss": "hamming",
    "qwk": "quadratic_kappa",
    "macro_f1": "f1_macro",
    "micro_f1": "f1_micro",
}
# What these stand for before an @.
_AT_K = {
    "p": "precision_at_k",
    "precision": "precision_at_k",
    "r": "recall_at_k",
    "recall": "recall_at_k",
    "value": "value_at_k",
}
_NUMBER = r"[0-9]{1,18}(?:\.[0-9]{1,18})?"


def expand(name: str, known: Container[str]) -> tuple[str, dict[str, Any]]:
    """Return the registered name and the parameters that a typed name stands for.

    A ``known`` name is always itself, and so is one that stands for nothing.
    """
    if name in known:
        return name, {}
    if name in ALIASES:
        return ALIASES[name], {}
    if found := re.fullmatch(rf"f({_NUMBER})", name):
        return "f_beta", {"beta": float(found[1])}
    if found := re.fullmatch(rf"(\w+)@({_NUMBER})(%?)", name):
        stem, number, percent = found.groups()
        k = float(Decimal(number) / 100) if percent else (float if "." in number else int)(number)
        stem, params = expand(_AT_K.get(stem, stem), known)
        return (stem, params | {"k": k}) if stem in known else (name, {})
    if found := re.fullmatch(r"(.+)_(macro|micro|weighted|samples)", name):
        stem, params = expand(found[1], known)
        return (stem, params | {"average": found[2]}) if stem in known else (name, {})
    return name, {}
