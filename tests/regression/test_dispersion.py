"""Negative binomial and gamma regressions, and Poisson ones of overdispersed counts."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import mpdfit as mpd
from mpdfit.regression import (
    GammaRegression,
    LinearRegression,
    NegativeBinomialRegression,
    PoissonRegression,
    fit_groups,
)

DISPERSION = 0.5
both = pytest.mark.parametrize("kind", [NegativeBinomialRegression, GammaRegression])
all_three = pytest.mark.parametrize(
    "kind", [NegativeBinomialRegression, GammaRegression, PoissonRegression]
)


def law(kind, mean, dispersion):
    if kind is GammaRegression:
        return stats.gamma(1 / dispersion, scale=dispersion * mean)
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


def log_density(kind, y, mean, dispersion):
    own = law(kind, mean, dispersion)
    return own.logpdf(y) if kind is GammaRegression else own.logpmf(y)


def simulate(kind, rows, seed=0, level=1.5):
    """The predictors, the responses, and for counts the exposures as a keyword."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    extra = {} if kind is GammaRegression else {"exposure": rng.uniform(0.2, 4, rows)}
    mean = np.exp(level + x @ [0.6, -0.3, 0]) * extra.get("exposure", 1)
    return x, law(kind, mean, DISPERSION).rvs(random_state=rng).astype(float), extra


def test_many_counts_give_statsmodels_estimates_and_errors():
    x, y, extra = simulate(NegativeBinomialRegression, 4000)
    model = NegativeBinomialRegression("flat").fit(x, y, **extra)
    peer = sm.NegativeBinomial(y, sm.add_constant(x), **extra).fit(disp=0, method="newton")
    draws = model.posterior_.sample(20_000, 0)
    assert_allclose(np.r_[model.intercept_, model.coef_, model.dispersion_], peer.params, atol=2e-3)
    sds = np.c_[draws["intercept"], draws["coef"], draws["dispersion"]].std(axis=0)
    assert_allclose(sds, peer.bse, rtol=0.03)


def test_many_amounts_give_statsmodels_estimates_and_scipys_shape():
    x, y, _ = simulate(GammaRegression, 4000)
    model = GammaRegression("flat").fit(x, y)
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Gamma(sm.families.links.Log())).fit()
    assert_allclose(np.r_[model.intercept_, model.coef_], peer.params, atol=1e-3)
    shape = stats.gamma.fit(y / peer.fittedvalues, floc=0)[0]
    assert model.dispersion_ == pytest.approx(1 / shape, rel=0.005)


@both
def test_two_small_samples_match_a_quadrature_of_the_joint_posterior(kind):
    x, rng = np.repeat([0.0, 1.0], 15)[:, None], np.random.default_rng(1)
    y = law(kind, np.exp(2 + x[:, 0]), DISPERSION).rvs(random_state=rng)
    model = kind("flat", "observed").fit(x, y)
    # Given the dispersion, each sample's log mean has a posterior of its own.
    logs, dispersions = np.linspace(0, 5.5, 140), np.geomspace(0.03, 4, 60)[:, None]
    means = np.exp(logs)
    each = [
        log_density(kind, own[:, None, None], means, dispersions).sum(0) for own in y.reshape(2, -1)
    ]
    prior = np.log(dispersions) + stats.gamma.logpdf(dispersions, 0.5, scale=4)
    joint = special.softmax(each[0] + special.logsumexp(each[1], 1, keepdims=True) + prior)
    values, predictive = np.array([1, 3, 8, 20, 40]), model.predictive(np.zeros((5, 1)))
    exact = (joint * law(kind, means, dispersions).sf(values[:, None, None])).sum((1, 2))
    # The tolerances are those of taking the dispersion and the coefficients as independent.
    assert_allclose(predictive.sf(values), exact, rtol=0.03, atol=0.002)
    assert model.predict([[0]])[0] == pytest.approx((joint * means).sum(), rel=0.015)
    drawn = model.posterior_.sample(20_000, 0)["dispersion"]
    assert drawn.mean() == pytest.approx((joint * dispersions).sum(), rel=0.02)


