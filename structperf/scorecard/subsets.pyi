from collections.abc import Iterable

from structperf._typing import Array, Floats, Indices
from structperf.scorecard.candidates import Candidates

def cell_sums(codes: Array, values: Floats, sums_out: Floats) -> None: ...

class SubsetSearch:
    def __init__(
        self,
        candidates: Candidates,
        codes: Array,
        h: Floats,
        hz: Floats,
        ridge: float,
        price: float,
        surcharge: Floats,
        n_cells: Indices,
    ) -> None: ...
    def search(
        self, start: Iterable[int], thorough: bool = True
    ) -> tuple[list[int], list[float]]: ...

def nearest_points(
    candidates: Candidates, chosen: Iterable[int], hessian: Floats, values: Floats
) -> list[float]: ...
