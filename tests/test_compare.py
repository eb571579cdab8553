import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import mpdfit as mpd
from mpdfit import priors

SHAPE = (300, 5)
POSITIVE = [mpd.Normal(), mpd.LogNormal(), mpd.Gamma(), mpd.Exponential()]
COUNTS = [mpd.NegativeBinomial(), mpd.Poisson()]


@pytest.mark.parametrize(
    ("right", "families", "draw"),
    [
        (mpd.Normal, POSITIVE, lambda rng, scale: rng.normal(10 + 3 * scale, 2.5, SHAPE)),
        (mpd.LogNormal, POSITIVE, lambda rng, scale: scale * rng.lognormal(0, 1, SHAPE)),
        (mpd.Gamma, POSITIVE, lambda rng, scale: rng.gamma(2, scale, SHAPE)),
        (mpd.Exponential, POSITIVE, lambda rng, scale: rng.exponential(scale, SHAPE)),
        (mpd.Poisson, COUNTS, lambda rng, scale: rng.poisson(3 * scale, SHAPE)),
        (mpd.NegativeBinomial, COUNTS, lambda rng, s: rng.negative_binomial(2, 1 / (1 + s), SHAPE)),
    ],
)
def test_the_right_family_wins(right, families, draw):
    rng = np.random.default_rng(0)
    ranking = mpd.compare(families, draw(rng, rng.lognormal(0, 0.4, (300, 1))), axis=1)
    assert type(ranking.best.family) is right
    assert isinstance(ranking.best.prior, priors.JointNormal)
    assert ranking.to_frame()["family"][0] == f"{right.__name__}()"


def test_the_table_has_each_familys_own_check_on_the_scale_of_the_data():
    x = np.random.default_rng(0).lognormal(5, 1, 200)
    rows = pl.DataFrame({"x": x, "key": np.arange(200) % 20})
    given = mpd.Normal(priors.NormalGamma(100, 1, 3, 1e4))
    table = mpd.compare([given, mpd.LogNormal()], "x", by="key", data=rows).to_frame()
    logs = mpd.Normal("learn").fit(np.log(x), by=rows["key"]).check().log_loss
    plain = given.fit(x, by=rows["key"]).check().log_loss
    assert_allclose(table["log_loss"], [logs + np.log(x).mean(), plain], rtol=1e-6)
    assert_allclose(table["difference"], table["log_loss"] - table["log_loss"][0], atol=1e-12)
    assert 0 == table["error"][0] < table["error"][1] < table["difference"][1]


def test_one_sample_is_compared_under_the_default_priors():
    ranking = mpd.compare(POSITIVE, np.random.default_rng(0).lognormal(0, 1.5, 200))
    assert type(ranking.best.family) is mpd.LogNormal
    assert ranking.best.prior == priors.Default()


def test_a_family_that_cannot_hold_the_data_is_listed_with_the_cause():
    x = np.random.default_rng(0).normal(2, 1, (30, 6))
    ranking = mpd.compare(
        [mpd.LogNormal(), mpd.VonMises(), mpd.Normal()], x, axis=1, censored=x > 4
    )
    table = ranking.to_frame().set_index("family")
    assert table["log_loss"].isna().tolist() == [False, True, True]
    assert "outside the support" in table["cause"]["LogNormal()"]
    assert "takes no censored" in table["cause"]["VonMises()"]
    assert "outside the support" in repr(ranking)
    with pytest.raises(mpd.EstimateError, match="no family can hold"):
        mpd.compare([mpd.Gamma(), mpd.Beta()], x, axis=1)


def test_counts_and_densities_are_never_mixed():
    with pytest.raises(ValueError, match="Poisson has probabilities, and Normal has a density"):
        mpd.compare([mpd.Poisson(), mpd.Normal()], [1, 2, 3, 4, 5])
    with pytest.raises(TypeError, match="must be a list"):
        mpd.compare([mpd.Normal], [1, 2, 3, 4, 5])


def test_a_family_with_no_valid_group_is_listed_with_its_support():
    x = np.random.default_rng(0).normal(10, 1, (20, 5))
    assert "support" in mpd.compare([mpd.Normal(), mpd.Beta()], x, axis=1).to_frame()["cause"][1]
