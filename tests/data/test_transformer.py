"""The features of ``TablePreprocessor``, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from structperf import TablePreprocessor
from structperf.model.schema import SchemaWarning

X = pd.DataFrame(
    {
        "months": [1, 3, -8, np.nan, 8],
        "region": ["North", "south", "north ", None, "North"],
        "owner": [True, False, True, True, False],
        "note": ["Late fee", "late, late fee", None, "paid fee", "paid"],
    }
)


def fitted():
    return TablePreprocessor(text=["note"], special_values=[-8], sparse_output=False).fit(X)


def test_features():
    found = fitted().set_output(transform="pandas").transform(X)
    months = np.array([1, 3, 3, 3, 8])
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True).fit(X.note.dropna())
    expected = {
        "months": (months - months.mean()) / months.std(),
        "months=-8": [0, 0, 1, 0, 0],
        "region=": [0, 0, 0, 1, 0],
        "region=north": [1, 0, 1, 0, 1],
        "region=south": [0, 1, 0, 0, 0],
        "owner=false": ~X.owner,
        "owner=true": X.owner,
    }
    words.idf_ = words.idf_ / [1 + (" " in term) for term in words.get_feature_names_out()]
    tfidf = 10**0.5 * words.transform(X.note.fillna("")).toarray().T
    expected |= dict(zip("note:" + words.get_feature_names_out(), tfidf, strict=True))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, dtype=float))


def test_a_restricted_preprocessor_keeps_only_the_features_in_use():
    step = fitted()
    whole, used = step.transform(X), np.array(step.feature_names) == "region=south"
    restricted = step.restrict(used).transform(X[["region"]])
    assert restricted.shape == whole.shape and np.array_equal(restricted[:, used], whole[:, used])
    assert not any(word in repr(step.encoding_) for word in ("North", "late"))


def test_rows_that_do_not_fit_draw_a_warning_by_default():
    many = pd.concat([X] * 40)
    with pytest.warns(SchemaWarning, match="'region'.*not seen"):
        TablePreprocessor().fit(many).transform(many.assign(region="east"))