@both
def test_no_plain_model_is_closer_to_the_predictive(kind):
    x, y, _ = simulate(kind, 40, level=2)
    model = kind(predictors="observed").fit(x, y)
    draws = model.predictive(x).sample(1500, 0)

    def loss(point):
        mean = np.exp(point[0] + x @ point[1:-1])[:, None]
        return -log_density(kind, draws, mean, np.exp(point[-1])).mean()

    ours = np.r_[model.intercept_, model.coef_, np.log(model.dispersion_)]
    best = optimize.minimize(loss, ours, tol=1e-4)
    # The optimum on the draws gains about 5/(2·1,500) times their shared part by chance.
    assert loss(ours) - best.fun < 5e-4


def test_overdispersed_counts_keep_the_poissons_coefficients_and_get_sandwich_errors():
    x, y, extra = simulate(PoissonRegression, 4000)
    model = PoissonRegression("flat").fit(x, y, **extra)
    peer = sm.GLM(y, sm.add_constant(x), sm.families.Poisson(), **extra)
    plain, robust = peer.fit(), peer.fit(cov_type="HC0")
    assert_allclose(np.r_[model.intercept_, model.coef_], plain.params, atol=2e-3)
    inflation = np.trace(np.linalg.solve(plain.cov_params(), robust.cov_params())) / 4
    assert 1 / model.row_weight_ == pytest.approx(inflation, rel=0.03)
    sds = model.posterior_.sample(20_000, 0)["coef"].std(axis=0)
    assert_allclose(sds, plain.bse[1:] / np.sqrt(model.row_weight_), rtol=0.03)
    assert model.dispersion_ == pytest.approx(DISPERSION, abs=0.04)
    strict = PoissonRegression("flat", overdispersion=False).fit(x, y, **extra)
    assert (strict.row_weight_, strict.dispersion_) == (1, 0)


@pytest.mark.parametrize("seed", range(10))
def test_where_the_poisson_is_right_nothing_changes(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 4))
    y = rng.poisson(np.exp(seed / 2 - 1 + x[:, 0] / 2))
    usual, strict = (PoissonRegression(overdispersion=on).fit(x, y) for on in (True, False))
    assert_array_equal(usual.coef_, strict.coef_)
    assert_array_equal(usual.predictive(x).sf(y), strict.predictive(x).sf(y))


def test_rates_with_exposures_as_weights_are_not_taken_for_overdispersed_counts():
    rng = np.random.default_rng(0)
    x, exposure = rng.normal(size=(500, 1)), rng.uniform(0.01, 0.2, 500)
    y = rng.poisson(exposure * np.exp(2 + x[:, 0]))
    assert PoissonRegression().fit(x, y / exposure, exposure).row_weight_ == 1


@all_three
def test_the_predictive_is_calibrated_and_its_draws_follow_it(kind):
    x, y, extra = simulate(kind, 2000)
    model = pickle.loads(pickle.dumps(kind().fit(x, y, **extra)))
    x, y, extra = simulate(kind, 2000, seed=1)
    predictive = model.predictive(x, **extra)
    for values in (y, predictive.sample(1, 0)[:, 0]):
        steps = 0 if kind is GammaRegression else np.exp(predictive.logpdf(values))
        shares = predictive.cdf(values) - steps * np.random.default_rng(0).random(2000)
        # Four standard errors, of the new rows and the fitted ones together.
        assert np.mean(np.abs(shares - 0.5) < 0.45) == pytest.approx(0.9, abs=0.035)


@all_three
def test_weights_are_copies_and_a_unit_moves_only_the_intercept(kind):
    x, y, extra = simulate(kind, 150)
    counts = np.arange(150) % 3
    copies = [own.repeat(counts, axis=0) for own in (x, y, *extra.values())]
    model, copied = kind().fit(x, y, counts, **extra), kind().fit(*copies[:2], None, *copies[2:])
    assert_allclose([*copied.coef_, copied.dispersion_], [*model.coef_, model.dispersion_], 1e-6)
    scaled = (y, counts, extra["exposure"] * 1e-9) if extra else (y * 1e9, counts)
    moved = kind().fit(x, *scaled)
    assert_allclose(moved.predict(x), 1e9 * model.predict(x), 2e-3)
    assert moved.dispersion_ == pytest.approx(model.dispersion_, rel=2e-3)


