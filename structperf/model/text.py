"""Free text: its tf-idf features, and the term of a linear model on them."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from structperf._typing import Floats, Indices, Matrix
from structperf.model.categories import Codes
from structperf.model.expressions import Batch, Column, Value

# A term of one row says nothing about other rows, and may be a name.
_MIN_ROWS = 2
_MAX_TERMS = 1 << 17
# A text is as long a vector as ten standardised numbers, so that one penalty suits both.
_LENGTH = 10**0.5
# A pair repeats what its words say, and being rarer it would outweigh them.
_PAIR_WEIGHT = 0.5


@dataclass(frozen=True)
class Analyzer:
    """Splits a text into n-grams. The options mean what they do in ``TfidfVectorizer``.

    By default, the terms are the words in lower case, and the pairs of neighbouring words.
    """

    unit: Literal["word", "char", "char_wb"] = "word"
    ngram_range: tuple[int, int] = (1, 2)
    lowercase: bool = True
    strip_accents: Literal["ascii", "unicode"] | None = None
    token_pattern: str = r"\w+"
    stop_words: tuple[str, ...] = ()

    def __call__(self, text: str) -> list[str]:
        text = text.lower() if self.lowercase else text
        if self.strip_accents and not text.isascii():
            text = unicodedata.normalize("NFKD", text)
            if self.strip_accents == "ascii":
                text = text.encode("ascii", "ignore").decode()
            text = "".join(letter for letter in text if not unicodedata.combining(letter))
        low, high = self.ngram_range
        if self.unit == "word":
            words = re.findall(self.token_pattern, text)
            if self.stop_words:
                words = [word for word in words if word not in self._stop_set]
            sizes = range(low, min(high, len(words)) + 1)
            runs = (zip(*(words[at:] for at in range(n)), strict=False) for n in sizes)
            return [" ".join(run) for of_size in runs for run in of_size]
        if self.unit == "char":
            return _substrings(re.sub(r"\s\s+", " ", text), low, high)
        padded = (f" {word} " for word in text.split())
        return [gram for word in padded for gram in _substrings(word, low, high) or [word]]

    @cached_property
    def _stop_set(self) -> frozenset[str]:
        return frozenset(self.stop_words)


def _substrings(text: str, low: int, high: int) -> list[str]:
    sizes = range(low, min(high, len(text)) + 1)
    return [text[at : at + n] for n in sizes for at in range(len(text) - n + 1)]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """A feature for each of ``terms``: its frequency in a row times its ``idf``, then normalised.

    The frequency is the count, 1 + log(count), or 1. Last, all are multiplied by ``scale``.
    """

    terms: tuple[str, ...]
    idf: Floats
    analyzer: Analyzer = Analyzer()
    frequency: Literal["count", "log", "binary"] = "log"
    norm: Literal["l1", "l2"] | None = "l2"
    scale: float = 1.0

    def __post_init__(self) -> None:
        if self.idf.shape != (len(self.terms),):
            raise ValueError("a vocabulary needs one idf for each term")

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @classmethod
    def fit(cls, column: Codes) -> Vocabulary:
        """Keep the terms that several distinct texts have, with smoothed idf."""
        analyzer, counts = Analyzer(), Counter[str]()
        texts = column.distinct[np.unique(column.codes[column.codes >= 0])]
        for text in texts:
            counts.update(set(analyzer(text)))
        least = _MIN_ROWS if max(counts.values(), default=0) >= _MIN_ROWS else 1
        ranked = sorted((-count, term) for term, count in counts.items() if count >= least)
        terms = sorted(term for _, term in ranked[:_MAX_TERMS])
        frequency = np.array([counts[term] for term in terms], dtype=np.float64)
        idf = 1 + np.log((1 + texts.size) / (1 + frequency))
        idf[[" " in term for term in terms]] *= _PAIR_WEIGHT
        return cls(tuple(terms), idf, scale=_LENGTH)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: at for at, term in enumerate(self.terms)}

    def entries(self, texts: Iterable[str]) -> tuple[Indices, Indices, Floats]:
        """Return the features that are not 0: their rows, ascending, their places and values."""
        places, found, lengths = self._places, list[int](), []
        for text in texts:
            known = [places[term] for term in self.analyzer(text) if term in places]
            found += known
            lengths.append(len(known))
        width = max(len(self.terms), 1)
        cells = np.arange(len(lengths)).repeat(lengths) * width + np.array(found, dtype=np.intp)
        cells, counts = np.unique(cells, return_counts=True)
        rows, at = np.divmod(cells, width)
        forms = {"count": counts, "log": 1 + np.log(counts), "binary": np.ones_like(counts)}
        values = forms[self.frequency] * self.idf[at]
        if self.norm == "l2":
            values /= np.sqrt(np.bincount(rows, values * values))[rows]
        elif self.norm == "l1":
            values /= np.bincount(rows, np.abs(values))[rows]
        return rows, at, self.scale * values

    def matrix(self, column: Codes) -> Matrix:
        """Return the features as a CSR matrix. A missing text has none."""
        from scipy import sparse

        texts, which = _texts(column)
        rows, at, values = self.entries(texts)
        return sparse.csr_matrix((values, (rows, at)), (len(texts), len(self.terms)))[which]


def _texts(column: Codes) -> tuple[list[str], Indices]:
    """Return the texts that occur, and each row's place among them."""
    codes, which = np.unique(column.codes, return_inverse=True)
    return [column.distinct[code] if code >= 0 else "" for code in codes.tolist()], which


@dataclass(frozen=True)
class Tfidf(Value):
    """The feature of the term at ``place`` in the vocabulary of a column of text."""

    column: int
    vocabulary: Vocabulary
    place: int

    @property
    def operands(self) -> list[Value]:
        return [Column(self.column)]

    def evaluate(self, batch: Batch) -> Floats:
        if (key := (self.column, self.vocabulary)) not in batch.known:
            batch.known[key] = self.vocabulary.matrix(batch.columns[self.column]).tocsc()
        return np.ravel(batch.known[key][:, [self.place]].toarray())


@dataclass(frozen=True, eq=False)
class TextTerm:
    """The tf-idf features of the text in a column, times ``coef`` of shape (outputs, terms)."""

    column: int
    vocabulary: Vocabulary
    coef: Floats

    def __post_init__(self) -> None:
        if self.coef.shape[1:] != (len(self.vocabulary.terms),):
            raise ValueError("a text term needs one coefficient for each term of its vocabulary")

    @property
    def columns(self) -> tuple[int]:
        return (self.column,)

    def scores(self, batch: Batch) -> Floats:
        texts, which = _texts(batch.columns[self.column])
        rows, at, values = self.vocabulary.entries(texts)
        sums = [np.bincount(rows, values * coef[at], len(texts)) for coef in self.coef]
        return np.array(sums, dtype=np.float64).T[which]

    def part_names(self, names: Sequence[str]) -> list[str]:
        return [names[self.column]]

    def parts(self, batch: Batch, outputs: Indices) -> Floats:
        return np.take_along_axis(self.scores(batch), outputs[:, None], axis=1)

    def mixed(self, mix: Floats) -> Self:
        """Return the term whose outputs are these times a matrix."""
        return replace(self, coef=mix.T @ self.coef + 0.0)
