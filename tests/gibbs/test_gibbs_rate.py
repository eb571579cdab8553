"""The choice of the rate."""

import numpy as np
import pytest
from scipy import stats

import mpdfit as mpd
from mpdfit import gibbs, priors


@pytest.mark.parametrize(("tau", "p", "n"), [(0.5, 2, 100), (0.9, 2, 100), (0.9, 10, 200)])
def test_calibrated_intervals_cover_without_being_wide(tau, p, n):
    rng, repeats = np.random.default_rng(0), 600 // p
    truth, posts = np.r_[1 + 0.3 * stats.t.ppf(tau, 3), 1 + stats.t.ppf(tau, 3), np.ones(p - 2)], []
    for _ in range(repeats):
        x = np.c_[rng.uniform(0, 2, n), rng.normal(size=(n, p - 2))]
        y = 1 + x.sum(axis=1) + (0.3 + x[:, 0]) * rng.standard_t(3, n)
        posts.append(gibbs.Model(gibbs.Pinball(tau)).fit(x, y, method="rounds", rng=rng))
    low, high = np.array([post.interval() for post in posts]).T
    coverage = ((truth >= low.T) & (truth <= high.T)).mean(axis=0)
    assert coverage.min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / repeats)
    errors = np.sqrt(np.mean([(post.mean - truth) ** 2 for post in posts], axis=0))
    assert (np.median(high - low, axis=1) / (3.92 * errors)).min() < 1.4


def noisy_line(n):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 2, n)
    return x, 2 + x + x**2 * rng.normal(size=n)


@pytest.mark.parametrize("rule", ["calibrate", "information"])
@pytest.mark.parametrize(("loss", "power"), [(gibbs.Pinball(0.9), 1), (gibbs.Squared(), 2)])
def test_the_posterior_follows_the_units(loss, power, rule):
    x, y = noisy_line(100)
    plain, scaled = (
        gibbs.Model(loss).fit(a, b, rate=rule, method="rounds", rng=0)
        for a, b in [(x, y), (x / 1e3, 1e8 * y + 1e10)]
    )
    assert scaled.rate * 1e8**power == pytest.approx(plain.rate, rel=1e-6)
    np.testing.assert_allclose((scaled.mean - [1e10, 0]) / [1e8, 1e11], plain.mean, rtol=1e-6)


@pytest.mark.parametrize(("n", "error"), [(1000, 0.2), (100_000, 0.02)])
def test_the_calibrated_sd_is_the_sandwich_where_that_is_widest(n, error):
    x, y = noisy_line(n)
    design = np.c_[np.ones(n), x]
    influence = np.linalg.pinv(design) * (y - design @ np.linalg.lstsq(design, y)[0])
    post = gibbs.Model(gibbs.Squared()).fit(x, y, rng=0)
    assert (post.sd / np.linalg.norm(influence, axis=1)).min() == pytest.approx(1, abs=error)


def test_the_information_rate_is_the_likelihoods_where_the_loss_is_one():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(4000, 2)), rng.normal(size=4000)
    cases = [
        (gibbs.Model(gibbs.Squared()), (x, 3 * noise), 1 / 18),
        (gibbs.Model(gibbs.Logistic()), (x, x[:, 0] > rng.logistic(size=4000)), 1),
        (gibbs.Model(gibbs.Pinball(0.5)), (x, 3 * noise), 4 * stats.norm.pdf(0, 0, 3)),
        (gibbs.Model(gibbs.LogLoss(mpd.Normal())), (noise[:1000],), 1),
    ]
    for model, data, expected in cases:
        assert model.fit(*data, rate="information", rng=0).rate == pytest.approx(expected, rel=0.2)


def test_a_wrong_family_gets_the_interval_of_the_mean():
    counts = np.random.default_rng(0).negative_binomial(1, 0.1, 400)
    post = gibbs.Model(gibbs.LogLoss(mpd.Poisson())).fit(counts, rng=0)
    # The sd of 1,000 draws has an error of 2.2%.
    assert post.sd[0] == pytest.approx(stats.sem(counts), rel=0.09)


