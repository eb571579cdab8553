"""Changes to the data whose effect on a regression is known beforehand."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

import mpdfit as mpd
from mpdfit import priors
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression, fit_groups

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 2))
F = X @ [1, -0.5]
RESPONSES = {
    LinearRegression: F + RNG.normal(size=40),
    LogisticRegression: 1.0 * (RNG.logistic(size=40) < F),
    PoissonRegression: 1.0 * RNG.poisson(np.exp(F)),
}
STEPS = np.arange(12.0)[:, None]
# It only shortens the fits that are found by sampling.
TOL = 1e-3

every_kind = pytest.mark.parametrize("kind", RESPONSES)
every_prior = pytest.mark.parametrize("prior", [None, "flat", priors.Normal(0, 2)], ids=str)


def single(model, x, y, weights=None, **exposure):
    """The predictor at each row, and the sd."""
    if isinstance(model, LogisticRegression):
        # Rows of weight 0 name the classes, of which the others may have only one.
        weights = np.r_[np.ones(len(y)) if weights is None else weights, 0, 0]
        model.fit(np.r_[x, x[[0, 0]]], np.r_[y, 0, 1], weights)
    else:
        model.fit(x, y, weights, **exposure)
    return x @ model.coef_.ravel() + model.intercept_, getattr(model, "sd_", 1)


def grouped(model, x, y, weights=None, **exposure):
    """The same, for these rows as the first of two groups."""
    rest, weights = RESPONSES[type(model)], np.ones(len(y)) if weights is None else weights
    with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
        fit = fit_groups(
            model,
            np.r_[x, X[:, : x.shape[1]]],
            np.r_[y, rest],
            by=np.repeat([0, 1], [len(y), 40]),
            sample_weight=np.r_[weights, np.ones(40)],
            **exposure,
        )
    if not fit.ok[0]:
        raise mpd.EstimateError(fit.status[0])
    return x @ fit.coef[0] + fit.intercept[0], 1 if fit.sd is None else fit.sd[0]


both_ways = pytest.mark.parametrize("fit", [single, grouped])


def assert_agree(kind, first, second):
    """Exactly if linear. Else to a tenth of a nat in all, where each coefficient costs a half."""
    (f, sd), (g, other_sd) = first, second
    if kind is LinearRegression:
        assert_allclose(g, f, atol=1e-6 * sd, rtol=0)
        assert other_sd == pytest.approx(sd, rel=1e-6)
    else:
        mean = np.exp if kind is PoissonRegression else lambda f: special.expit([f, -f])
        assert special.kl_div(mean(f), mean(g)).sum() < 0.1


@every_kind
@every_prior
@pytest.mark.parametrize("predictors", ["auto", "observed", "smoothed"])
def test_a_group_equals_its_own_fit(kind, prior, predictors):
    model, y = kind(prior, predictors, tol=TOL), RESPONSES[kind]
    assert_agree(kind, single(model, X, y), grouped(model, X, y))


HARD_GROUPS = {
    "zeros": (STEPS, np.zeros(12)),
    "ones": (STEPS, np.ones(12)),
    "one event": (STEPS, STEPS[:, 0] == 5),
    "one event at the edge": (STEPS, STEPS[:, 0] == 11),
    "separated": (STEPS, STEPS[:, 0] > 5),
    "separated by a dummy": (1.0 * (STEPS > 5), STEPS[:, 0] > 5),
    "a constant column": (np.full((12, 1), 3.0), np.zeros(12)),
    "two rows": (STEPS[1:3], np.array([0, 1])),
}


@pytest.mark.parametrize("name", HARD_GROUPS)
@pytest.mark.parametrize("prior", [None, priors.Normal(0, 10)], ids=str)
@pytest.mark.parametrize("kind", [LogisticRegression, PoissonRegression])
def test_a_group_that_says_little_equals_its_own_fit(kind, prior, name):
    model, (x, y) = kind(prior, tol=TOL), HARD_GROUPS[name]
    assert_agree(kind, single(model, x, 1.0 * y), grouped(model, x, 1.0 * y))


@pytest.mark.parametrize("exposure", [1e-9, 1, 1e9])
def test_a_group_of_zeros_predicts_almost_nothing(exposure):
    fit = fit_groups(PoissonRegression(), STEPS, np.zeros(12), by=[0] * 12, exposure=exposure)

    def density(log_total, power):
        """The total count's prior centres on half an event. The slope matters little."""
        return np.exp(power * log_total - np.exp(log_total) - (log_total + np.log(2)) ** 2 / 200)

    mass, total = (integrate.quad(density, -80, 5, (power,))[0] for power in (0, 1))
    assert_allclose(fit.predict(STEPS, by=[0] * 12, exposure=exposure), total / mass / 12, rtol=0.4)


@both_ways
@every_prior
@pytest.mark.parametrize("exposure", [1e4, 1e10, 1e16])
def test_vast_counts_give_their_rates(fit, prior, exposure):
    counts = np.round(exposure * np.exp(F))
    found, _ = fit(PoissonRegression(prior, tol=TOL), X, counts, exposure=exposure)
    assert_allclose(found, F, atol=1e-6 + 1 / np.sqrt(exposure))


@both_ways
@every_prior
@every_kind
def test_mirroring(fit, kind, prior):
    model, y = kind(prior, tol=TOL), RESPONSES[kind]
    f, sd = fit(model, X, y)
    assert_agree(kind, (f, sd), fit(model, -X[:, ::-1], y))
    if kind is not PoissonRegression:
        assert_agree(kind, (-f, sd), fit(model, X, -y if kind is LinearRegression else 1 - y))


