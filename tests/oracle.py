"""The MPD estimate by brute force: a dense grid of parameters, and a general optimiser."""

import numpy as np
from scipy import optimize, special


def log_likelihood(law, x, upper):
    """For a SciPy distribution whose parameters have one axis more than `x`."""
    x, upper = np.asarray(x, float), np.asarray(upper, float)
    exact, low, high = x[x == upper], x[x < upper], upper[x < upper]
    with np.errstate(all="ignore"):
        between = np.where(
            law.cdf(low) < 0.5, law.cdf(high) - law.cdf(low), law.sf(low) - law.sf(high)
        )
        return np.nan_to_num(law.logpdf(exact).sum(-1) + np.log(between).sum(-1), nan=-np.inf)


def estimate(make, log_prior, grid, x, upper, edges, start, trim=False):
    """`make(a, b)` is the distribution at two free parameters, and `log_prior` their log density.

    The predictive is put into the cells between `edges`. What lies beyond them is censored.
    """
    a, b = (axis.reshape(-1, 1) for axis in np.meshgrid(*grid))
    logs = log_likelihood(make(a, b), x, upper) + log_prior(a, b).ravel()
    kept = logs > logs.max() - (np.log(100) if trim else 18)
    weights, law = special.softmax(logs[kept]), make(a[kept], b[kept])
    (points, shares), halves = np.polynomial.legendre.leggauss(3), np.diff(edges)[:, None] / 2
    values = (edges[:-1, None] + halves * (1 + points)).ravel()
    with np.errstate(all="ignore"):
        masses = (weights @ np.nan_to_num(law.pdf(values))) * (halves * shares).ravel()
        below, above = (weights @ tail.ravel() for tail in (law.cdf(edges[0]), law.sf(edges[-1])))
    values, masses = values[masses > 1e-12], masses[masses > 1e-12]

    def loss(free):
        member = make(*free)
        with np.errstate(all="ignore"):
            tails = [(below, member.logcdf(edges[0])), (above, member.logsf(edges[-1]))]
            return -masses @ member.logpdf(values) - sum(p * log for p, log in tails if p > 1e-7)

    return minimize(loss, start)


def minimize(loss, start):
    simplex = start + 0.2 * np.eye(3, 2)
    return optimize.fmin(loss, start, xtol=1e-8, ftol=1e-14, initial_simplex=simplex, disp=False)
