"""Fill values, losses that are not convex, many coefficients and wrong gradients."""

import numpy as np
import pytest
from scipy import special, stats

import mpdfit as mpd
from mpdfit import gibbs, priors

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
Y = 1 + X @ [2, -1] + RNG.normal(size=60)
ROBUST = [gibbs.Pinball(0.5), gibbs.Huber(1.0)]
RATES = [1, "calibrate", "information"]


def assert_alike(post, other, error):
    np.testing.assert_allclose((post.mean - other.mean) / other.sd, 0, atol=error)
    np.testing.assert_allclose(post.sd, other.sd, rtol=error)


@pytest.mark.parametrize("fill", [1e20, 1e300])
def test_a_fill_value_leaves_the_median(fill):
    post = gibbs.Model(gibbs.Pinball(0.5)).fit([*range(1, 9), fill])
    assert post.mean[0] == pytest.approx(5.003, abs=0.002)


@pytest.mark.parametrize("method", ["auto", "sample"])
@pytest.mark.parametrize("fill", [1e20, 1e300])
@pytest.mark.parametrize("loss", ROBUST, ids=repr)
def test_a_fill_value_only_tilts_the_posterior(loss, fill, method):
    y, theta = np.arange(1.0, 9), np.linspace(-20, 30, 5001)
    gaps = y - theta[:, None]
    losses, slope = (abs(gaps) / 2, 0.5) if loss is ROBUST[0] else (special.huber(1, gaps), 1)
    masses = special.softmax(slope * theta - losses.sum(1) - theta**2 / 200)
    mean = masses @ theta
    sd = np.sqrt(masses @ (theta - mean) ** 2)
    post = gibbs.Model(loss, priors.Normal(0, 10)).fit([*y, fill], rate=1, method=method)
    assert post.mean[0] == pytest.approx(mean, abs=0.12 * sd)
    assert post.sd[0] == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize("rate", RATES)
@pytest.mark.parametrize("fill", [1e20, -1e300])
@pytest.mark.parametrize("loss", ROBUST, ids=repr)
def test_in_a_regression_a_fill_value_is_any_far_value(loss, fill, rate):
    far, near = (
        gibbs.Model(loss).fit(X, np.r_[value, Y[1:]], rate=rate)
        for value in (fill, np.sign(fill) * 30)
    )
    assert_alike(far, near, 0.01)


@pytest.mark.parametrize("fill", [1e20, 1e300])
def test_a_heavy_tailed_log_loss_takes_a_fill_value(fill):
    model = gibbs.Model(gibbs.LogLoss(mpd.StudentT(df=3)))
    assert_alike(model.fit([*Y, fill], rate=1), model.fit([*Y, 1e4], rate=1), 0.12)


def test_a_fill_value_that_rounds_a_loss_away_is_refused():
    model = gibbs.Model(gibbs.Loss(lambda theta, y: abs(theta - y), size=1), priors.Normal(0, 10))
    with pytest.raises(mpd.EstimateError, match="fill value"):
        model.fit([*range(1, 9), 1e20])


def threshold(rng):
    x = rng.normal(size=200)
    y = rng.random(200) < special.expit(2 * (x - 0.3))
    return gibbs.Loss(lambda theta, x, y: (x > theta) != y, size=1), (x, y)


def welsch(rng):
    def gradient(theta, y):
        return ((theta - y) * np.exp(-((y - theta) ** 2) / 2))[..., None]

    loss = gibbs.Loss(lambda theta, y: -np.exp(-((y - theta) ** 2) / 2), gradient, size=1)
    return loss, (0.3 + rng.standard_t(2, 100),)


@pytest.mark.parametrize(("problem", "repeats"), [(threshold, 20), (welsch, 60)])
def test_a_loss_that_is_not_convex_covers(problem, repeats):
    ends = []
    for seed in range(repeats):
        loss, data = problem(np.random.default_rng(seed))
        ends.append(gibbs.Model(loss, priors.Normal(0, 3)).fit(*data).interval()[0])
    low, high = np.transpose(ends)
    assert ((low < 0.3) & (high > 0.3)).sum() >= stats.binom.ppf(0.005, repeats, 0.95)
    assert np.median(high - low) < 1.2


def test_many_coefficients_need_no_sampler_and_still_cover():
    errors = []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(10_000, 59))
        post = gibbs.Model(gibbs.Pinball(0.9)).fit(x, x.sum(1) + rng.normal(size=10_000))
        assert post.diagnostics.method == "rounds"
        errors.extend(((post.mean - 1) / post.sd)[1:])
    assert (np.abs(errors) < 1.96).sum() >= stats.binom.ppf(0.005, len(errors), 0.95)


def test_rounds_that_pass_by_hamiltonian_moves_match_nuts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 29))
    y, model = x.sum(1) + rng.normal(size=1000), gibbs.Model(gibbs.Pinball(0.9))
    post = model.fit(x, y, rate=2)
    assert "Hamiltonian" in post.diagnostics.reason
    assert_alike(post, model.fit(x, y, rate=2, method="sample"), 0.12)


DESIGN = np.c_[np.ones(60), X[:, 0]]
# Each is a loss of the residual, and its derivative.
PAIRS = {
    "squared": (np.square, lambda r: 2 * r),
    "absolute": (np.abs, np.sign),
    "pinball": (lambda r: r * (0.9 - (r < 0)), lambda r: 0.9 - (r < 0)),
    "insensitive": (lambda r: np.maximum(abs(r) - 1, 0), lambda r: np.sign(r) * (abs(r) > 1)),
    "single": (lambda r: np.abs(r.astype(np.float32)), np.sign),
}


def fit_pair(name, factor, rate, convex=True, prior=None):
    value, slope = PAIRS[name]
    loss = gibbs.Loss(
        lambda theta, y: value(y - theta @ DESIGN.T),
        lambda theta, y: -slope(y - theta @ DESIGN.T) @ DESIGN * factor,
        size=2,
        convex=convex,
    )
    return gibbs.Model(loss, prior or priors.Normal(0, 10)).fit(np.round(Y), rate=rate)


@pytest.mark.parametrize("convex", [False, True])
@pytest.mark.parametrize("factor", [0, -1, 0.5, 1 / 60, 1e3, [1, 1.2]], ids=str)
@pytest.mark.parametrize("name", PAIRS)
def test_a_wrong_gradient_is_refused_by_name(name, factor, convex):
    with pytest.raises(ValueError, match=f"gradient does not match .* entry {np.ndim(factor)}"):
        fit_pair(name, factor, "calibrate", convex)


@pytest.mark.parametrize(
    "prior", [priors.Normal(0, 1e4), priors.Normal(1, 0.01), priors.Gamma(2, 1)], ids=repr
)
@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize("name", PAIRS)
def test_a_right_gradient_passes_at_kinks_and_ties(name, rate, prior):
    assert np.isfinite(fit_pair(name, 1, rate, prior=prior).sd).all()


def test_particles_that_cannot_move_are_refused():
    loss = gibbs.Loss(lambda theta: ((theta**2).sum(1, keepdims=True) - 1) ** 2, size=2)
    model = gibbs.Model(loss, priors.Normal(0, 1))
    assert model.fit(rate=10).diagnostics.ess > 1000
    with pytest.raises(mpd.EstimateError, match="did not mix"):
        model.fit(rate=1e24)
