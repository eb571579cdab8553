"""The mean KL divergence from the truth of the MLE, MAP, MPD and predictive, by simulation.

    python benches/studies/risk.py [family ...]

One sample's divergence is capped at 10 nats, since the MLE's is often infinite.
"""

import sys
import warnings

import numpy as np
from scipy import stats

import mpdfit as mpd

SAMPLES, CAP = 1000, 10


def nbinom(mean, dispersion):
    return stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))


def bivariate(correlation):
    return stats.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]])


TRUTHS = [
    (mpd.Normal(), "any", stats.norm()),
    (mpd.LogNormal(), "any", stats.lognorm(1)),
    (mpd.Gumbel(), "any", stats.gumbel_r()),
    (mpd.Logistic(), "any", stats.logistic()),
    (mpd.Laplace(), "any", stats.laplace()),
    *[(mpd.StudentT(df), f"df {df}", stats.t(df)) for df in (4, 1)],
    *[(mpd.Weibull(), f"shape {k}", stats.weibull_min(k)) for k in (2, 0.2)],
    *[(mpd.Gamma(), f"shape {k}", stats.gamma(k)) for k in (2, 0.2, 100)],
    *[(mpd.Beta(), f"{a}, {b}", stats.beta(a, b)) for a, b in [(2, 3), (0.3, 0.5), (1, 500)]],
    *[(mpd.VonMises(), f"kappa {k}", stats.vonmises(k)) for k in (2, 0.1, 100)],
    *[
        (mpd.NegativeBinomial(), f"mean {m}, dispersion {d}", nbinom(m, d))
        for m, d in [(7, 0.33), (7, 0.01), (0.5, 1), (20, 5), (1000, 0.02)]
    ],
    (mpd.Exponential(), "any", stats.expon()),
    *[(mpd.Poisson(), f"rate {r}", stats.poisson(r)) for r in (4, 0.1, 0.005)],
    *[(mpd.Bernoulli(), f"p {p}", stats.bernoulli(p)) for p in (0.4, 0.02)],
    *[(mpd.Binomial(), f"p {p}", stats.binom(10, p)) for p in (0.4, 0.01)],
    *[(mpd.Geometric(), f"p {p}", stats.geom(p, loc=-1)) for p in (0.3, 0.95)],
    *[
        (mpd.Categorical([0, 1, 2]), str(p), stats.rv_discrete(values=([0, 1, 2], p)))
        for p in ([0.3, 0.3, 0.4], [0.01, 0.04, 0.95])
    ],
    *[(mpd.MultivariateNormal(), f"correlation {r}", bivariate(r)) for r in (0.3, 0.999)],
    *[(mpd.Dirichlet(), str(a), stats.dirichlet(a)) for a in ([2, 3, 4], [0.2, 0.3, 5])],
]


def stand_ins(truth, rng):
    """Values, their weights and their true log densities, that stand for the truth."""
    if not hasattr(truth, "ppf"):
        x = truth.rvs(400, rng)
        return x, np.full(len(x), 1 / len(x)), truth.logpdf(x.T if hasattr(truth, "alpha") else x)
    scores = np.linspace(-4.5, 4.5, 361 if hasattr(truth, "pmf") else 91)
    x, inverse = np.unique(truth.ppf(stats.norm.cdf(scores)), return_inverse=True)
    weights = np.bincount(inverse, stats.norm.pdf(scores))
    if hasattr(truth, "pmf"):
        weights = truth.cdf(x) - np.r_[0, truth.cdf(x[:-1])]
        return x, weights / weights.sum(), truth.logpmf(x)
    inside = (x > truth.ppf(0)) & (x < truth.ppf(1))
    return x[inside], weights[inside] / weights.sum(), truth.logpdf(x[inside])


def risks(family, truth, size):
    rng = np.random.default_rng(0)
    options = {"trials": 10} if isinstance(family, mpd.Binomial) else {}
    data = truth.rvs(size=(SAMPLES, size), random_state=rng)
    x, weights, logs = stand_ins(truth, rng)

    def divergences(model):
        return np.minimum(weights @ (logs[:, None] - model.logpdf(x[:, None])), CAP)

    def fit(data, method):
        return family.fit(data, axis=1, method=method, tol=1e-3, **options)

    fits = [fit(data, method) for method in ("mle", "map", "mpd")]
    risks = [np.nanmean(divergences(model)) for model in fits]
    # The Dirichlet's predictive is slow to score, so it is compared on a share of the samples.
    few = fit(data[:100], "mpd") if isinstance(family, mpd.Dirichlet) else fits[2]
    return [*risks, risks[2] + np.nanmean(divergences(few.predictive) - divergences(few))]


def main(names):
    print("| Family | Truth | n = 5 | n = 10 | n = 30 | MPD / MLE at n = 5 |\n" + "|---" * 6 + "|")
    for family, label, truth in TRUTHS:
        if not names or type(family).__name__ in names:
            rows = [risks(family, truth, size) for size in (5, 10, 30)]
            cells = " | ".join(" / ".join(f"{value:.3f}" for value in row) for row in rows)
            ratio = rows[0][2] / rows[0][0]
            print(f"| {type(family).__name__} | {label} | {cells} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", mpd.FitWarning)
    main(sys.argv[1:])
