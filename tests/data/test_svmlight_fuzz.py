"""The compiled SVM-light reader against the format spelt out, on whole and damaged files."""

import math
import os
import re
from random import Random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from structperf.data import _svmlight

MAX_INDEX = 1 << 24
EXAMPLES = int(os.environ.get("STRUCTPERF_FUZZ_EXAMPLES", 300))
PIECES = [
    *b"qid: sid: cost: : # - + . e E _ , 0 1 7 nan inf nan( 1e999 1e-999 0x1p3 16777217".split(),
    *(b" ", b"\t", b"\r", b"\n", b"\x0b", b"\0", b"\xff", b"\xc3\xa9", b"9" * 19, b"9" * 400),
]
NUMBERS = st.floats(allow_nan=False, allow_infinity=False).map(repr) | st.sampled_from(["+1", ".5"])
LINES = st.builds(
    lambda head, entries, tail: (
        head + "".join(f" {i}:{entries[i]}" for i in sorted(entries)) + tail
    ),
    st.sampled_from(["1", "-1 qid:-3", "0,2 cost:2.5 sid:4", "", "1e0 qid:9223372036854775807"]),
    st.dictionaries(st.integers(0, MAX_INDEX), NUMBERS, max_size=4),
    st.sampled_from(["", " ", "# 1:2", "\r"]),
)


def number(text):
    if b"_" in text or not math.isfinite(value := float(text)):
        raise ValueError
    return value


def by_definition(text):
    rows = []
    for line, content in enumerate(text.split(b"\n"), 1):
        if not (words := content.partition(b"#")[0].split()):
            continue
        label = "" if b":" in words[0] else words.pop(0).decode(errors="replace")
        qid, cost, entries = None, 1.0, []
        for name, value in (word.split(b":", 1) for word in words):
            if name.isdigit() and (entries[-1][0] if entries else -1) < int(name) <= MAX_INDEX:
                entries.append((int(name), number(value)))
            elif name == b"qid" and re.fullmatch(rb"-?\d+", value) and abs(int(value)) < 2**63:
                qid = int(value)
            elif name == b"cost" and number(value) >= 0:
                cost = number(value)
            elif name != b"sid":
                raise ValueError
        rows.append((line, label, qid, cost, entries))
    return rows


def compiled(text):
    """The outputs have the least room that is promised, so a sanitizer sees any write past it."""
    n_entries, n_rows = text.count(b":"), text.count(b"\n") + 1
    values, indices = np.empty(n_entries), np.empty(n_entries, np.int32)
    ends, lines, qids = (np.zeros(n_rows, np.int64) for _ in range(3))
    costs, has_qid = np.ones(n_rows), np.zeros(n_rows, np.uint8)
    labels = _svmlight.parse(text, 1, MAX_INDEX, values, indices, ends, lines, qids, costs, has_qid)
    entries, starts = list(zip(indices, values, strict=True)), [0, *ends]
    return [
        (lines[i], label, qids[i] if has_qid[i] else None, costs[i], entries[starts[i] : ends[i]])
        for i, label in enumerate(labels)
    ]


def outcome(read, text):
    try:
        return read(text)
    except ValueError:
        return "refused"


@settings(max_examples=EXAMPLES)
@given(st.lists(LINES, max_size=3), st.integers(0, 2**32))
def test_the_reader_agrees_with_the_definition(lines, seed):
    random = Random(seed)
    whole = "\n".join(lines).encode()
    assert compiled(whole) == by_definition(whole)
    for _ in range(20):
        text = whole
        for _ in range(random.randint(1, 3)):
            at = random.randint(0, len(text))
            text = text[:at] + random.choice(PIECES) + text[at + random.choice([0, 1, 3, 999]) :]
        assert outcome(compiled, text) == outcome(by_definition, text), text
