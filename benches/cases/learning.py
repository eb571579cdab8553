"""A million groups of ten under a learned prior."""

import numpy as np
from scipy import stats
from timing import Race

import mpdfit as mpd

GROUPS, SIZE, LOOPED = 10**6, 10, 1000


def races():
    rng = np.random.default_rng(0)
    level, spread = rng.lognormal(1, 0.5, (GROUPS, 1)), rng.lognormal(1, 0.3, (GROUPS, 1))
    shape = (GROUPS, SIZE)
    for family, x, loop in [
        (mpd.Normal, rng.normal(level, spread, shape), stats.norm.fit),
        # SciPy's own Poisson fit is a slow global search, so the loop takes the closed form.
        (mpd.Poisson, rng.poisson(level, shape).astype(float), np.mean),
        (mpd.Gamma, rng.gamma(spread, level, shape), lambda row: stats.gamma.fit(row, floc=0)),
    ]:
        yield from family_races(family, x, loop)


def check_tails(check):
    """The family is right, so the predictive keeps its promise."""
    table = check.to_frame().query("distribution != 'estimate'")
    assert (abs(table["seen"] - table["promised"]) < 5 * table["error"]).all()


def family_races(family, x, loop):
    def learn():
        return family(prior="learn").fit(x, axis=1)

    def check(fit):
        np.testing.assert_allclose(fit.prior.mean[0], 1 if family != mpd.Normal else 3.08, rtol=0.1)

    title, fixed = f"{family.__name__}, learned prior, 1e6 groups of 10", family(learn().prior)
    yield Race(title, 1 / 3, learn, {"that prior, fixed": lambda: fixed.fit(x, axis=1)}, check, 1)
    checked = title.replace("prior", "prior with its check and calibration")
    fixed_fit = {"that prior, fixed": lambda: fixed.fit(x, axis=1)}
    yield Race(checked, 1 / 2, lambda: learn().check(), fixed_fit, check_tails, 1)
    peers = {"MLE loop": lambda: [loop(row) for row in x[:LOOPED]]}
    yield Race(title, 10, learn, peers, check, 0, LOOPED / GROUPS)
