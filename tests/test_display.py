import numpy as np
import pytest
from battery import CASES
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import mpdfit as mpd


def curves(fit, *x, **extras):
    ax = Figure().subplots()
    fit.plot(*x, ax=ax, **extras).draw_without_rendering()
    return {line.get_label(): line.get_data() for line in ax.lines}


def test_a_plot_shows_the_three_densities_and_the_data():
    x = np.array([9.1, 10.4, 9.8, 11.2, 10.0])
    drawn, mean, sd = curves(mpd.Normal().fit(x), x), x.mean(), x.std()
    for label, law in [
        ("MLE", stats.norm(mean, sd)),
        ("MPD", stats.norm(mean, sd * 3**0.5)),
        ("predictive", stats.t(4, mean, sd * 1.5**0.5)),
    ]:
        assert_allclose(drawn[label][1], law.pdf(drawn[label][0]))
    assert_allclose(drawn["data"][0], x)


def test_counts_and_labels_are_drawn_at_their_values():
    places, heights = curves(mpd.Poisson().fit([0, 3, 1]), exposure=2)["MPD"]
    assert_allclose(heights, stats.poisson(3).pmf(places))
    labels = [r"$\nope$", "b", "b"]
    assert_allclose(curves(mpd.Categorical().fit(labels), labels)["MPD"][1], [1.5 / 4, 2.5 / 4])


def test_a_batch_asks_for_a_group():
    with pytest.raises(ValueError, match=r"fit\[key\]"):
        mpd.Poisson().fit([1, 2], by=[0, 1]).plot()


def test_keys_stay_text_in_a_table():
    table = mpd.Poisson().fit(np.ones(30), by=[f"<b>{i:02}" for i in range(30)])._repr_html_()
    assert "<b>" not in table
    assert table.count("&lt;b&gt;") == 10


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_table_names_every_parameter(case):
    fit = case.fit(case.sample())
    assert all(f"<th>{name}</th>" in fit._repr_html_() for name in fit.params)
