from structperf._typing import Array, Floats, Indices

PAIR_SIDE: int

def add_scores(
    codes: Array, coarse: Array, layout: Indices, tables: Floats, start: int, scores_out: Floats
) -> None: ...
def add_sums(
    codes: Array, coarse: Array, layout: Indices, values: Floats, start: int, tables_out: Floats
) -> None: ...
