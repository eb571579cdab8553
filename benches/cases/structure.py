"""A prior with two crossed levels."""

import gpboost
import numpy as np
from timing import Race

import mpdfit as mpd

SPREADS = (0.5, 0.3, 0.2)
SIZE = 8
DRAWS = {
    mpd.Normal: ("gaussian", lambda rng, level: rng.normal(level)),
    mpd.Poisson: ("poisson", lambda rng, level: rng.poisson(np.exp(level))),
    mpd.NegativeBinomial: (
        "negative_binomial",
        lambda rng, level: rng.negative_binomial(3, 3 / (3 + np.exp(level))),
    ),
}


def simulate(family, groups, sizes):
    """The rows, and each one's values of the two levels and its group."""
    rng = np.random.default_rng(1)
    codes = [*(rng.integers(0, size, groups) for size in sizes), np.arange(groups)]
    effects = [rng.normal(size=own.max() + 1) for own in codes]
    level = 1 + sum(
        sd * (z / z.std())[own] for sd, z, own in zip(SPREADS, effects, codes, strict=True)
    )
    x = DRAWS[family][1](rng, level.repeat(SIZE)).astype(float)
    return x, [own.repeat(SIZE) for own in codes]


def check(fit):
    np.testing.assert_allclose([sd[0] for sd in fit.prior.spreads.values()], SPREADS, rtol=0.1)


def races():
    for family in DRAWS:
        yield peer_race(family, *simulate(family, 12_000, (300, 40)))
    for family in DRAWS:
        yield large_race(family, *simulate(family, 10**6, (5000, 200)))


def peer_race(family, x, codes):
    def peer(method):
        options = {"likelihood": DRAWS[family][0], "matrix_inversion_method": method}
        gpboost.GPModel(group_data=np.column_stack(codes), **options).fit(y=x, X=np.ones(len(x)))

    def ours():
        return family("learn").fit(x, by=codes[2], levels=codes[:2])

    peers = {f"GPBoost, {own}": lambda own=own: peer(own) for own in ("cholesky", "iterative")}
    return Race(
        f"{family.__name__}, two crossed levels, 12,000 groups of 8", 20, ours, peers, check, 1
    )


def large_race(family, x, codes):
    def fit(levels):
        return family("learn").fit(x, by=codes[2], levels=levels)

    title, peers = (
        f"{family.__name__}, two crossed levels, 1e6 groups of 8",
        {"one centre": lambda: fit([])},
    )
    return Race(title, 1 / 5, lambda: fit(codes[:2]), peers, check, 0)
