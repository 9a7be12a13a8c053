from structperf._typing import Array, Floats

def spread(
    y: Array, scores: Floats, weight: Floats | None, low: float, width: float, mass_out: Floats
) -> None: ...
def read_slopes(
    y: Array,
    scores: Floats,
    weight: Floats | None,
    low: float,
    width: float,
    by_mass: Floats,
    g_out: Floats,
) -> None: ...
