"""Gibbs posteriors against closed forms, quadrature and other solvers."""

import itertools

import numpy as np
import pytest
from scipy import optimize, special, stats

import mpdfit as mpd
from mpdfit import gibbs, priors

SMALL_X = np.array([-2, -1.1, -0.4, 0, 0.3, 0.9, 1.5, 2.2])
SMALL_Y = np.array([-3.1, -0.2, -1, 0.4, 2.5, 1.2, 3.9, 3.6])


def regression(n=80, p=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p - 1))
    return x, 1 + x.sum(axis=1) + rng.standard_t(3, n), np.c_[np.ones(n), x]


def grid_moments(log_density, *axes):
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    masses = special.softmax(log_density(points))
    mean = masses @ points
    return mean, np.sqrt(masses @ (points - mean) ** 2)


def assert_near(post, mean, sd, mean_error=0.12, sd_error=0.1):
    """By default, about four Monte Carlo errors of 1,000 effective draws."""
    np.testing.assert_allclose((post.mean - mean) / sd, 0, atol=mean_error)
    np.testing.assert_allclose(post.sd, sd, rtol=sd_error)


def pinball(tau):
    return lambda f, y: np.maximum(tau * (y - f), (tau - 1) * (y - f))


LOSSES = {
    gibbs.Squared(): lambda f, y: (y - f) ** 2,
    gibbs.Pinball(0.75): pinball(0.75),
    gibbs.Huber(0.8): lambda f, y: special.huber(0.8, y - f),
    gibbs.Hinge(): lambda f, y: np.maximum(1 - y * f, 0),
    gibbs.Logistic(): lambda f, y: np.logaddexp(0, -y * f),
    gibbs.ZeroOne(): lambda f, y: 1.0 * (y * f <= 0),
}


@pytest.mark.parametrize("shift", [0, 1e6])
def test_squared_loss_has_its_closed_form(shift):
    x, y, design = regression()
    mean, sd = np.array([1, 0, -2]), np.array([0.5, 3, 0.1])
    cov = np.linalg.inv(2 * 0.3 * design.T @ design + np.diag(sd**-2.0))
    post = gibbs.Model(gibbs.Squared(), priors.Normal(mean, sd)).fit(x, y + shift, rate=0.3, rng=0)
    expected = cov @ (2 * 0.3 * design.T @ (y + shift) + mean / sd**2)
    np.testing.assert_allclose(post.mean, expected, rtol=1e-9)
    np.testing.assert_allclose(post.cov, cov, rtol=1e-8)
    ends = stats.norm(expected, np.sqrt(cov.diagonal())).interval(0.9)
    np.testing.assert_allclose(post.interval(0.9).T, ends, rtol=1e-8)
    assert post.risk == pytest.approx(np.mean((y + shift - design @ expected) ** 2))


@pytest.mark.parametrize("method", ["rounds", "auto", "sample"])
def test_the_reference_case(method):
    model = gibbs.Model(gibbs.Pinball(0.75), priors.Normal(0, 5))
    post = model.fit(SMALL_X, SMALL_Y, rate=2, method=method, rng=0)
    errors = (0.12, 0.1) if method == "sample" else (0.06, 0.02)
    assert_near(post, np.array([1.53, 1.603]), np.array([0.537, 0.425]), *errors)


@pytest.mark.parametrize("method", ["auto", "sample"])
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_each_loss_matches_quadrature(loss, method):
    x, y, design = regression(20, 2)
    y = np.sign(y) if loss._classifies else y
    weights, axis = np.arange(20) % 3, np.linspace(-12, 12, 600)

    def log_density(theta):
        return -0.7 * LOSSES[loss](theta @ design.T, y) @ weights - (theta**2).sum(1) / 18

    model = gibbs.Model(loss, priors.Normal(0, 3))
    post = model.fit(x, y, rate=0.7, weights=weights, method=method, rng=0)
    assert_near(post, *grid_moments(log_density, axis, axis))


def test_a_skewed_posterior_is_sampled_and_says_why():
    y, axis = np.where(SMALL_X > 0.1, 1, -1), np.linspace(-60, 60, 1200)
    post = gibbs.Model(gibbs.Hinge(), priors.Normal(0, 10)).fit(SMALL_X, y, rate=3, rng=0)
    assert post.diagnostics.method == "nuts"
    assert "failed their check" in post.diagnostics.reason

    def log_density(theta):
        hinge = np.maximum(1 - y * (theta[:, :1] + theta[:, 1:] * SMALL_X), 0)
        return -3 * hinge.sum(1) - (theta**2).sum(1) / 200

    assert_near(post, *grid_moments(log_density, axis, axis))


