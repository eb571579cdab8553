"""The Gamma estimate of 100,000 groups of ten."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import special
from threadpoolctl import threadpool_limits
from timing import Race

import mpdfit as mpd

GROUPS, SIZE = 10**5, 10


def quadrature(nodes, lowest, highest):
    """Gauss-Legendre nodes in the log shape, shared by all groups, and two Newton steps."""
    points, weights = np.polynomial.legendre.leggauss(nodes)
    shape = lowest * (highest / lowest) ** ((points + 1) / 2)
    level = (
        np.log(weights / shape) + special.gammaln(SIZE * shape + 1) - SIZE * special.gammaln(shape)
    )
    exponents = np.stack([shape, level])
    terms = np.c_[
        np.ones(nodes), special.digamma(SIZE * shape + 1) - special.digamma(shape) - np.log(SIZE)
    ]

    def fit(x):
        ones = np.ones(SIZE)
        total = x @ ones
        masses = np.c_[np.log(x) @ ones - SIZE * np.log(total), np.ones(len(x))] @ exponents
        mass, gap = (np.exp(masses, out=masses) @ terms).T
        gap /= mass
        found = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(2):
            value = special.digamma(found)
            slope = (special.digamma(found * (1 + 1e-6)) - value) * 1e6
            found /= 1 + (np.log(found) - value - gap) / (1 - slope)
        return np.c_[found, found * SIZE / total]

    return fit


def races():
    rng = np.random.default_rng(0)
    x = rng.gamma(rng.uniform(1, 4, (GROUPS, 1)), 2, (GROUPS, SIZE))
    pool, peer = ThreadPoolExecutor(os.cpu_count()), quadrature(48, 0.02, 200)
    exact = quadrature(400, 1e-4, 1e3)(x[:2000])
    with threadpool_limits(1):
        yield Race(
            "Gamma, 1e5 groups of 10",
            2,
            lambda: mpd.Gamma().fit(x, axis=1).params,
            {
                "NumPy quadrature": lambda: np.concatenate(
                    list(pool.map(peer, np.array_split(x, 32)))
                )
            },
            lambda params: np.testing.assert_allclose(
                params["shape"][:2000], exact[:, 0], rtol=1e-5
            ),
        )
