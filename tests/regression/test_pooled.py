"""Regressions that share a prior across groups."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from statsmodels.api import GLM, MixedLM, families

import mpdfit as mpd
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression, fit_groups

KINDS = [LinearRegression, LogisticRegression, PoissonRegression]
MEANS, SDS = np.array([0.5, 0.6, -0.3, 0.0]), np.array([0.8, 0.4, 0.3, 0.3])
NAMES = ("intercept", "coef[x0]", "log sd")
NEW = -1

every_kind = pytest.mark.parametrize("kind", KINDS)


def simulate(kind, groups=40, size=8, sds=SDS, seed=0):
    rng = np.random.default_rng(seed)
    truth, keys = rng.normal(MEANS, sds, (groups, 4)), np.tile(np.arange(groups), size)
    x = rng.normal(size=(len(keys), 2))
    f = truth[keys, 0] + (x * truth[keys, 1:3]).sum(1)
    if kind is LinearRegression:
        return x, rng.normal(f, np.exp(truth[keys, 3])), keys
    y = rng.poisson(np.exp(f)) if kind is PoissonRegression else rng.random(len(f)) < expit(f)
    return x, y.astype(float), keys


def pool(kind, x, y, keys, prior="learn", **options):
    return fit_groups(kind(prior), x, y, by=keys, **options)


def answers(fit, x, keys):
    """For old keys and a new one."""
    keys = np.r_[keys[:-1], NEW]
    return np.r_[fit.predict(x, by=keys), fit.predictive(x, by=keys).logpdf(np.ones(len(x)))]


@pytest.mark.parametrize("rows", [0, 1, 2, 5, 60])
def test_a_linear_posterior_matches_a_slow_quadrature(rows):
    correlation = [[1, -0.3, 0.5], [-0.3, 1, 0.2], [0.5, 0.2, 1]]
    prior = mpd.priors.JointNormal(NAMES, [1, 0.5, -0.2], [1.2, 0.4, 0.5], correlation)
    rng = np.random.default_rng(rows)
    x, keys = rng.normal(3, 2, rows + 9), np.arange(rows + 9) < rows
    y, design = rng.normal(1.5 + 0.3 * x, 0.8), np.c_[np.ones(len(x)), x]
    fit = pool(LinearRegression, x, np.where(keys | (x > 2), y, np.nan), keys * 1, prior)

    # Given the noise, the coefficients and the responses are jointly normal.
    own, cov, mean = design[:rows], prior.cov, np.array(prior.mean)
    spread = cov[:2, :2] - np.outer(cov[2, :2], cov[2, :2]) / cov[2, 2]
    nodes = []
    for log_sd in np.linspace(-4, 4, 401):
        centre = mean[:2] + cov[2, :2] / cov[2, 2] * (log_sd - mean[2])
        total, gap = (
            own @ spread @ own.T + np.exp(2 * log_sd) * np.eye(rows),
            y[:rows] - own @ centre,
        )
        gain = np.linalg.solve(total, own @ spread).T
        log = -(np.linalg.slogdet(total)[1] + gap @ np.linalg.solve(total, gap)) / 2
        weight = np.exp(log - (log_sd - mean[2]) ** 2 / cov[2, 2] / 2)
        nodes.append(
            (weight, np.exp(2 * log_sd), centre + gain @ gap, spread - gain @ own @ spread)
        )
    weights, noises, centres, spreads = map(np.array, zip(*nodes, strict=True))
    weights /= weights.sum()
    row, points = np.array([1, 7.0]), np.array([-3, 2, 4, 9.0])
    parts = stats.norm(centres @ row, np.sqrt(noises + spreads @ row @ row))

    assert_allclose(fit.predict([0, 1], by=[1, 1]), np.cumsum(weights @ centres), atol=1e-4)
    predictive = fit.predictive([7] * 4, by=[1] * 4)
    assert_allclose(predictive.mean, weights @ centres @ row, atol=1e-4)
    assert_allclose(predictive.cdf(points), parts.cdf(points[:, None]) @ weights, atol=1e-4)
    density = parts.pdf(points[:, None]) @ weights
    assert_allclose(predictive.logpdf(points), np.log(density), atol=0.01)
    if rows:
        used = design[keys | (x > 2)]
        future = (own.T @ own + 2 * used.T @ used / len(used)) / (rows + 2)
        total = np.tensordot(weights, spreads, 1) + np.cov(centres.T, aweights=weights, bias=True)
        assert_allclose(fit.sd[0] ** 2, weights @ noises + (future * total).sum(), rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (LogisticRegression, [0, 1, 0, 1, 1, 0]),
        (LogisticRegression, [0, 0, 0, 1, 1, 1]),
        (PoissonRegression, [1, 0, 3, 2, 6, 4]),
        (PoissonRegression, [0, 0, 0, 0, 0, 0]),
    ],
)
def test_other_posteriors_match_a_slow_quadrature(kind, y):
    prior = mpd.priors.JointNormal(NAMES[:2], [0.2, 0.3], [1.2, 0.6], [[1, 0.3], [0.3, 1]])
    x = np.linspace(-1, 1.5, 6)
    fit = pool(kind, x, np.array(y), [0] * 6, prior)
    grid = np.stack(np.meshgrid(*[np.linspace(-7, 7, 201)] * 2), -1).reshape(-1, 2)
    scores = grid[:, :1] + grid[:, 1:] * x
    is_count = kind is PoissonRegression
    law = stats.poisson(np.exp(scores)) if is_count else stats.bernoulli(expit(scores))
    weights = law.pmf(y).prod(1) * stats.multivariate_normal(prior.mean, prior.cov).pdf(grid)
    means = weights @ law.mean() / weights.sum()
    found = fit.predictive(x, by=[0] * 6).mean
    assert_allclose(found if is_count else found[:, 1], means, rtol=0.03)
    # The only group's rows are all the future rows.
    family = families.Poisson() if is_count else families.Binomial()
    best = GLM(means, np.c_[np.ones(6), x], family).fit().params
    assert_allclose([fit.intercept[0], fit.coef[0, 0]], best, atol=0.03)


def test_with_one_noise_for_all_it_agrees_with_a_mixed_model():
    x, y, keys = simulate(LinearRegression, 150, sds=SDS * [1, 1, 1, 0])
    fit, design = pool(LinearRegression, x, y, keys), np.c_[np.ones(len(x)), x]
    with warnings.catch_warnings(action="ignore"):
        mixed = MixedLM(y, design, keys, exog_re=design).fit(method="lbfgs")
    assert_allclose(fit.prior.mean, [*mixed.fe_params, np.log(mixed.scale) / 2], atol=0.03)
    assert_allclose(fit.prior.sd[:3], np.sqrt(np.diag(mixed.cov_re)), atol=0.04)
    assert np.std(fit.predict(x, by=keys) - mixed.fittedvalues) < 0.06


@every_kind
def test_the_spreads_are_recovered_and_intervals_cover(kind):
    x, y, keys = simulate(kind, 1500, 22)
    train = (np.arange(len(y)) < 1500 * 20) & (keys < 1000)
    fit = pool(kind, x[train], y[train], keys[train])
    size = len(fit.prior.mean)
    assert_allclose(fit.prior.mean, MEANS[:size], atol=0.08)
    assert_allclose(fit.prior.sd, SDS[:size], atol=0.08)
    for rows in (~train & (keys < 1000), (keys >= 1000) & (np.arange(len(y)) < 1500 * 6)):
        predictive = fit.predictive(x[rows], by=keys[rows])
        if kind is LogisticRegression:
            assert abs(predictive.mean[:, 1].mean() - y[rows].mean()) < 0.03
            continue
        # A count's level is spread evenly over its step of the cdf.
        steps = np.exp(predictive.logpdf(y[rows])) * (kind is PoissonRegression)
        levels = predictive.cdf(y[rows]) - steps * np.random.default_rng(0).random(rows.sum())
        assert 0.87 < np.mean(np.abs(levels - 0.5) < 0.45) < 0.93


def test_many_slopes_that_hardly_vary_do_not_blow_up():
    rng = np.random.default_rng(0)
    x, keys = rng.normal(size=(600, 15)), np.arange(600) % 30
    fit = pool(LogisticRegression, x, rng.random(600) < expit(x[:, 0]), keys)
    assert max(fit.prior.sd[1:]) < 0.3


@every_kind
def test_every_group_has_an_estimate(kind):
    x, y, keys = simulate(kind)
    y[keys == 0], y[keys == 1], x[keys == 2] = np.nan, 0, 1.0
    y[keys == 3] = x[keys == 3, 0] > 0
    x[np.flatnonzero(keys == 4)[1:], 1] = np.nan
    fit = pool(kind, x, y, keys)
    assert fit.ok.all()
    assert np.isfinite(answers(fit, x[:40], keys[:40])).all()
    assert (fit.n[[0, 4]].tolist(), fit.n_missing[[0, 4]].tolist()) == ([0, 1], [8, 7])
    assert_allclose(fit.predict(x[:5], by=[0] * 5), fit.predict(x[:5], by=[NEW] * 5))


def test_an_odd_group_keeps_its_own_level_and_leaves_the_prior_alone():
    x, y, keys = simulate(LinearRegression, 100)
    usual, odd = (pool(LinearRegression, x, y + far * (keys == 0), keys) for far in (0, 1000))
    assert_allclose(odd.intercept[0], 1000 + usual.intercept[0], atol=1)
    assert odd.sd[0] < 3
    assert_allclose(odd.prior.sd, usual.prior.sd, rtol=0.1)


@pytest.mark.parametrize("size", [3, 8])
def test_responses_with_few_values_are_learned_from(size):
    x, y, keys = simulate(LinearRegression, 200, size)
    x, y, keys = np.r_[x, -x[:20]], np.r_[y, y[:20] + 2], np.r_[keys, keys[:20]]
    fit = pool(LinearRegression, x, 1.0 * (y > 2), keys)
    assert_allclose(fit.prior.mean[0], (y > 2).mean(), atol=0.03)


def test_the_far_rows_of_other_groups_do_not_rule_a_count():
    x, y, keys = simulate(PoissonRegression)
    x[keys < 3, 0] *= 40
    fit = pool(
        PoissonRegression, x, y, keys, pool(PoissonRegression, *simulate(PoissonRegression)).prior
    )
    assert fit.ok.all()


def test_an_impossible_value_costs_only_its_own_group():
    x, y, keys = simulate(PoissonRegression)
    y[0] = -1
    with pytest.warns(mpd.FitWarning, match="1 outside_support"):
        fit = pool(PoissonRegression, x, y, keys)
    assert np.isnan(fit.predict(x[:2], by=[0, 1])).tolist() == [True, False]
    assert np.isnan(fit.predictive(x[:2], by=[0, 1]).mean).tolist() == [True, False]


@every_kind
def test_weights_are_copies_and_small_ones_leave_the_prior(kind):
    x, y, keys = simulate(kind)
    weights = np.r_[np.ones(40, int), np.random.default_rng(0).integers(0, 3, len(y) - 40)]
    copies = pool(kind, *(own.repeat(weights, axis=0) for own in (x, y, keys)))
    weighted = pool(kind, x, y, keys, sample_weight=weights)
    # Expectation propagation takes a weighted row in one piece.
    assert_allclose(weighted.coef, copies.coef, atol=1e-6 if kind is LinearRegression else 0.02)
    faded = pool(kind, x, y, keys, sample_weight=0.25)
    assert_allclose(faded.prior.sd, pool(kind, x, y, keys).prior.sd, rtol=0.05)


def test_an_exposure_moves_only_the_intercept():
    x, y, keys = simulate(PoissonRegression)
    plain, fit = (pool(PoissonRegression, x, y, keys, exposure=size) for size in (None, 1000))
    assert_allclose(fit.intercept + np.log(1000), plain.intercept, atol=0.01)
    found = fit.predictive(x, by=keys, exposure=1000)
    assert_allclose(found.cdf(y), plain.predictive(x, by=keys).cdf(y), atol=0.01)
    assert_allclose(found.mean, plain.predictive(x, by=keys).mean, rtol=0.01)


@every_kind
def test_origins_and_units_change_nothing_and_the_prior_can_be_reused(kind, tmp_path):
    x, y, keys = simulate(kind)
    expected = answers(pool(kind, x, y, keys), x, keys)
    for own in (x, x * [1e30, 1e-30], x + np.array([1e9, 50])):
        fit = pool(kind, own, y, keys)
        assert_allclose(answers(fit, own, keys), expected, atol=1e-4)
        fit.prior.save(tmp_path / "prior.mpd")
        few = keys < 2
        again = pool(kind, own[few], y[few], keys[few], mpd.load(tmp_path / "prior.mpd"))
        assert again.prior == fit.prior
        found = (one.predictive(own[few], by=keys[few]).mean for one in (again, fit))
        assert_allclose(*found, rtol=0.01, atol=1e-4)
    assert fit.prior.parameters[0] == "intercept at 1000000000.0, 0.0"


@every_kind
def test_redundant_columns_and_no_intercept(kind):
    x, y, keys = simulate(kind, 100)
    expected = pool(kind, x, y, keys).predict(x, by=keys)
    wide = np.c_[x, 2 * x[:, 0], np.full(len(x), 5)]
    fit = pool(kind, wide, y, keys)
    assert np.std(fit.predict(wide, by=keys) - expected) < 0.1 * expected.std()
    ones = np.c_[np.ones(len(x)), x]
    fit = fit_groups(kind("learn", fit_intercept=False), ones, y, by=keys)
    assert not fit.intercept.any()
    assert fit.prior.parameters[0] == "coef[x0]"
    assert np.std(fit.predict(ones, by=keys) - expected) < 0.15 * expected.std()


@every_kind
def test_files_pickles_and_threads_change_nothing(kind, tmp_path):
    x, y, keys = simulate(kind, 150, 4)
    fit, other = (fit_groups(kind("learn", threads=n), x, y, by=keys) for n in (1, 3))
    fit.save(tmp_path / "fit.mpd")
    draws = fit.predictive(x, by=keys).sample(3, 0)
    for again in (other, mpd.load(tmp_path / "fit.mpd"), pickle.loads(pickle.dumps(fit))):
        assert again.prior == fit.prior
        assert_array_equal(answers(again, x, keys), answers(fit, x, keys))
        predictive = pickle.loads(pickle.dumps(again.predictive(x, by=keys)))
        assert_array_equal(predictive.sample(3, 0), draws)


def test_a_pickle_from_before_pooling_has_no_prior():
    x, y, keys = simulate(LinearRegression)
    fit = pool(LinearRegression, x, y, keys, None)
    old = object.__new__(type(fit))
    later = ("prior", "_pool", "_unseen")
    old.__setstate__({name: value for name, value in vars(fit).items() if name not in later})
    assert old.prior is None
    assert_array_equal(old.predict(x, by=keys), fit.predict(x, by=keys))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_and_labels(frame):
    x, y, keys = simulate(LogisticRegression)
    table, labels = frame({"age": x[:, 0], "dose": x[:, 1]}), np.where(y, "yes", "no")
    fit = pool(LogisticRegression, table, labels, keys)
    assert fit.prior.parameters == ("intercept", "coef[age]", "coef[dose]")
    predictive = fit.predictive(table[["dose", "age"]], by=keys)
    expected = pool(LogisticRegression, x, y, keys, fit.prior).predictive(x, by=keys)
    assert_allclose(predictive.logpdf(labels), expected.logpdf(y))
    assert set(predictive.sample(2, 0).ravel()) == {"no", "yes"}
    with pytest.raises(ValueError, match="in their order"):
        pool(LogisticRegression, table[["dose", "age"]], labels, keys, fit.prior)


@pytest.mark.parametrize("kind", [LinearRegression, PoissonRegression])
def test_draws_follow_the_predictive_and_share_their_keys_coefficients(kind):
    fit = pool(kind, *simulate(kind))
    predictive = fit.predictive(np.ones((4, 2)), by=[NEW, NEW, NEW - 1, 3])
    draws, ends = predictive.sample(20_000, 0), predictive.interval(0.8)
    assert_allclose((draws <= ends[:, 1:]).mean(1), predictive.cdf(ends[:, 1]), atol=0.01)
    assert_allclose(draws.mean(1), predictive.mean, rtol=0.06)
    assert np.corrcoef(draws)[0, 1] > 0.2 > 0.03 > abs(np.corrcoef(draws)[0, 2])


def test_unknown_keys():
    x, y, keys = simulate(LinearRegression)
    fit, apart = (pool(LinearRegression, x, y, keys, prior) for prior in ("learn", None))
    rows, by = x[:2], [0, NEW]
    assert_allclose(fit.predict(rows, by=by)[1], np.dot([1, *rows[1], 0], fit.prior.mean), 1e-5)
    for found in (
        fit.predict(rows, by=by, unknown="nan"),
        apart.predict(rows, by=by, unknown="nan"),
        fit.predictive(rows, by=by, unknown="nan").ppf(0.5),
        fit.predictive([[0, 0], [0, np.nan]], by=[0, 0]).mean,
    ):
        assert np.isnan(found).tolist() == [False, True]
    for error, words, call in [
        (KeyError, "not in the fit", lambda: fit.predict(rows, by=by, unknown="raise")),
        (KeyError, "not in the fit", lambda: fit.predictive(rows, by=by, unknown="raise")),
        (KeyError, "not in the fit", lambda: apart.predict(rows, by=by)),
        (ValueError, "needs pooling", lambda: apart.predict(rows, by=by, unknown="prior")),
        (ValueError, "unknown must be", lambda: fit.predict(rows, by=by, unknown="zero")),
        (TypeError, "only pooled", lambda: apart.predictive(rows, by=[0, 1])),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_what_cannot_be_pooled_is_refused():
    kind = LinearRegression
    x, y, keys = simulate(kind)
    prior, teacher = pool(kind, x, y, keys).prior, kind().fit(x, y)
    for words, call in [
        ("fit_groups", lambda: kind("learn").fit(x, y)),
        ("fit_groups", lambda: kind(prior).fit(x, y)),
        ("fit_groups", lambda: mpd.distill(teacher, kind("learn"), max_rows=100)),
        ("at most 30", lambda: pool(kind, np.tile(x, 15), y, keys)),
        ("at least 3 groups", lambda: pool(kind, x, y, keys % 2)),
        ("two rows that differ", lambda: pool(kind, x, y, np.arange(len(y)))),
        ("no rows", lambda: pool(kind, x, y * np.nan, keys)),
        ("no noise", lambda: pool(kind, x, y * 0, keys)),
        ("the prior is on", lambda: pool(kind, x[:, :1], y, keys, prior)),
        ("the prior is on", lambda: pool(PoissonRegression, x, y**2, keys, prior)),
        ('"auto"', lambda: fit_groups(kind("learn", "observed"), x, y, by=keys)),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
