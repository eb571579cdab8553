"""Posteriors with several peaks, and those that collapse onto a tie."""

import exact
import numpy as np
import oracle
import pytest
from battery import assert_same
from numpy.testing import assert_allclose
from scipy import special

import mpdfit as mpd
from mpdfit import priors


def student(df):
    return lambda z: -(df + 1) / 2 * np.log1p(z * z / df)


@pytest.mark.parametrize(
    ("df", "x", "log_scales"),
    [
        (1, [-3.2, -3, -0.4, 0.4, 0.9], (-5, 5)),
        (1, [0, 0.1, 0.25, 100, 100.1, 100.3], (-5, 9)),
        (0.5, [0, 0.1, 0.25, 0.3, 100, 100.1, 100.3], (-10, 9)),
        (4, [1, 2, 3, 4, 5.5, 1e6], (-2, 17)),
    ],
    ids=str,
)
def test_clusters_under_heavy_tails_against_brute_force(df, x, log_scales):
    loc, scale = oracle.estimate_among_clusters(student(df), x, np.arange(*log_scales, 0.4))
    assert_allclose(list(mpd.StudentT(df).fit(x).params.values()), [loc, scale], atol=1e-3 * scale)


def test_two_peaks_are_no_cause_for_refusal():
    fit = mpd.StudentT(1).fit([-3.2, -3, -0.4, 0.4, 0.9])
    assert_same(fit.params, {"loc": -0.492, "scale": 1.717}, 1e-3)
    for df, n in (0.5, 7), (1, 3), (1, 5), (2, 4):
        x = np.random.default_rng(0).standard_t(df, (40, n))
        assert mpd.StudentT(df).fit(x, axis=1).ok.all()


def test_a_tight_prior_on_the_scale_splits_the_clusters():
    x = [0, 1, 2, 100, 101, 102.5]
    expected = oracle.estimate_among_clusters(
        student(4), x, np.arange(-0.6, 0.7, 0.08), lambda _, u: -0.5 * (u / 0.1) ** 2
    )
    fit = mpd.StudentT(4, {"scale": priors.LogNormal(0, 0.1)}).fit(x)
    assert_allclose(list(fit.params.values()), expected, rtol=1e-3)


def test_the_mle_is_at_the_highest_of_several_peaks():
    rng, family = np.random.default_rng(0), mpd.StudentT(0.5)
    x = np.r_[rng.normal(-50, 0.01, 12), rng.normal(0, 1, 6), rng.normal(50, 1, 12)]
    for sign in 1, -1:
        fit = family.fit(sign * x, method="mle")
        assert fit.params["loc"] == pytest.approx(-50 * sign, abs=0.02)
        exact.assert_is_peak(family, fit.params, sign * x)


@pytest.mark.parametrize(("n", "mean"), [(100, 25), (100, 26), (100, 40), (1000, 90), (1000, 150)])
def test_a_prior_that_the_data_contradict(n, mean):
    """One peak is at the data, and one at the prior with a wide sd. Given the sd, all is normal."""
    x = mean + np.random.default_rng(0).normal(size=n)
    variance = np.exp(2 * np.linspace(-1, 6, 5000))
    seen = variance / n + 1
    logs = (
        -(n - 1) * np.log(variance) - n * x.var() / variance - np.log(seen) - x.mean() ** 2 / seen
    )
    weights, means = special.softmax(logs / 2), x.mean() / seen
    centre = weights @ means
    sd = np.sqrt(weights @ (variance + 1 - 1 / seen + (means - centre) ** 2))
    fit = mpd.Normal({"mean": priors.Normal(0, 1)}).fit(x)
    assert_same(fit.params, {"mean": centre, "sd": sd}, 1e-3)


@pytest.mark.parametrize("method", ["mpd", "mle", "map"])
@pytest.mark.parametrize("others", [5, 5000])
def test_ties_are_named_in_a_sample_of_any_size(others, method):
    x = np.r_[np.zeros(10 * others), np.random.default_rng(0).normal(size=others)]
    with pytest.raises(mpd.EstimateError, match="too many ties"):
        mpd.StudentT(4).fit(x, method=method)


@pytest.mark.parametrize("family", [mpd.StudentT(4), mpd.Laplace(), mpd.Logistic()], ids=str)
@pytest.mark.parametrize("jitter", [0, 1e-9])
def test_a_long_sample_with_a_heavy_tie_has_the_mle_as_its_estimate(family, jitter):
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, jitter, 39_000 + 11_000 * (jitter > 0)), rng.normal(size=11_000)]
    found, mle = family.fit(x).params, family.fit(x, method="mle").params
    assert_allclose(list(found.values()), list(mle.values()), atol=2e-3 * mle["scale"])


def test_a_prior_on_either_shape_lets_two_shares_be_fitted():
    prior = priors.Gamma(3, 1)
    assert_same(mpd.Beta({"a": prior}).fit([0.1, 0.25]).params, {"a": 1.2645, "b": 4.5248}, 1e-3)
    assert_same(mpd.Beta({"b": prior}).fit([0.9, 0.75]).params, {"a": 4.5248, "b": 1.2645}, 1e-3)
