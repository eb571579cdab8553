import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import mpdfit as mpd
from mpdfit import priors

MATRIX = np.random.default_rng(0).normal(size=(3, 8))


def test_one_sample_gives_plain_values():
    fit = mpd.Normal().fit(MATRIX[0])
    assert {type(value) for value in [*fit.params.values(), fit.discrepancy]} == {float}
    assert (fit.n, fit.n_missing, fit.status, fit.keys, fit.reason) == (8, 0, "ok", None, None)
    assert fit.ok is True
    assert not fit.trimmed
    assert np.shape(fit.cdf(0)) == ()
    assert fit.cdf(MATRIX).shape == MATRIX.shape
    assert fit.predictive.sample(5).shape == fit.posterior.sample(5)["sd"].shape == (5,)
    assert repr(fit).startswith("<Normal MPD: mean=")


def test_arguments_broadcast_against_the_groups():
    fit = mpd.Normal().fit(MATRIX, axis=1)
    for x in [0.3, [0.1, 0.2, 0.3], [[0.1], [0.9]], np.linspace(0.1, 0.9, 24).reshape(2, 4, 3)]:
        for method in ["logpdf", "cdf", "sf", "ppf"]:
            assert_allclose(getattr(fit, method)(x), getattr(fit.dist, method)(x))
    with pytest.raises(ValueError, match="against the 3 groups"):
        fit.cdf([1, 2])
    assert fit.predictive.sample(5).shape == fit.posterior.sample(5)["sd"].shape == (3, 5)
    assert fit.posterior.interval(0.5)["mean"].shape == (3, 2)


def test_vector_parameters_keep_their_axes():
    fit = mpd.MultivariateNormal().fit(np.random.default_rng(0).normal(size=(4, 9, 2)), axis=1)
    assert (fit.params["mean"].shape, fit.params["cov"].shape) == ((4, 2), (4, 2, 2))
    assert fit.predictive.sample(5).shape == (4, 5, 2)
    assert fit.posterior.sample(5)["cov"].shape == (4, 5, 2, 2)
    assert_allclose(fit.logpdf([0, 1]), [fit[group].dist.logpdf([0, 1]) for group in fit])


def test_values_outside_the_support_score_as_impossible():
    fit = mpd.Poisson().fit([1, 2])
    assert_array_equal(fit.logpdf([-1, 0.5, np.inf]), -np.inf)
    assert_array_equal(fit.cdf([-np.inf, -1, 1.5, np.inf]), [0, 0, fit.cdf(1), 1])
    assert_array_equal(fit.ppf([0, 1]), [0, np.inf])
    with pytest.raises(ValueError, match="between 0 and 1"):
        fit.ppf(95)


def test_estimates_on_the_edge_are_point_masses():
    fit = mpd.Poisson().fit([0, 0], method="mle")
    assert_array_equal(fit.logpdf([0, 1]), [0, -np.inf])
    assert (fit.ppf(0.99), fit.sample(3).max(), fit.discrepancy) == (0, 0, np.inf)


def test_exposure_and_trials_of_new_rows():
    poisson = mpd.Poisson().fit([3, 5], exposure=[1, 3])
    assert_allclose(
        poisson.logpdf(2, exposure=[1, 1, 4]),
        stats.poisson.logpmf(2, np.array([1, 1, 4]) * 8.5 / 4),
    )
    binomial = mpd.Binomial().fit([[1, 2], [3, 4]], axis=1, trials=[[5, 5], [9, 9]])
    assert_allclose(binomial.cdf(2), stats.binom.cdf(2, [5, 9], binomial.params["p"]))
    assert_array_equal(binomial.predictive.sample(999, rng=0, trials=[1, 2]).max(1), [1, 2])
    with pytest.raises(ValueError, match="give `trials`"):
        mpd.Binomial().fit([1, 2], trials=[5, 6]).cdf(2)


def test_categories_are_labels_throughout():
    fit = mpd.Categorical().fit(pl.Series(["pear", "fig", None, "pear"]), by=[1, 1, 2, 2])
    assert list(fit.family.categories) == ["fig", "pear"]
    assert_allclose(fit.logpdf("pear"), np.log([0.5, 0.75]))
    assert set(fit.predictive.sample(99, rng=0).ravel()) == {"fig", "pear"}
    assert list(fit.to_frame().columns) == ["key", "p[fig]", "p[pear]", "n", "n_missing", "status"]
    assert_allclose(fit.dist.mean(), fit.params["p"])
    with pytest.raises(ValueError, match="'plum' is not among the categories"):
        fit.logpdf(["plum"])
    assert len(mpd.Categorical().fit(["a", "b", "c"], weights=[1, 0, 2]).params["p"]) == 2


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_the_frame_is_of_the_input_library(make):
    data = make({"x": MATRIX.ravel(), "site": list("cab") * 8, "n": [1] * 24})
    fit = mpd.Normal().fit("x", by=["site", "n"], data=data)
    frame = fit.to_frame()
    assert type(frame) is type(data)
    expected = {"site": list("cab"), "n_": [1] * 3, **{k: list(v) for k, v in fit.params.items()}}
    expected |= {"n": [8] * 3, "n_missing": [0] * 3, "status": ["ok"] * 3}
    for library in [None, "pandas", "polars", "pyarrow"]:
        assert pa.table(fit.to_frame(library)).to_pydict() == expected


