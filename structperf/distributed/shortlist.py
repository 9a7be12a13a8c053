"""Scores for an oracle, of which the workers send only those that can be in its answer.

The others are given a score so low that the ordinary oracle leaves them alone, so its answer is
one that it could have given on all the scores.
"""

from __future__ import annotations

import math

import numpy as np

from structperf._typing import Array, Floats
from structperf.distributed.partitions import Partitions
from structperf.distributed.wire import Packed
from structperf.losses.base import Loss
from structperf.solvers.block import Block
from structperf.solvers.problem import DataProblem


def oracle_scores(
    blocks: Partitions, spans: list[slice], problem: DataProblem, w: Floats, margin: float
) -> Floats:
    """Return scores on which the oracle gives a most violated output at ``w``."""
    loss, (n_pos, n_neg) = problem.loss, problem.class_sizes
    assert isinstance(loss, Loss)
    floor = loss.lowest_false_alarm(n_pos, n_neg, margin)
    if math.isfinite(floor):
        return _filled(spans, blocks.run(_from_floor, w, floor), floor)
    if problem.weight is None:
        needed = max(1, loss.negatives_needed(int(n_pos), int(n_neg)))
        if 2 * needed < n_neg:
            return _with_top_negatives(blocks, spans, problem.y, w, needed)
    return problem.scores(w)


def _with_top_negatives(
    blocks: Partitions, spans: list[slice], y: Array, w: Floats, needed: int
) -> Floats:
    """Ask each partition for a little over its share of the top, and again if it may hold more."""
    labels = [y[rows] for rows in spans]
    sizes = np.array([y.size - np.count_nonzero(y) for y in labels])
    fair = needed * sizes / sizes.sum()
    quotas = np.minimum(np.ceil(1.1 * fair + 5 * np.sqrt(fair) + 32), needed).astype(int)
    answers = blocks.run(_top, w, -math.inf, each=[quotas])

    received = np.concatenate(
        [
            sent.entries()[~y[sent.places(y.size)]]
            for (sent, _), y in zip(answers, labels, strict=True)
        ]
    )
    last = -math.inf if received.size < needed else np.partition(received, -needed)[-needed]
    short = [i for i, (_, omitted) in enumerate(answers) if omitted > last and quotas[i] < needed]
    if short:
        again = blocks.pick(short).run(_top, w, last, each=[[needed] * len(short)])
        for i, answer in zip(short, again, strict=True):
            answers[i] = answer
    return _filled(spans, [packed for packed, _ in answers], 0.0)


def _filled(spans: list[slice], answers: list[Packed], below: float) -> Floats:
    lowest = min(below, *(packed.values.min(initial=0.0) for packed in answers))
    scores = np.full(spans[-1].stop, 2 * lowest - 1)
    for packed, rows in zip(answers, spans, strict=True):
        packed.write(scores[rows])
    return scores


def _from_floor(block: Block, w: Floats, floor: float) -> Packed:
    scores = block.scores(w)
    return Packed.of(scores, block.y | ~(scores < floor))  # a NaN must reach the oracle's check


def _top(block: Block, quota: int, w: Floats, floor: float) -> tuple[Packed, float]:
    """Return the positives and the top negatives from ``floor`` up, and the best score left out."""
    scores = block.scores(w)
    eligible = ~(block.y | (scores < floor))
    values = scores.compress(eligible)
    if values.size <= quota:
        return Packed.of(scores, block.y | eligible), -math.inf
    values.partition(-quota - 1)
    omitted = float(values[-quota - 1])
    kept = block.y | ~(scores <= omitted)
    if n_tied := np.count_nonzero(values[-quota:] == omitted):
        kept[np.flatnonzero(eligible & (scores == omitted))[:n_tied]] = True
    return Packed.of(scores, kept), omitted
