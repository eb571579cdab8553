"""The rounds and `"auto"` against long, independent MCMC on random problems.

python benches/studies/gibbs_accuracy.py [first problem] [number of problems]
"""

import sys

import numpy as np
from scipy import special

from mpdfit import gibbs, priors

CHAINS, WARMUP, DRAWS = 200, 100, 300


def make_problem(seed):
    """The model, data and rate, and the loss with its slope as a NumPy function of f."""
    rng = np.random.default_rng(seed)
    p, kind = int(rng.choice([2, 3, 5, 10, 20])), seed % 6
    n = round(p * 3 * 20 ** rng.random())
    standard = rng.normal(size=(n, p)) * 0.7**0.5 + rng.normal(size=(n, 1)) * 0.3**0.5
    standard[:, 0] = 1
    scales = np.r_[1, 10 ** rng.uniform(-1, 3, p - 1)]
    f = standard @ rng.normal(0, 1.5 / p**0.5, p)
    y, separable = f + rng.standard_t(3, n), kind >= 4 and rng.random() < 0.4
    if kind >= 4:
        noisy = f + (0 if separable else rng.logistic(size=n))
        y = np.where(noisy > np.median(noisy), 1.0, -1.0)
    tau, column = (0.5, float(rng.choice([0.02, 0.1, 0.9, 0.98])))[kind == 2], y[:, None]

    def pinball(f):
        slope = (f > column) - tau
        return slope * (f - column), slope

    def huber(f):
        slope = np.clip(f - column, -1, 1)
        return slope * (f - column - slope / 2), slope

    loss, function = [
        (gibbs.Squared(), lambda f: ((f - column) ** 2, 2 * (f - column))),
        (gibbs.Pinball(tau), pinball),
        (gibbs.Pinball(tau), pinball),
        (gibbs.Huber(1), huber),
        (gibbs.Hinge(), lambda f: (np.maximum(1 - column * f, 0), -column * (column * f < 1))),
        (
            gibbs.Logistic(),
            lambda f: (-special.log_expit(column * f), -column * special.expit(-column * f)),
        ),
    ][kind]
    # Half of the priors ignore the columns' scales, and so are up to 1,000 times too wide.
    sd = 2.5 / scales if rng.random() < 0.5 else np.full(p, 2.5)
    model = gibbs.Model(loss, priors.Normal(0, sd), intercept=False)
    return model, standard * scales, y, 10 ** rng.uniform(-0.5, 0.5), function, separable


def reference(model, x, rate, function, start, rng):
    """Many chains of plain Hamiltonian Monte Carlo. `start` only sets their metric and origin."""
    factor, sd = np.linalg.cholesky(np.cov(start.T)), np.array(model.prior.sd)[:, None]

    def energy(theta):
        values, slopes = function(x @ theta)
        gradient = rate * x.T @ slopes + theta / sd**2
        return rate * values.sum(0) + ((theta / sd) ** 2).sum(0) / 2, factor.T @ gradient

    theta, step, draws = start[:CHAINS].T, 0.1, []
    level, gradient = energy(theta)
    for iteration in range(WARMUP + DRAWS):
        momentum, sizes = rng.normal(size=theta.shape), step * rng.uniform(0.3, 1.3, CHAINS)
        total, new, force = level + (momentum**2).sum(0) / 2, theta, gradient
        for _ in range(min(int(1.6 / step) + 1, 60)):
            momentum = momentum - sizes / 2 * force
            new = new + sizes * (factor @ momentum)
            new_level, force = energy(new)
            momentum = momentum - sizes / 2 * force
        accept = rng.exponential(size=CHAINS) > new_level + (momentum**2).sum(0) / 2 - total
        theta, level = np.where(accept, new, theta), np.where(accept, new_level, level)
        gradient = np.where(accept, force, gradient)
        if iteration < WARMUP:
            step *= np.exp(accept.mean() - 0.75)
        else:
            draws.append(theta)
    draws = np.array(draws)
    sd = draws.std(axis=(0, 2))
    return draws.mean(axis=(0, 2)), sd, (draws.mean(0).std(1) / sd).max() / CHAINS**0.5


def main(first=0, count=120):
    rows = []
    for seed in range(first, first + count):
        model, x, y, rate, function, separable = make_problem(seed)
        rounds, auto = (model.fit(x, y, rate=rate, method=m, rng=seed) for m in ("rounds", "auto"))
        rng = np.random.default_rng(seed)
        mean, sd, noise = reference(model, x, rate, function, auto.sample(4000, rng), rng)
        errors = [
            np.abs(off).max()
            for post in (rounds, auto)
            for off in ((post.mean - mean) / sd, post.sd / sd - 1)
        ]
        rows.append(
            [*errors, noise, rounds.diagnostics.passes, auto.diagnostics.method != "rounds"]
        )
        if errors[0] > 0.08 or errors[3] > 0.07:
            print(
                seed,
                model.loss,
                x.shape,
                "separable" * separable,
                np.round(rows[-1], 3),
                flush=True,
            )
    *columns, sampled = np.array(rows).T
    titles = "rounds mean", "rounds sd", "auto mean", "auto sd", "reference's error", "passes"
    print(f"Auto sampled {sampled.sum():.0f} of {count} problems. The worst coordinate of each:")
    for title, column in zip(titles, columns, strict=True):
        print(f"{title:>18}: median {np.median(column):.3f}, worst {column.max():.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
