from collections.abc import Iterable

from structperf._typing import Array, Floats
from structperf.scorecard.candidates import Candidates

class Credit:
    def __init__(self, table: Floats, at_best_cut: bool, reach: float = 1.0) -> None: ...
    def __call__(self, positives: Floats, negatives: Floats) -> float: ...

def best_entry(
    candidates: Candidates,
    rest: Iterable[int],
    points: Iterable[float],
    tried: Iterable[int],
    values: Iterable[int],
    codes: Array,
    levels: Array,
    pos: Floats,
    neg: Floats,
    credit: Credit,
) -> tuple[float, int, int]: ...