def test_each_step_is_the_last_posterior_updated():
    x, y, design = regression()
    precision, shift = np.eye(3) / 4, np.zeros(3)
    steps = gibbs.Model(gibbs.Squared(), priors.Normal(0, 2)).iterate(x, y, rate=0.01, rng=0)
    for k, post in enumerate(itertools.islice(steps, 5), 1):
        precision, shift = precision + 0.02 * design.T @ design, shift + 0.02 * design.T @ y
        np.testing.assert_allclose(post.mean, np.linalg.solve(precision, shift), rtol=1e-9)
        assert post.rate == pytest.approx(0.01 * k)


def test_k_rounds_equal_one_at_k_times_the_rate():
    x, y, _ = regression()
    model = gibbs.Model(gibbs.Pinball(0.8))
    *_, last = model.iterate(x, y, rate=0.1, steps=20, method="rounds")
    once = model.fit(x, y, rate=2, method="rounds")
    assert_near(last, once.mean, once.sd, 0.01, 0.01)


@pytest.mark.parametrize(
    "loss", [gibbs.Pinball(0.75), gibbs.Huber(0.8), gibbs.Logistic()], ids=repr
)
def test_iteration_tends_to_the_minimiser(loss):
    x, y, design = regression(81)
    y = np.sign(y) if loss._classifies else y
    if isinstance(loss, gibbs.Pinball):
        costs, equations = (
            np.r_[0, 0, 0, [0.75] * 81, [0.25] * 81],
            np.c_[design, np.eye(81), -np.eye(81)],
        )
        best = optimize.linprog(
            costs, A_eq=equations, b_eq=y, bounds=[(None, None)] * 3 + [(0, None)] * 162
        ).x[:3]
    else:
        best = optimize.minimize(
            lambda t: LOSSES[loss](design @ t, y).sum(), np.zeros(3), tol=1e-9
        ).x
    steps = list(gibbs.Model(loss).iterate(x, y, rate=50, steps=400, method="rounds"))
    distances = [np.abs(steps[k].mean - best).max() for k in (0, 19, 399)]
    assert distances[0] > distances[1] > distances[2]
    assert distances[2] < 1e-3
    assert steps[-1].risk == pytest.approx(LOSSES[loss](design @ best, y).mean(), rel=1e-5)


def own_pinball(theta, design, y):
    return pinball(0.75)(theta @ design.T, y)


def own_slopes(theta, design, y):
    return ((theta @ design.T > y) - 0.75)[..., None] * design


@pytest.mark.parametrize(
    ("gradient", "convex", "method", "ran"),
    [
        (None, False, "auto", "smc"),
        (own_slopes, False, "auto", "rounds"),
        (own_slopes, False, "sample", "smc"),
        (own_slopes, True, "sample", "nuts"),
    ],
)
def test_the_users_own_loss_matches_quadrature(gradient, convex, method, ran):
    _, y, design = regression(60, 2)
    weights, axis = np.arange(60) % 3, np.linspace(-1, 4, 400)
    model = gibbs.Model(
        gibbs.Loss(own_pinball, gradient, size=2, convex=convex), priors.Normal(0, 5)
    )
    post = model.fit(design, y, rate=1, weights=weights, method=method, rng=0)
    assert post.diagnostics.method == ran
    expected = grid_moments(
        lambda t: -own_pinball(t, design, y) @ weights - (t**2).sum(1) / 50, axis, axis
    )
    assert_near(post, *expected)


