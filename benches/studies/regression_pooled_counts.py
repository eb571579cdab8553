"""Pooled regressions of real counts, beside GPBoost's negative binomial mixed model.

python benches/studies/regression_pooled_counts.py

The data and the splits are those of pooled_regression.py.
"""

import numpy as np
from gpboost import GPModel
from pooled_regression import HELD_OUT, SPLITS, design, read
from scipy import special, stats

from mpdfit.regression import NegativeBinomialRegression, PoissonRegression, fit_groups


def peer_log_density(z, y, keys, train):
    model = GPModel(
        group_data=keys[train],
        group_rand_coef_data=z[train, 1:],
        ind_effect_group_rand_coef=[1] * (z.shape[1] - 1),
        likelihood="negative_binomial",
    ).fit(y=y[train], X=z[train])
    latent = model.predict(
        X_pred=z[~train],
        group_data_pred=keys[~train],
        group_rand_coef_data_pred=z[~train, 1:],
        predict_var=True,
        predict_response=False,
    )
    shape, nodes = np.ravel(model.get_aux_pars())[0], np.linspace(-7, 7, 141)[:, None]
    means = np.exp(latent["mu"] + np.sqrt(latent["var"]) * nodes)
    logs = stats.nbinom.logpmf(y[~train], shape, shape / (shape + means))
    return special.logsumexp(logs + special.log_softmax(-(nodes**2) / 2), axis=0)


def losses(x, y, keys, train):
    for kind in (PoissonRegression, NegativeBinomialRegression):
        fit = fit_groups(kind("learn"), x[train], y[train], by=keys[train], progress=False)
        yield -fit.predictive(x[~train], by=keys[~train]).logpdf(y[~train]).mean()
    yield -peer_log_density(design(x), y, keys, train).mean()


if __name__ == "__main__":
    print("| Data | Poisson | Negative binomial | GPBoost | Difference |\n" + "|---" * 5 + "|")
    for name in ("epil", "rwm5yr"):
        x, y, keys = read(name)
        splits = np.random.default_rng(0).random((SPLITS, len(y))) > HELD_OUT
        table = np.array([list(losses(x, y, keys, train)) for train in splits])
        cells, gap = " | ".join(f"{own:.3f}" for own in table.mean(0)), table[:, 1] - table[:, 2]
        print(f"| `{name}` | {cells} | {gap.mean():+.3f} ± {stats.sem(gap):.3f} |", flush=True)