@both
def test_distillation_and_selection_keep_the_dispersion(kind):
    x, y, extra = simulate(kind, 600)
    model = kind().fit(x, y, **extra)
    small = mpd.distill(model, kind(), max_rows=8000, rng=0)
    assert_allclose(small.student.coef_, model.coef_, atol=0.002)
    # Four standard errors of a dispersion from 8,000 draws.
    assert small.student.dispersion_ == pytest.approx(model.dispersion_, abs=0.045)
    assert small.metric == "KL divergence"
    assert abs(small.discrepancy) < 0.003
    path = mpd.select(model)
    assert (path.order.tolist(), path.suggested) == ([0, 1, 2], 2)
    assert path.student(3).dispersion_ == pytest.approx(model.dispersion_, rel=1e-3)
    assert path.student(0).dispersion_ > path.student(1).dispersion_ > model.dispersion_
    full, none = (path.student(size) for size in (3, 0))
    draws = law(kind, full.predict(x, **extra), full.dispersion_).rvs((200, 600), 0)
    logs = [log_density(kind, draws, it.predict(x, **extra), it.dispersion_) for it in (full, none)]
    assert path.discrepancy[0] == pytest.approx(np.mean(logs[0] - logs[1]), rel=0.05)


@all_three
def test_pooled_groups_share_a_dispersion_that_travels_with_their_prior(kind, tmp_path):
    keys = np.arange(1500) % 100
    x, y, extra = simulate(kind, 1500, level=np.random.default_rng(5).normal(1.5, 0.7, 100)[keys])
    fit = fit_groups(kind("learn"), x[:, :2], y, by=keys, **extra)
    assert fit.prior.parameters[-1] == "log dispersion"
    assert abs(fit.prior.mean[-1] - np.log(DISPERSION)) < 4 * fit.prior.sd[-1] < 0.25
    assert fit.prior.sd[0] == pytest.approx(0.7, abs=0.2)
    fit.save(tmp_path / "fit")
    expected = fit.predictive(x[:, :2], by=keys, **extra).sf(y)
    again = fit_groups(kind(fit.prior), x[:, :2], y, by=keys, **extra)
    for other in (mpd.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)), again):
        assert_allclose(other.predictive(x[:, :2], by=keys, **extra).sf(y), expected, atol=1e-6)
        assert_allclose(
            other.to_frame().select_dtypes(float), fit.to_frame().select_dtypes(float), 1e-4
        )
    predictive = fit.predictive(x[:3, :2], by=[0, 1, -1])
    below = (predictive.sample(20_000, 0) <= 3).mean(axis=1)
    assert_allclose(below, predictive.cdf(3), atol=0.015)


@pytest.mark.parametrize("seed", range(5))
def test_amounts_that_span_many_orders_of_magnitude_keep_their_dispersion(seed):
    rng = np.random.default_rng(seed)
    x = np.eye(20)[rng.integers(20, size=100)]
    y = np.exp(x @ rng.normal(size=20)) * rng.gamma(1 / 5, 5, 100)
    # Four standard errors of a shape from 100 rows.
    assert GammaRegression(tol=0.01).fit(x, y).dispersion_ == pytest.approx(5, rel=0.45)


def test_a_group_with_an_amount_of_zero_has_no_estimate(tmp_path):
    x, y, _ = simulate(GammaRegression, 120)
    y[0], keys = 0, np.arange(120) % 2
    with pytest.warns(mpd.FitWarning, match="not above 0"):
        fit_groups(GammaRegression(), x, y, by=keys).save(tmp_path / "fit")
    fit = mpd.load(tmp_path / "fit")
    assert fit.status.tolist() == ["outside_support", "ok"]
    own = GammaRegression().fit(x[1::2], y[1::2])
    assert fit.dispersion[1] == pytest.approx(own.dispersion_, rel=0.02)


def test_what_has_no_meaning_is_refused_by_name():
    x, y, _ = simulate(GammaRegression, 60)
    keys = np.arange(60) % 6
    poisson = mpd.priors.JointNormal(("intercept", "coef[x0]"), [0, 0], [1, 1], np.eye(2))
    for call, message in [
        (lambda: GammaRegression().fit(x, np.r_[0, y[1:]]), "above 0, but row 0"),
        (lambda: GammaRegression().fit(x, np.ones(60)), "no spread"),
        (lambda: GammaRegression("flat").fit(x[:6], y[:6]), "too few"),
        (lambda: GammaRegression().fit(x, y).predictive(x, 2), "takes no exposure"),
        (lambda: NegativeBinomialRegression().fit(x, -y), "not negative"),
        (lambda: PoissonRegression(overdispersion="no").fit(x, y), "True or False"),
        (lambda: mpd.distill(LinearRegression().fit(x, y), GammaRegression()), "above 0"),
        (lambda: fit_groups(GammaRegression(poisson), x[:, 0], y, by=keys), "dispersion"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
