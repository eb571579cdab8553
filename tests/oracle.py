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


def rule_around(centres, narrowest, widest, ratio=1.8):
    """Nodes and weights on panels that widen away from each centre."""
    steps = np.r_[0, narrowest * ratio ** np.arange(np.log(widest / narrowest) / np.log(ratio) + 1)]
    centres, edges = np.unique(centres), []
    bounds = np.r_[-np.inf, (centres[1:] + centres[:-1]) / 2, np.inf]
    for centre, low, high in zip(centres, bounds, bounds[1:], strict=False):
        edges.append(np.clip(centre + np.r_[-steps, steps], low, high))
    edges = np.unique(edges)
    (points, shares), halves = np.polynomial.legendre.leggauss(3), np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (1 + points)).ravel(), (halves * shares).ravel()


def estimate_among_clusters(log_density, x, log_scales, log_prior=lambda loc, u: 0, centres=()):
    """The location and the scale, however many peaks there are.

    `log_density` is the standard member's, up to a constant.
    """
    centres, members = np.r_[x, centres], []
    for u in log_scales:
        locs, widths = rule_around(centres, 0.3 * np.exp(u), 300 * (np.ptp(centres) + np.exp(u)))
        logs = (log_density((x - locs[:, None]) * np.exp(-u)) - u).sum(1) + log_prior(locs, u)
        members.append([locs, np.full(len(locs), np.exp(u)), logs + np.log(widths)])
    locs, scales, logs = np.hstack(members)
    kept = logs > logs.max() - 15
    locs, scales, weights = locs[kept], scales[kept], special.softmax(logs[kept])
    values, widths = rule_around(centres, scales.min(), 1e9 * scales.max())
    densities = np.exp(log_density((values[:, None] - locs) / scales)) @ (weights / scales)
    masses = widths * densities / (widths @ densities)

    def loss(free):
        return free[1] - masses @ log_density((values - free[0]) * np.exp(-free[1]))

    def climb(loc, u):
        found = minimize(lambda free: loss([loc + np.exp(u) * free[0], free[1]]), [0, u])
        return [loc + np.exp(u) * found[0], found[1]]

    starts = np.quantile(centres, [0, 0.25, 0.5, 0.75, 1], method="nearest")
    loc, u = min((climb(loc, weights @ np.log(scales)) for loc in starts), key=loss)
    return loc, np.exp(u)
