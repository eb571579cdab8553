"""Ten million predictive draws. The peers try both the two-stage and the named form."""

import os
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
from scipy import stats
from timing import Race

import mpdfit as mpd
from mpdfit import priors

DRAWS, BLOCK, THREADS = 10**7, 1 << 15, os.cpu_count()
pool = ThreadPoolExecutor(THREADS)


def threaded(fill):
    def work():
        out = np.empty(DRAWS)
        parts = enumerate(np.array_split(out, THREADS))
        list(
            pool.map(
                lambda part: fill(np.random.Generator(np.random.SFC64(part[0])), part[1]), parts
            )
        )
        return out

    return work


def with_numpy(draw):
    def fill(rng, out):
        for start in range(0, len(out), BLOCK):
            block = out[start : start + BLOCK]
            block[:] = draw(rng, len(block))

    return threaded(fill)


def with_numba(draw):
    draw = numba.njit(draw, inline="always", error_model="numpy")

    @numba.njit(nogil=True, error_model="numpy")
    def fill(rng, out):
        for i in range(len(out)):
            out[i] = draw(rng)

    return threaded(fill)


def race(name, fit, law, peers):
    def check(draws):
        assert abs(draws.mean() - law.mean()) < 5 * law.std() / DRAWS**0.5
        assert abs(draws.std() / law.std() - 1) < 0.005

    title = f"1e7 predictive draws, {name}"
    return Race(title, 2, lambda: fit.predictive.sample(DRAWS, rng=0), peers, check, rounds=2)


def races():
    yield race(
        "Normal",
        mpd.Normal().fit([1 - 1.8**0.5, 1 + 1.8**0.5] * 5),
        stats.t(9, 1, 2.2**0.5),
        {
            "NumPy, Student t": with_numpy(lambda rng, n: 1 + 2.2**0.5 * rng.standard_t(9, n)),
            "numba, Student t": with_numba(lambda rng: 1 + 2.2**0.5 * rng.standard_t(9.0)),
        },
    )
    yield race(
        "Exponential",
        mpd.Exponential().fit([2.0] * 10),
        stats.lomax(10, scale=20),
        {
            "NumPy, Lomax": with_numpy(
                lambda rng, n: 20 * np.expm1(rng.standard_exponential(n) / 10)
            ),
            "numba, Lomax": with_numba(lambda rng: 20 * np.expm1(rng.standard_exponential() / 10)),
        },
    )
    for shape in 30.5, 1000.5:
        yield race(
            f"Poisson, mean {shape / 10:.0f}",
            mpd.Poisson().fit([shape - 0.5], exposure=10),
            stats.nbinom(shape, 10 / 11),
            {
                "NumPy": with_numpy(
                    lambda rng, n, shape=shape: rng.poisson(rng.gamma(shape, 0.1, n))
                ),
                "numba": with_numba(poisson_draw(shape)),
            },
        )
    yield race(
        "Binomial, 20 trials",
        mpd.Binomial(priors.Beta(1, 1)).fit([6], trials=20, weights=0.5),
        stats.betabinom(20, 4, 8),
        {
            "NumPy": with_numpy(lambda rng, n: rng.binomial(20, rng.beta(4, 8, n))),
            "numba": with_numba(lambda rng: rng.binomial(20, rng.beta(4.0, 8.0))),
        },
    )


def poisson_draw(shape):
    return lambda rng: rng.poisson(rng.gamma(shape, 0.1))