def test_renaming_three_classes():
    y = np.digitize(RESPONSES[LinearRegression], [-0.5, 0.5])
    first, second = (LogisticRegression(tol=TOL).fit(X, z) for z in (y, (y + 1) % 3))
    renamed = np.roll(second.predict_proba(X), -1, axis=1)
    assert special.rel_entr(first.predict_proba(X), renamed).sum() < 0.1


@both_ways
@every_prior
@every_kind
def test_the_units_and_origins_of_columns(fit, kind, prior):
    y, units = RESPONSES[kind], np.array([1e-30, 1e30])
    if isinstance(prior, priors.Normal):
        moved = fit(kind(priors.Normal(0, 2 / np.r_[1, units]), tol=TOL), X * units, y)
    else:
        moved = fit(kind(prior, tol=TOL), (X + np.array([1e6, -1e3])) * units, y)
    assert_agree(kind, fit(kind(prior, tol=TOL), X, y), moved)


@both_ways
@every_prior
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_and_origin_of_the_response(fit, prior, unit):
    y = RESPONSES[LinearRegression]
    f, sd = fit(LinearRegression(prior), X, y)
    if isinstance(prior, priors.Normal):
        prior = priors.Normal(np.array([1e7 * unit, 0, 0]), 2 * unit)
    moved = fit(LinearRegression(prior), X, (y + 1e7) * unit)
    assert_agree(LinearRegression, ((f + 1e7) * unit, sd * unit), moved)


@pytest.mark.parametrize(("unit", "origin"), [(1e-30, 0), (1e30, 0), (1, 1e12)])
def test_students_follow_the_unit_and_origin_of_the_response(unit, origin):
    def students(y):
        teacher = LinearRegression().fit(X, y)
        distilled = mpd.distill(teacher, LinearRegression(), max_rows=500).student
        return np.array([[*it.coef_, it.sd_] for it in (distilled, mpd.select(teacher).student(1))])

    y = RESPONSES[LinearRegression]
    assert_allclose(students(y * unit + origin) / unit, students(y), atol=1e-3)


@both_ways
@every_prior
@every_kind
def test_whole_weights_are_copies(fit, kind, prior):
    model, y, copies = kind(prior, tol=TOL), RESPONSES[kind], np.arange(40) % 4
    f, sd = fit(model, X, y, copies)
    g, other_sd = fit(model, X.repeat(copies, 0), y.repeat(copies))
    assert_allclose([*f.repeat(copies), sd], [*g, other_sd], rtol=1e-9)


@both_ways
@pytest.mark.parametrize("weight", [1e9, 1e14])
def test_vast_weights_against_a_narrow_prior(fit, weight):
    # The data give way in neither slope, while the intercept stays at the prior's 0.
    y, prior = 100 + RESPONSES[LinearRegression], priors.Normal(0, np.array([1e-15, 1, 1]))
    f, sd = fit(LinearRegression(prior), X, y, np.full(40, weight))
    best, (squares,), *_ = np.linalg.lstsq(X, y)
    assert_allclose([*f, sd], [*X @ best, np.sqrt(squares / 40)], rtol=1e-3, atol=1e-3)


@both_ways
def test_a_far_row_of_no_weight_to_speak_of_changes_nothing(fit):
    y, model = RESPONSES[LinearRegression], LinearRegression()
    f, sd = fit(model, np.r_[[[-1e9, 0]], X], np.r_[-1e9, y], np.r_[1e-30, np.ones(40)])
    assert_agree(LinearRegression, fit(model, X, y), (f[1:], sd))


@both_ways
@every_prior
@every_kind
def test_one_value_near_0_is_as_0_and_one_out_of_range_is_refused(fit, kind, prior):
    def with_first(value, column):
        table = np.c_[X, RESPONSES[kind]]
        table[0, column] = value
        return fit(kind(prior, tol=TOL), table[:, :2], table[:, 2])

    for column in (0,) if kind is LogisticRegression else (0, 2):
        assert_agree(kind, with_first(0, column), with_first(1e-300, column))
        with pytest.raises(ValueError, match=r"within ±1e|outside_support"):
            with_first(1e300, column)


@both_ways
@pytest.mark.parametrize("far", [300, 1e6])
@pytest.mark.parametrize(("kind", "label"), [(LogisticRegression, 1), (PoissonRegression, 0)])
def test_a_fill_value_that_the_slope_explains_changes_nothing_or_is_named(fit, kind, label, far):
    model, y = kind(priors.Normal(0, 2), tol=0.01), RESPONSES[kind]

    def with_fill(size):
        f, sd = fit(model, np.r_[[[size if label else -size, 0]], X], np.r_[label, y])
        return f[1:], sd

    assert_agree(kind, fit(model, X, y), with_fill(far))
    with pytest.raises(mpd.EstimateError, match=r"column 0 has a value so far|far_value"):
        with_fill(1e20)


@both_ways
@pytest.mark.parametrize("far", [60, 100, 150])
def test_a_zero_count_far_out_does_not_turn_the_slope(fit, far):
    y = RESPONSES[PoissonRegression]
    f, _ = fit(PoissonRegression(tol=0.01), np.r_[[[-far, 0]], X], np.r_[0, y])
    # The row widens its column, and so the default prior shrinks that slope by a tenth more.
    assert_allclose(np.linalg.lstsq(np.c_[X, np.ones(40)], f[1:])[0][:2], [0.85, -0.56], atol=0.07)
