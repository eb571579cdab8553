"""100,000 groups of ten in the families that need quadrature, beside a loop of MLE fits."""

import warnings

import numpy as np
import statsmodels.api as sm
from scipy import stats
from timing import Race

import mpdfit as mpd

GROUPS, SIZE = 10**5, 10


def race(name, goal, family, x, peer, fit_one, looped):
    def loop():
        with warnings.catch_warnings(action="ignore"):
            return [fit_one(row) for row in x[:looped]]

    def check(params):
        for name, value in family.fit(x[-1]).params.items():
            assert np.isfinite(params[name]).all()
            np.testing.assert_allclose(params[name][-1], value)

    title, ours = f"{name}, 1e5 groups of 10", lambda: family.fit(x, axis=1).params
    return Race(title, goal, ours, {peer: loop}, check, rounds=1, peer_share=looped / GROUPS)


def negative_binomial(counts):
    return sm.NegativeBinomial(counts, np.ones(SIZE)).fit(disp=0, skip_hessian=True).params


def races():
    rng, both = np.random.default_rng(0), (GROUPS, SIZE)
    shape = rng.uniform(1, 4, (GROUPS, 1))
    scipy = "SciPy MLE loop"
    beta, weibull = rng.beta(shape, 3, both), 2 * rng.weibull(shape, both)
    yield race(
        "Beta", 30, mpd.Beta(), beta, scipy, lambda x: stats.beta.fit(x, floc=0, fscale=1), 2000
    )
    yield race(
        "Weibull",
        1000,
        mpd.Weibull(),
        weibull,
        scipy,
        lambda x: stats.weibull_min.fit(x, floc=0),
        150,
    )
    student = rng.standard_t(5, both)
    yield race(
        "StudentT(df=5)", 300, mpd.StudentT(5), student, scipy, lambda x: stats.t.fit(x, fdf=5), 80
    )
    for mean in 7, 10_000:
        counts = rng.negative_binomial(3, 3 / (3 + mean), both)
        name = f"NegativeBinomial, mean {mean:,}"
        yield race(
            name,
            100,
            mpd.NegativeBinomial(),
            counts,
            "statsmodels MLE loop",
            negative_binomial,
            300,
        )
