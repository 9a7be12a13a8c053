"""Edges at the shortest decimal, against a search over exact decimals."""

from decimal import Decimal
from itertools import pairwise

import numpy as np
import pytest

from structperf.additive.edges import shortest_decimals


def by_search(below, above):
    below, above = Decimal(repr(below)), Decimal(repr(above))
    for exponent in range(12, -12, -1):
        rounded = round((below + above) / 2, -exponent)
        if below < rounded < above:
            return float(rounded)


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e7])
def test_edges_equal_a_search_over_decimals(scale):
    values = np.sort(np.random.default_rng(0).normal(size=200)) * scale
    expected = [by_search(*pair) for pair in pairwise(values.tolist())]
    assert shortest_decimals(values[:-1], values[1:]).tolist() == expected


@pytest.mark.parametrize(
    "below, above, edge",
    [
        (3, 4, 3.5),
        (-3, 40, 0),
        (987, 1200, 1000),
        (np.float32(0.1), np.float32(0.2), 0.15),
        (1, np.nextafter(1, 2), 1),
        (0, 5e-324, 0),
        (-1.7e308, 1.7e308, 0),
    ],
)
def test_edges_of_whole_numbers_and_extremes(below, above, edge):
    assert shortest_decimals(np.array([below], float), np.array([above], float)) == [edge]
