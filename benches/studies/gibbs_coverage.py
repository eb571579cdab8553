"""How often calibrated 95% intervals of quantile regression hold the truth, and how wide they are.

python benches/studies/gibbs_coverage.py [p] [n] [data sets for each setting] [own]

With `own`, the loss is written in NumPy, as a user would, in the data's plain units.

The width is relative to the narrowest interval around the same estimates that covers 95%.
"""

import itertools
import sys

import numpy as np
from scipy import stats

from mpdfit import gibbs, priors

NOISES = {"heavy-tailed": stats.t(2), "heteroscedastic": stats.norm()}


def simulate(noise, tau, p, n, rng):
    """Data in random units, and the true coefficients of the `tau` quantile."""
    x = rng.normal(size=(n, p - 1))
    x[:, 0] = rng.uniform(0, 2, n)
    spread = np.r_[(0.3, 1.0) if noise == "heteroscedastic" else (1.0, 0.0), np.zeros(p - 2)]
    y = 1 + x.sum(axis=1) + (spread[0] + x @ spread[1:]) * NOISES[noise].rvs(n, rng)
    units, unit = 10 ** rng.uniform(-3, 3, p - 1), 10 ** rng.uniform(-3, 3)
    return x * units, y * unit, 1 + spread * NOISES[noise].ppf(tau), unit / np.r_[1, units]


def own_pinball(tau, p):
    def value(theta, x, y):
        residuals = y - theta @ x.T
        return residuals * (tau - (residuals < 0))

    loss = gibbs.Loss(value, lambda theta, x, y: ((theta @ x.T > y) - tau) @ x, size=p, convex=True)
    return gibbs.Model(loss, priors.Normal(0, 30))


def study(noise, tau, p, n, repeats, own):
    rng, ends, means = np.random.default_rng([p, n]), [], []
    for _ in range(repeats):
        x, y, truth, units = simulate(noise, tau, p, n, rng)
        if own:
            x, y, units = np.c_[np.ones(n), x] * units / units[0], y / units[0], 1
            post = own_pinball(tau, p).fit(x, y, method="rounds", rng=rng)
        else:
            post = gibbs.Model(gibbs.Pinball(tau)).fit(x, y, rng=rng)
        ends.append(post.interval().T / units)
        means.append(post.mean / units)
    low, high = np.moveaxis(ends, 1, 0)
    coverage = ((low <= truth) & (truth <= high)).mean(axis=0)
    ideal = 2 * np.quantile(np.abs(np.array(means) - truth), 0.95, axis=0)
    return coverage, np.median(high - low, axis=0) / ideal


def main(p=2, n=100, repeats=1000, own=False):
    print("| p | n | Noise | Quantile | Coverage, least to most | Relative width |")
    print("|---|---|---|---|---|---|")
    for noise, tau in itertools.product(NOISES, (0.5, 0.9)):
        coverage, width = study(noise, tau, p, n, repeats, own)
        print(
            f"| {p} | {n} | {noise} | {tau} | {coverage.min():.1%} to {coverage.max():.1%} "
            f"| {width.min():.2f} to {width.max():.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), own="own" in sys.argv)
