"""The picture of a model's terms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from structperf.model.expressions import ratio
from structperf.model.model import Model
from structperf.model.schema import Schema
from structperf.model.terms import Axis, Term
from structperf.plot import ShapeDisplay

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "rate": np.where(RNG.random(400) < 0.25, -7, RNG.lognormal(-2, 2, 400)),
        "shop": RNG.choice([f"$shop {at}$" for at in range(30)], 400),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(0, 300, 400), "D"),
        "owner": np.arange(400) % 4 == 0,
    }
)
SCHEMA = Schema.infer(X, special_values={"rate": [-7]})
RATE = Axis(0, np.geomspace(0.001, 50, 9), special_values=(-7.0,))
SHOP = Axis(1, categories=np.array(SCHEMA.fields[1].categories, dtype=object))
DAY = Axis(2, pd.Timestamp("2024-03-01").timestamp() + 86400.0 * np.array([0, 60, 120]))
OWNER = Axis(3, np.array([0.5]))


def term(name, size, *axes):
    values = size * RNG.normal(size=(*(axis.size for axis in axes), 1))
    return Term(name, axes, values, size, np.full(values.shape, size / 10))


TERMS = [term("rate", 100, RATE), term("shop", 1, SHOP), term("day", 0.01, DAY)]
TERMS += [term("owner", 0.001, OWNER), term("a pair " * 20, 1e-4, RATE, SHOP)]
TERMS += [term("rate / day", 1e-5, Axis(ratio(0, 2), np.array([0.0])))]
MODEL = Model(SCHEMA, tuple(TERMS), np.zeros(1), labels=np.array(["no", "yes"]))


def drawn(model=MODEL, terms=None, **options):
    display = ShapeDisplay(model, terms, **options).plot(figure=Figure())
    display.figure_.draw_without_rendering()
    return display.axes_


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize("rows", [None, X])
def test_each_kind_of_column_is_named_plainly_and_shows_its_rows(rows):
    rate, shop, day, owner, pair, _ = panels = drawn(X=rows)
    assert {"0.1", "1", "10"} & {*texts(rate.get_xticklabels())}
    share = (X["rate"] == -7).mean()
    assert texts(rate.child_axes[0].get_xticklabels()) == [f"-7\n{share:.0%}"]
    assert shop.get_ylabel() == "14 of 30"
    assert all(text.startswith("2024-") for text in texts(day.get_xticklabels()))
    assert (texts(owner.get_yticklabels()), texts(owner.texts)) == (
        ["true", "false"],
        ["25%", "75%"],
    )
    assert len(pair.collections) == 1 + (rows is not None)
    titles = [panel.title.get_window_extent() for panel in panels]
    assert not any(a.overlaps(b) for at, a in enumerate(titles) for b in titles[:at])


def test_no_shape_is_flattened_by_a_larger_one():
    rate, _, day, *_ = drawn()
    for panel, shape in ((rate, TERMS[0]), (day, TERMS[2])):
        assert np.ptp(shape.values[:-1]) > 0.3 * np.ptp(panel.get_ylim())


@pytest.mark.parametrize("level, z", [(0.95, 1.959964), (0.5, 0.67449)])
def test_the_band_is_the_term_s_interval(level, z):
    (panel,) = drawn(terms="day", level=level)
    high, _, low = panel.patches[1].get_data()
    values = TERMS[2].values[:-1, 0]
    np.testing.assert_allclose([low, high], [values - z * 0.001, values + z * 0.001], atol=1e-8)
    without = replace(MODEL, terms=(replace(TERMS[2], standard_errors=None),))
    assert len(drawn(without)[0].patches) == len(panel.patches) - 1


def test_the_other_class_is_the_mirror_image():
    (panel,) = drawn(terms="day", target="no")
    np.testing.assert_array_equal(panel.patches[0].get_data()[0], -TERMS[2].values[:-1, 0])
    assert panel.get_ylabel() == "adds to the score of no"


def test_a_linear_model_s_slopes_share_a_panel():
    rows = pd.DataFrame({"a": [-10.0, 10] * 20, "b": [-1.0, -1, 1, 1] * 10})
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(rows, rows["a"] > 0)
    (panel,) = drawn(model)
    assert texts(panel.get_yticklabels())[-1] == "a + 10"
    assert panel.patches[-1].get_width() == pytest.approx(model[-1].coef_[0, 0])
