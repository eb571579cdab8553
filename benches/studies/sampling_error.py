"""How often a Normal that is written as a user's family comes within `tol` of the built-in one."""

import numpy as np

import mpdfit as mpd
from mpdfit import priors

X, TOL, SEEDS = [1.3, 4.1, 2.2, 7.9, 3.0, 5.2, 3.3, 0.4], 1e-4, 100
PRIOR = {"mean": priors.Normal(2, 3), "sd": priors.Gamma(3, 1)}


def custom(seed):
    family = mpd.CustomFamily(
        lambda x, mean, sd: -0.5 * ((x - mean) / sd) ** 2 - np.log(sd),
        lambda rng, mean, sd: rng.normal(mean, sd),
        PRIOR,
    )
    return tuple(family.fit(X, rng=seed).params.values())


def exponential(seed):
    prior = priors.Conjugate(2, [5, 1])
    family = mpd.ExponentialFamily(lambda x: np.c_[x**2, x], (-np.inf, np.inf), prior=prior)
    square, linear = family.fit(X, rng=seed).params["theta"]
    return -linear / (2 * square), (2 * square) ** -0.5


if __name__ == "__main__":
    for estimate, prior in (custom, PRIOR), (exponential, priors.NormalGamma(1, 2, 2.5, 4)):
        centre, spread = mpd.Normal(prior).fit(X).params.values()
        mean, sd = np.transpose([estimate(seed) for seed in range(SEEDS)])
        regret = np.log(sd / spread) + (spread**2 + (mean - centre) ** 2) / (2 * sd**2) - 0.5
        print(f"{estimate.__name__}: {np.sum(regret < TOL)} of {SEEDS} seeds within {TOL}")
