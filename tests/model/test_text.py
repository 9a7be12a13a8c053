"""Tf-idf without scikit-learn equals scikit-learn's."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from structperf import TablePreprocessor
from structperf.adapters import as_model
from structperf.model.schema import Field, Schema
from structperf.model.text import Analyzer, TextTerm, Vocabulary

TEXTS = ["Où est la gare?", "la  GARE est là, la gare", "", "a b\tc ﬁn", "Où est la gare?"]


@pytest.mark.parametrize("unit", ["word", "char", "char_wb"])
@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    text=st.text("aBé ﬁ\t,", max_size=15),
    ngram_range=st.sampled_from([(1, 1), (1, 3), (2, 2), (4, 6)]),
    lowercase=st.booleans(),
    strip_accents=st.sampled_from([None, "ascii", "unicode"]),
)
def test_the_terms_are_those_of_scikit_learn(unit, text, **options):
    words = {"token_pattern": r"\w+", "stop_words": ["a"]} if unit == "word" else {}
    theirs = TfidfVectorizer(analyzer=unit, **options, **words).build_analyzer()
    assert sorted(Analyzer(unit, **options, **words)(text)) == sorted(theirs(text))


@pytest.mark.parametrize("norm", ["l1", "l2", None])
@pytest.mark.parametrize("frequency", ["count", "log", "binary"])
def test_the_term_is_the_product_with_the_features(frequency, norm):
    theirs = TfidfVectorizer(
        norm=norm, sublinear_tf=frequency == "log", binary=frequency == "binary"
    ).fit(TEXTS[:2])
    terms, analyzer = tuple(theirs.get_feature_names_out()), Analyzer("word", (1, 1))
    vocabulary = Vocabulary(terms, theirs.idf_, analyzer, frequency, norm)
    columns = Schema([Field("x0", "text")], named=False).read(TEXTS)
    features = theirs.transform(TEXTS).toarray()
    np.testing.assert_allclose(vocabulary.matrix(columns[0]).toarray(), features)
    coef = np.random.default_rng(0).normal(size=(3, len(terms)))
    scores = TextTerm(0, vocabulary, coef).scores(SimpleNamespace(columns=columns))
    np.testing.assert_allclose(scores, features @ coef.T)


@pytest.mark.parametrize(
    "step",
    [
        TablePreprocessor(text=["note"], special_values=[2]),
        make_column_transformer(
            (TfidfVectorizer(sublinear_tf=True), "note"), ("passthrough", ["n"])
        ),
        make_column_transformer((CountVectorizer(stop_words=["la"], binary=True), "note")),
    ],
)
def test_a_pipeline_of_text_is_a_model_that_needs_no_scikit_learn(step):
    X = pd.DataFrame({"note": TEXTS, "n": [1, 2, 3, 2, 5]})
    pipeline = make_pipeline(step, LogisticRegression()).fit(X, [0, 1, 2, 1, 0])
    model = as_model(pipeline)
    assert model.opaque is None and isinstance(model.terms[-1], TextTerm)
    np.testing.assert_allclose(model.predict_proba(X), pipeline.predict_proba(X))
