"""Why the negative binomial's default prior on the dispersion is what it is.

A ratio is a candidate's mean KL divergence from one truth, over the least of any candidate.
"""

import itertools

import numpy as np
from risk import nbinom, stand_ins

import mpdfit as mpd
from mpdfit import priors

CANDIDATES = list(itertools.product([0.25, 0.5, 1], [0.25, 0.5, 1, 2]))
TRUTHS = list(itertools.product([0.5, 7, 1000], [0.002, 0.05, 0.33, 1, 5], [5, 10, 30]))


def risks(mean, dispersion, size):
    rng, truth = np.random.default_rng(0), nbinom(mean, dispersion)
    (x, weights, logs), data = stand_ins(truth, rng), truth.rvs((300, size), rng)
    for candidate in CANDIDATES:
        fit = mpd.NegativeBinomial({"dispersion": priors.Gamma(*candidate)}).fit(data, axis=1)
        yield np.mean(weights @ (logs[:, None] - fit.logpdf(x[:, None])))


if __name__ == "__main__":
    table = np.array([list(risks(*truth)) for truth in TRUTHS]).T
    print("| Gamma(shape, rate) | Mean KL | Mean ratio | Worst ratio |\n|---|---|---|---|")
    for candidate, row in zip(CANDIDATES, table, strict=True):
        ratios = row / table.min(axis=0)
        print(f"| {candidate} | {row.mean():.4f} | {ratios.mean():.3f} | {ratios.max():.2f} |")