@pytest.mark.parametrize("family", [mpd.Gamma(), mpd.Weibull(), mpd.LogNormal()], ids=repr)
@pytest.mark.parametrize("n", [6, 20])
def test_a_small_sample_keeps_a_rate_near_the_likelihoods(family, n):
    for x in np.random.default_rng(0).weibull(1.5, (4, n)):
        assert 0.1 < gibbs.Model(gibbs.LogLoss(family)).fit(x, method="rounds", rng=0).rate < 5


def test_a_skewed_parameter_is_checked_on_its_own_scale():
    counts = np.random.default_rng(0).poisson(1.3, 60)
    model = gibbs.Model(gibbs.LogLoss(mpd.NegativeBinomial()))
    auto, sampled = (model.fit(counts, rate=1, method=way, rng=0) for way in ("auto", "sample"))
    np.testing.assert_allclose(auto.sd, sampled.sd, rtol=0.1)


@pytest.mark.parametrize("n", [500, 5000])
def test_a_minimiser_that_ties_pin_down_is_found(n):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, n)
    median = gibbs.Model(gibbs.Pinball()).fit(x, rng.poisson(3.15 + x), rng=0)
    np.testing.assert_allclose(median.mean, [3, 1], atol=100 / n)
    x = rng.normal(size=n)
    rare = gibbs.Model(gibbs.Hinge()).fit(x, rng.logistic(size=n) < x - 2.5, rng=0)
    np.testing.assert_allclose(rare.mean, [-1, 0], atol=100 / n)


def test_a_squared_loss_needs_no_check():
    x, y = noisy_line(60)
    post = gibbs.Model(gibbs.Squared()).fit(x, 1e9 * y, rate=1)
    np.testing.assert_allclose(post.mean, np.polyfit(x, 1e9 * y, 1)[::-1])


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_loss_without_a_gradient_is_calibrated_like_the_built_in_one(unit):
    x, y = noisy_line(150)
    loss = gibbs.Loss(lambda theta, x, y: unit * (y - theta[:, :1] - theta[:, 1:] * x) ** 2, size=2)
    own, built_in = (
        gibbs.Model(each, priors.Normal(0, 10)).fit(x, y, rng=0) for each in (loss, gibbs.Squared())
    )
    np.testing.assert_allclose(own.sd, built_in.sd, rtol=0.25)


def test_the_zero_one_loss_covers_the_boundary():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    draws = (
        gibbs.Model(gibbs.ZeroOne())
        .fit(x, 3 * (x - 0.5) > rng.logistic(size=300), rng=0)
        .sample(4000, 0)
    )
    low, high = np.quantile(-draws[:, 0] / draws[:, 1], [0.025, 0.975])
    assert 0 < low < 0.5 < high < 1


X = np.arange(12.0)


@pytest.mark.parametrize("rule", ["calibrate", "information"])
@pytest.mark.parametrize(
    ("loss", "x", "y", "cause"),
    [
        (gibbs.Squared(), X, 3 + 0.1 * X, "perfect"),
        (gibbs.Pinball(0.3), X, 3 + 0.1 * X, "perfect"),
        (gibbs.Huber(1), X, np.full(12, 0.1), "perfect"),
        (gibbs.Hinge(), X, X > 4, "separable"),
        (gibbs.Logistic(), X, X > 4, "separable"),
        (gibbs.Squared(), X[:3], X[:3] ** 2, "at least 4 rows"),
    ],
)
def test_a_rate_that_runs_away_is_refused(loss, x, y, cause, rule):
    with pytest.raises(mpd.EstimateError, match=f"{cause}.*Give rate="):
        gibbs.Model(loss).fit(x, y, rate=rule, rng=0)
    assert np.isfinite(gibbs.Model(loss).fit(x, y, rate=1, rng=0).sd).all()
