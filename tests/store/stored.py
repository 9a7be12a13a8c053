"""What earlier releases stored, and the trip through a model file."""

import json
import lzma
import pickle
from pathlib import Path

import pytest

from structperf import load, save

FIXTURES = Path(__file__).parents[1] / "fixtures"


def released(path):
    """Never regenerate these: they stand for what users already have."""
    return pickle.loads(lzma.decompress((FIXTURES / path).read_bytes()))


def opened(entry, form, folder):
    if form == "pickle":
        return pickle.loads(entry["pickle"])
    (folder / "old.json").write_text(entry["file"])
    return load(folder / "old.json")


def round_trip(model, folder):
    save(model, folder / "m.json")
    json.loads((folder / "m.json").read_text(), parse_constant=pytest.fail)
    return load(folder / "m.json")


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)
