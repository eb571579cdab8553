"""Gibbs posteriors of the pinball loss, beside compiled NUTS and a bootstrap."""

import os
import warnings

import numpy as np
from timing import Race

from mpdfit import gibbs, priors

WARMUP, DRAWS = 500, 2000


def correlated(n, p, rng):
    """A design with a column of ones and correlations of 0.3, and its linear predictor."""
    x = rng.normal(size=(n, p)) * 0.7**0.5 + rng.normal(size=(n, 1)) * 0.3**0.5
    x[:, 0] = 1
    return x, x @ rng.normal(0, 1.5 / p**0.5, p)


def blackjax_nuts(x, y, dense):
    """Two compiled chains, one for each core."""
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    import blackjax
    import jax

    jax.config.update("jax_enable_x64", True)

    def log_density(theta):
        return -0.5 * jax.numpy.abs(y - x @ theta).sum() - 0.08 * theta @ theta

    def chain(key):
        tuning, sampling = jax.random.split(key)
        adapt = blackjax.window_adaptation(blackjax.nuts, log_density, not dense)
        (state, tuned), _ = adapt.run(tuning, jax.numpy.zeros(x.shape[1]), WARMUP)
        kernel = blackjax.nuts(log_density, **tuned)

        def step(state, key):
            state = kernel.step(key, state)[0]
            return state, state.position

        return jax.lax.scan(step, state, jax.random.split(sampling, DRAWS))[1]

    compiled = jax.pmap(chain)
    return lambda seed=0: np.asarray(compiled(jax.random.split(jax.random.key(seed), 2)))


def least_ess(draws):
    import arviz

    return float(arviz.ess(arviz.convert_to_dataset(draws)).x.min())


def posterior_races():
    rng = np.random.default_rng(0)
    x, f = correlated(1000, 20, rng)
    y = f + rng.standard_t(3, len(f))
    model = gibbs.Model(gibbs.Pinball(0.5), priors.Normal(0, 2.5), intercept=False)
    peers = {
        f"BlackJAX NUTS, {mass}": blackjax_nuts(x, y, mass == "dense")
        for mass in ("diagonal", "dense")
    }
    runs = {name: [peer(seed) for seed in range(4)] for name, peer in peers.items()}
    pooled = np.reshape(list(runs.values()), (-1, 20))

    def fit(method, seed=0):
        return model.fit(x, y, rate=1, method=method, rng=seed)

    def check(post):
        assert np.abs((post.mean - pooled.mean(0)) / pooled.std(0)).max() < 0.05

    yield Race("Gibbs mean, pinball, n = 1,000, p = 20", 50, lambda: fit("rounds"), peers, check, 3)
    ours = np.mean(
        [least_ess(fit("sample", seed).to_datatree().posterior.theta.values) for seed in range(4)]
    )
    for name, peer in peers.items():
        share = np.mean([least_ess(draws) for draws in runs[name]]) / ours
        title = f"The same, {ours:,.0f} effective draws"
        yield Race(title, 2, lambda: fit("sample"), {name: peer}, check, 3, peer_share=share)


def calibration_race():
    from statsmodels.regression.quantile_regression import QuantReg

    rng = np.random.default_rng(0)
    x, f = correlated(100, 2, rng)
    y = f + rng.standard_t(3, len(f))

    def bootstrap():
        with warnings.catch_warnings(action="ignore"):
            resamples = np.random.default_rng(0).integers(100, size=(200, 100))
            return np.array([QuantReg(y[rows], x[rows]).fit(0.5).params for rows in resamples])

    return Race(
        "Calibrated median regression, n = 100, p = 2",
        20,
        lambda: gibbs.Model(gibbs.Pinball(0.5)).fit(x[:, 1], y, rng=0),
        {"200 fits of statsmodels QuantReg": bootstrap},
        lambda post: np.testing.assert_allclose(post.sd, bootstrap().std(axis=0), rtol=0.4),
        3,
    )


def races():
    yield calibration_race()
    yield from posterior_races()