@pytest.mark.parametrize("prior", [None, priors.NormalGamma(0, 1, 2, 3)])
def test_the_prior_is_reusable(prior):
    fit = mpd.Normal(prior).fit(MATRIX[0])
    assert mpd.Normal(fit.prior).fit(MATRIX[0]).params == fit.params


def test_seeds_follow_numpy():
    predictive, rng = mpd.Normal().fit(MATRIX[0]).predictive, np.random.default_rng(5)
    assert_array_equal(predictive.sample(4, rng=5), predictive.sample(4, rng=rng))
    assert not np.any(predictive.sample(4, rng=5) == predictive.sample(4, rng=rng))
    assert len(np.unique(predictive.sample(300_000, rng=0))) == 300_000


def test_a_fit_does_not_change_with_its_family():
    prior = {"rate": priors.Gamma(2, 1)}
    family = mpd.Poisson(prior)
    fits = [
        family.fit([1, 4]),
        family.fit(family.summarize([1, 4])),
        family.fit([[1, 4]], axis=1)[0],
    ]
    for holder in prior, family.prior, *(fit.prior for fit in fits), fits[0].family.prior:
        holder["rate"] = priors.Gamma(50, 1)
    for holder in family, *(fit.family for fit in fits):
        holder.prior = priors.Gamma(70, 1)
    for fit in *fits, *map(copy.deepcopy, fits):
        assert fit.prior == {"rate": priors.Gamma(2, 1)}
        assert_allclose(fit.predictive.logpdf(2), stats.nbinom.logpmf(2, 7, 3 / 4))


def test_a_fit_does_not_change_with_a_list_of_priors_or_a_setting():
    each, student = [priors.Gamma(2, 1)] * 2, mpd.StudentT(df=5)
    shares = mpd.Dirichlet(each).fit([[0.2, 0.8], [0.5, 0.5]], method="map")
    fits = [student.fit(MATRIX[0]), student.project({"loc": [0] * 99, "scale": [1] * 99})]
    each.clear()
    shares.prior.clear()
    student.df = fits[0].family.df = 50
    assert shares.prior == [priors.Gamma(2, 1)] * 2
    assert [fit.dist.args for fit in fits] == [(5,), (5,)]


def test_a_fit_does_not_change_through_its_members():
    keys = pd.Series([0.5, 1.5, 2.5])
    fit = mpd.Poisson().fit([1, 2, 3], by=keys)
    keys.array[0] = 9
    table = fit.to_frame()
    table["key"].array[0] = table["rate"].array[0] = 9
    for name in "n", "ok", "keys", "params", "family", "dist":
        with pytest.raises(AttributeError, match=r"never changes|no setter"):
            setattr(fit, name, None)
    for array in fit.keys, fit.n, fit.ok, fit.params["rate"]:
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert (fit.to_frame()["key"][0], fit[0.5].params) == (0.5, {"rate": 1.5})


def test_a_batch_is_a_mapping_whose_keys_are_an_array():
    fit = mpd.Poisson().fit([1, 2, 3], by=[2, 0, 1])
    assert {key: one.params["rate"] for key, one in dict(fit).items()} == {2: 1.5, 0: 2.5, 1: 3.5}
    assert list({**fit}) == list(reversed(fit))[::-1] == [2, 0, 1]
    assert (repr(fit.keys), fit.keys.max()) == ("array([2, 0, 1])", 2)
    assert type(fit.keys + 1) is type(pickle.loads(pickle.dumps(fit.keys))) is np.ndarray
    table = pd.DataFrame({"x": [10, 11, 12]})
    assert table.loc[fit.keys].assign(key=fit.keys).to_numpy().tolist() == [
        [12, 2],
        [10, 0],
        [11, 1],
    ]
    assert pl.Series(fit.keys).to_list() == pa.array(fit.keys).to_pylist() == [2, 0, 1]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]
)
def test_groups_and_every_part_of_a_fit_can_be_copied(clone):
    groups = clone(mpd.Groups(pl.DataFrame({"site": list("bab"), "week": [1, None, 1]})))
    fit = clone(mpd.Categorical(["x", "y"])).fit(list("xyx"), by=groups)
    assert fit.to_frame().rows() == [
        ("b", 1, 2.5 / 3, 0.5 / 3, 2, 0, "ok"),
        ("a", None, 0.25, 0.75, 1, 0, "ok"),
    ]
    assert_allclose(np.exp(clone(fit.predictive).logpdf("x")), [2.5 / 3, 0.25])
    assert_array_equal(clone(fit.posterior).interval()["p"], fit.posterior.interval()["p"])
