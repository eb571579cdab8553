"""Gradient steps from prior draws, taken literally, beside the rounds, on Engel's households.

python benches/studies/gibbs_literal.py [picture]
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import engel

from mpdfit import gibbs, priors

TAU, RATE, PASSES, PARTICLES = 0.9, 5.0, 40, 500


def descend(x, y, sd, step, rng):
    """Each prior draw takes one step on the loss, scaled down to RATE / PASSES, in each pass."""
    theta = rng.normal(0, sd, (PARTICLES, 2))
    for _ in range(PASSES):
        theta -= step * RATE / PASSES * ((theta @ x.T > y) - TAU) @ x
    return theta


def main(picture=None):
    data = engel.load_pandas().data
    income, y = (
        (column - column.mean()).to_numpy() / column.std() for column in (data.income, data.foodexp)
    )
    x = np.c_[np.ones(len(y)), income]
    figure, panels = plt.subplots(1, 2, figsize=(9.5, 4), layout="constrained")
    print("| Prior sd | Method | Passes | Error of the mean, in sds | sd over the true sd |")
    print("|---|---|---|---|---|")
    for sd, panel in zip((2.0, 0.1), panels, strict=True):
        model = gibbs.Model(gibbs.Pinball(TAU), priors.Normal(0, sd))
        runs = [model.fit(income, y, rate=RATE, method="sample", rng=seed) for seed in range(10)]
        exact = np.concatenate([run.sample(4000, 0) for run in runs])

        def error(mean, exact=exact):
            return np.abs((mean - exact.mean(0)) / exact.std(0)).max()

        # The usual step, the prior's variance, does worse: this is the best one with hindsight.
        tries = [
            descend(x, y, sd, step, np.random.default_rng(0))
            for step in sd**2 * 4.0 ** np.arange(-6, 2)
        ]
        literal = min(tries, key=lambda theta: error(theta.mean(0)))
        rounds = model.fit(income, y, rate=RATE, method="rounds")
        for name, passes, mean, spread in [
            ("gradient steps", PASSES, literal.mean(0), literal.std(0)),
            ("rounds", rounds.diagnostics.passes, rounds.mean, rounds.sd),
        ]:
            ratios = " and ".join(f"{ratio:.2f}" for ratio in spread / exact.std(0))
            print(f"| {sd} | {name} | {passes} | {error(mean):.2f} | {ratios} |")
        panel.plot(*exact[:2000].T, ".", color="0.7", markersize=3, label="posterior (NUTS)")
        panel.plot(
            *literal.T, ".", color="C3", markersize=3, label="gradient steps from prior draws"
        )
        angles = np.linspace(0, 2 * np.pi, 100)
        circle = 2.448 * np.array([np.cos(angles), np.sin(angles)])
        panel.plot(
            *(rounds.mean[:, None] + np.linalg.cholesky(rounds.cov) @ circle),
            label="rounds, 95% region",
        )
        panel.set(title=f"prior sd {sd}", xlabel="intercept", ylabel="slope")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=3,
        frameon=False,
        markerscale=3,
    )
    if picture:
        figure.savefig(picture, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