@pytest.mark.parametrize("has_gradient", [False, True])
def test_two_distant_modes_are_both_found(has_gradient):
    y = np.random.default_rng(0).normal(25, 1, 30)

    def value(theta, y):
        return (theta[:, :1] ** 2 - y) ** 2 + (theta[:, 1:] - theta[:, :1]) ** 2

    def gradient(theta, y):
        gap = 2 * len(y) * (theta[:, 1] - theta[:, 0])
        return np.c_[4 * theta[:, 0] * (theta[:, :1] ** 2 - y).sum(1) - gap, gap]

    loss = gibbs.Loss(value, gradient if has_gradient else None, size=2)
    draws = gibbs.Model(loss, priors.Normal(1, 5)).fit(y, rate=0.5, rng=0).sample(4000, 0)
    np.testing.assert_allclose(np.abs(draws[:, 0]), np.sqrt(y.mean()), atol=0.1)
    # The prior alone tells the modes apart.
    assert (draws[:, 0] > 0).mean() == pytest.approx(special.expit(4 * 5 / 25), abs=0.04)


@pytest.mark.parametrize("method", ["auto", "sample"])
def test_the_log_loss_at_rate_two_is_conjugate_to_doubled_data(method):
    counts, exposure = np.array([3, 0, 7, 2, 5]), np.array([1, 0.5, 2, 1, 2])
    model = gibbs.Model(gibbs.LogLoss(mpd.Poisson()), priors.Gamma(2, 3))
    exact = stats.gamma(2 + 2 * counts.sum(), scale=1 / (3 + 2 * exposure.sum()))
    assert_near(
        model.fit(counts, exposure, rate=2, method=method, rng=0), exact.mean(), exact.std()
    )


def test_a_bounded_prior_transforms_the_users_parameter():
    y = np.array([1.0, 0, 1, 1, 1, 0, 1, 1, 1, 1, 0, 1] * 3)
    loss = gibbs.Loss(
        lambda p, y: -np.log(np.where(y, p, 1 - p)),
        lambda p, y: -(1 / (p + y - 1))[..., None],
        size=1,
    )
    exact = stats.beta(2 + y.sum(), 5 + 36 - y.sum())
    assert_near(
        gibbs.Model(loss, priors.Beta(2, 5)).fit(y, rate=1, rng=0), exact.mean(), exact.std()
    )


def samples():
    rng = np.random.default_rng(0)
    positive, real, counts = (
        rng.gamma(2, 3, 150),
        rng.normal(50, 3, 150),
        rng.geometric(0.2, 150) - 1,
    )
    custom = mpd.CustomFamily(
        lambda x, rate: np.log(rate) - rate * x,
        lambda rng, rate: rng.exponential(1 / rate),
        {"rate": priors.Gamma(1, 1)},
    )
    yield from (
        (family, positive)
        for family in (mpd.Gamma(), mpd.Weibull(), mpd.LogNormal(), mpd.Exponential(), custom)
    )
    yield from (
        (family, real)
        for family in (mpd.Normal(), mpd.Gumbel(), mpd.Logistic(), mpd.Laplace(), mpd.StudentT())
    )
    yield from (
        (family, counts) for family in (mpd.Poisson(), mpd.Geometric(), mpd.NegativeBinomial())
    )
    yield mpd.Bernoulli(), counts > 2
    yield mpd.Beta(), rng.beta(2, 5, 150)
    yield mpd.VonMises(), rng.vonmises(3.14, 3, 150)
    yield mpd.Categorical(), rng.choice(list("abc"), 150)
    yield mpd.Dirichlet(), rng.dirichlet([2, 3, 4], 150)
    yield mpd.MultivariateNormal(), np.c_[real, real + positive]
    yield mpd.ExponentialFamily(lambda x: x, np.arange(8)), counts % 8


@pytest.mark.parametrize(("family", "x"), list(samples()), ids=lambda value: type(value).__name__)
def test_any_familys_log_loss_gives_its_usual_posterior_and_estimate(family, x):
    post, usual = gibbs.Model(gibbs.LogLoss(family)).fit(x, rate=1, rng=0), family.fit(x, tol=1e-3)
    draws = np.hstack([part.reshape(4000, -1) for part in usual.posterior.sample(4000, 0).values()])
    projected = usual.family.project(post.to_datatree()).params
    gaps = np.hstack([np.ravel(projected[name] - usual.params[name]) for name in projected])
    if isinstance(family, mpd.VonMises):
        draws[:, 0] = post.mean[0] + np.angle(np.exp(1j * (draws[:, 0] - post.mean[0])))
        gaps[0] = np.sin(gaps[0])
    # The two default priors differ by about one row in 150.
    assert_near(post, draws.mean(0), draws.std(0), 0.3)
    np.testing.assert_allclose(gaps / post.sd, 0, atol=0.3)
