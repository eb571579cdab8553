"""Small inputs of the kinds that break fitting tools."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import mpdfit as mpd
from mpdfit import priors

POSITIVE = [mpd.LogNormal, mpd.Gamma, mpd.Weibull]
LOCATED = [mpd.Normal, mpd.Gumbel, mpd.Logistic, mpd.Laplace, mpd.StudentT]
SCALED = [*LOCATED, *POSITIVE, mpd.VonMises]
LIFETIMES = [mpd.Exponential, *POSITIVE, *LOCATED]
X = [1.3, 4.1, 2.2, 7.9, 3.0]


def refusal(family, x, **options):
    with pytest.raises(mpd.EstimateError) as caught:
        family.fit(x, **options)
    return str(caught.value)


@pytest.mark.parametrize("family", SCALED)
@pytest.mark.parametrize("method", ["mpd", "mle", "map"])
@pytest.mark.parametrize("x", [[4, 4, 4, 4], [0.1] * 7, [0.3] * 50_001], ids=len)
def test_no_spread(family, method, x):
    assert "no spread" in refusal(family(), x, method=method)
    assert "no spread" in refusal(family(), x, method=method, weights=np.linspace(1, 2.7, len(x)))


def test_a_proper_prior_fits_constant_and_empty_data():
    family = mpd.Normal(priors.NormalGamma(0, 1, 2, 1))
    assert_allclose(family.fit([4] * 4).params["sd"] ** 2, (1 + 6.4) * 1.2 / 3)
    assert_allclose(list(family.fit([]).params.values()), [0, 2**0.5])


def test_redundant_or_constant_components():
    x = np.random.default_rng(0).normal(size=(20, 2))
    assert "linearly dependent" in refusal(mpd.MultivariateNormal(), np.c_[x, x @ [0.1, 0.7] + 5])
    assert "no spread" in refusal(mpd.MultivariateNormal(), np.c_[x, np.full(20, 0.1)])
    assert "too few" in refusal(mpd.MultivariateNormal(), x[:4])


def test_a_value_on_the_edge_of_the_support():
    x = [0, 0, 1.2, 3.4, 0.7, 5.1]
    assert_allclose(mpd.Exponential().fit(x).params["rate"], 5 / 10.4)
    for family in POSITIVE:
        assert "row 0 has the value 0, outside the support" in refusal(family(), x)
    assert "no spread" in refusal(mpd.Exponential(), [0, 0, 0])


@pytest.mark.parametrize(
    ("family", "x", "options", "words"),
    [
        (
            mpd.Poisson(),
            [1, 2.5],
            {},
            "row 1 has the value 2.5, outside the support of Poisson (whole",
        ),
        (mpd.Geometric(), [1, 2, -1], {}, "row 2 has the value -1"),
        (mpd.Bernoulli(), [0, 2], {}, "row 1 has the value 2"),
        (mpd.Binomial(), [1, 5], {"trials": 4}, "row 1 has the value 5"),
        (mpd.Normal(), [*X, np.inf], {}, "row 5 has the value inf"),
        (mpd.Categorical(["a", "b"]), ["a", "c"], {}, "row 1 has the value 'c'"),
        (mpd.Normal(), X, {"weights": [1, 1, -2, 1, 9]}, "row 2 has the weight -2"),
        (mpd.Poisson(), [0, 3], {"exposure": [0, 0]}, "row 1 has the exposure 0"),
        (mpd.Binomial(), [0, 1], {"trials": [1, 1.5]}, "row 1 has 1.5 trials"),
        (mpd.Exponential(), X, {"censored": [0, 0, 2, 0, 0]}, "row 2, with the value 2.2"),
        (mpd.Normal(), [-1.7e308, 1.7e308] * 3, {}, "Change the units"),
    ],
)
def test_a_bad_row_is_named(family, x, options, words):
    assert words in refusal(family, x, **options)


def test_tight_data_far_from_zero():
    x = np.array([1, 2, 3, 5])
    for offset, shape in (1e7, 4.571431282e13), (1e8, 4.571428842e15):
        assert_allclose(mpd.Gamma().fit(offset + x, method="mle").params["shape"], shape, rtol=1e-9)
    for offset in 10.0 ** np.arange(13):
        assert_allclose(mpd.Normal().fit(offset + x).params["sd"] ** 2, 10.9375, rtol=1e-14)
    assert_allclose(mpd.LogNormal().fit(1e12 + x).params["sigma"] ** 2, 10.9375e-24, rtol=1e-10)
    assert_allclose(mpd.MultivariateNormal().fit(1e12 + x[:, None]).params["cov"], [[10.9375]])


def test_a_light_outlier_does_not_cancel_the_rest():
    fit = mpd.Normal().fit([1e12, 1, 2, 3, 5], weights=[1e-40, 1, 1, 1, 1])
    assert_allclose(fit.params["sd"] ** 2, 10.9375)


@pytest.mark.parametrize("family", LIFETIMES)
def test_too_few_failures(family):
    assert "too few" in refusal(family(), [90, 20, 35, 50, 70], censored=[0, 1, 1, 1, 1])
    assert "too few" in refusal(family(), [20, 35, 50, 70], censored=True)


@pytest.mark.parametrize("family", LIFETIMES)
def test_heavy_censoring(family):
    x = np.r_[12, 35, 51, 77, 94, np.full(995, 100)]
    assert 0.005 * 0.9 < family().fit(x, censored=x == 100).cdf(100) < 0.006 * 1.1


def test_weights_that_sum_to_little():
    message = refusal(mpd.Normal(), X, weights=[0.2] * 5)
    assert "too few data" in message
    assert "weights are frequencies" in message


def test_bad_groups_cost_the_others_nothing():
    x = [*X, 1, 2, *[4] * 5, *X[:4], -1, np.nan]
    keys = ["good"] * 5 + ["short"] * 2 + ["flat"] * 5 + ["negative"] * 5 + ["empty"]
    with pytest.warns(
        mpd.FitWarning, match=r"4 of 5 groups .*2 too_few.*first is 'short'"
    ) as caught:
        fit = mpd.LogNormal().fit(x, by=keys)
    assert [warning.filename for warning in caught] == [__file__]
    assert list(fit.status) == ["ok", "too_few", "no_spread", "outside_support", "too_few"]
    assert fit["good"].params == mpd.LogNormal().fit(X).params
    assert "row 16 has the value -1" in fit["negative"].reason
    answers = [
        fit.params["mu"],
        fit.ppf(0.5),
        fit.discrepancy,
        fit.predictive.sample(1, rng=0)[:, 0],
    ]
    for values in [*answers, fit.posterior.interval()["mu"][:, 0]]:
        assert_array_equal(np.isfinite(values), fit.ok)


def test_a_bad_row_deep_in_a_large_group_is_found():
    x = np.random.default_rng(0).gamma(2, size=100_000)
    x[[20_000, 90_000]], x[[70_001, 95_000]] = np.nan, -3
    with pytest.warns(mpd.FitWarning, match="row 70001 has the value -3"):
        assert list(mpd.Gamma().fit(x, by=np.zeros(len(x))).n_missing) == [2]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"by": [1, 2]}, ValueError, "x has 5 rows, but by has 2"),
        ({"weights": [1]}, ValueError, "x has 5 rows, but weights"),
        ({"by": "site"}, ValueError, "no data="),
        ({"by": "site", "data": {"x": X}}, ValueError, "no column 'site'"),
        ({"by": [1] * 5, "axis": 0}, ValueError, "by or axis"),
        ({"axis": 1}, ValueError, "axis=1"),
        ({"method": "mean"}, ValueError, "method must be one of"),
        ({"exposure": 2}, TypeError, "takes no exposure"),
        ({"horizon": 3}, ValueError, "only applies to censored"),
        ({"threads": 0}, ValueError, "threads must be"),
    ],
)
def test_wrong_arguments_raise_at_once(options, error, words):
    with pytest.raises(error, match=words):
        mpd.Exponential().fit(X, **options)


def test_wrong_shapes_and_priors():
    with pytest.raises(ValueError, match="give axis="):
        mpd.Normal().fit(np.ones((3, 5)))
    with pytest.raises(ValueError, match="differ in length"):
        mpd.Normal().fit([[1, 2], [3]], axis=1)
    with pytest.raises(TypeError, match="needs trials"):
        mpd.Binomial().fit([1, 2])
    with pytest.raises(TypeError, match="prior of rate in Poisson"):
        mpd.Poisson(priors.NormalGamma(0, 1, 1, 1))
    with pytest.raises(ValueError, match="must be positive"):
        priors.Gamma(0, 1)
    with pytest.raises(ValueError, match="must be one number"):
        priors.Gamma([1, 2], 1)


def test_sizes_past_the_limits_are_refused_before_allocating():
    with pytest.raises(ValueError, match="the limit is"):
        mpd.Normal().fit(X).predictive.sample(10**15)
    with pytest.raises(ValueError, match="must have 1 to 2000"):
        mpd.MultivariateNormal().fit(np.zeros((3, 100_000)))
    with pytest.raises(ValueError, match="the limit is"):
        _ = mpd.Categorical().fit(np.arange(100_000), by=np.arange(100_000)).params


def test_shares_outside_the_support():
    assert "row 4 has the value 1, outside the support of Beta" in refusal(
        mpd.Beta(), [0.2, 0.55, 0.7, 0.9, 1]
    )
    assert "no spread" in refusal(mpd.Beta(), [0.1] * 7)
    assert "no spread" in refusal(mpd.Dirichlet(), [[0.1, 0.2, 0.7]] * 7)


def test_nearly_all_ties():
    assert "too many ties" in refusal(mpd.StudentT(), [4, 4, 4, 4, 4, 7])
    assert mpd.StudentT().fit([4, 4, 4, 4, 7]).params["scale"] > 0


@pytest.mark.parametrize("family", [*POSITIVE, mpd.Exponential])
def test_an_interval_may_start_at_zero(family):
    fit = family().fit([0, 0, 1.2, 3.4, 0.7, 5.1], upper=[0.5, 0.5, None, None, 0.7, None])
    assert 0.15 < fit.cdf(0.5) < 0.5


@pytest.mark.parametrize("family", [*LOCATED, *POSITIVE, mpd.Beta, mpd.VonMises])
def test_tight_data_far_from_zero_keep_their_shape(family):
    """At any offset, the estimate is the same distribution of the distance from it."""
    unit = {mpd.Beta: 2.0**-45, mpd.VonMises: 2.0**-40}.get(family, 1)
    x, levels = np.array([1, 2, 3, 5]), []
    for offset in 2.0**20, 2.0**34:
        fit = family().fit(unit * (offset + x))
        levels.append(np.r_[fit.cdf(unit * (offset + x)), fit.predictive.cdf(unit * (offset + x))])
    assert_allclose(*levels, atol=1e-3)


def test_intervals_need_three_that_share_no_point():
    assert "too few" in refusal(mpd.Logistic(), [0, 2], upper=[1, 3])
    assert "no spread" in refusal(mpd.Logistic(), [0, 1, 2], upper=[2, 3, 4])
    assert_allclose(
        mpd.Logistic().fit([0, 1, 2], upper=[1.5, 2.5, 3.5]).params["loc"], 1.75, rtol=1e-3
    )


def test_a_sparse_matrix_is_refused_alike_on_every_way_in():
    matrix = sparse.eye_array(9)
    for call in (
        lambda: mpd.Normal().fit(matrix, axis=0),
        lambda: mpd.MultivariateNormal().fit(matrix),
        lambda: mpd.gibbs.Model(mpd.gibbs.Squared()).fit(matrix, range(9)),
    ):
        with pytest.raises(TypeError, match=r"sparse matrix: convert it with \.toarray"):
            call()


def test_draws_outside_a_vectors_domain_are_refused():
    with pytest.raises(ValueError, match=r"'alpha' hold 0\.0.*must be positive"):
        mpd.Dirichlet().project({"alpha": np.zeros((30, 2))})
