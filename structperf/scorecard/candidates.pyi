from collections.abc import Iterable
from enum import IntEnum

from structperf._typing import Array, Floats, Indices

class Shape(IntEnum):
    FALLING = -1
    FREE = 0
    RISING = 1
    PEAK = 2
    VALLEY = 3

class Candidates:
    def __init__(
        self,
        column: Indices,
        mask: Array,
        cut: Indices,
        cost: Indices,
        entry: Indices,
        shape: Indices,
        required: Array,
        regular: Array,
        support: Floats,
        max_features: int,
        max_conditions: int,
        max_points: float,
    ) -> None: ...
    def allows(self, chosen: Iterable[int], points: Iterable[float]) -> bool: ...
