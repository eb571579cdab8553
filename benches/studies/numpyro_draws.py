"""Projects NumPyro's posterior of a Gamma model, beside the fit under the same prior.

This needs NumPyro: pip install numpyro
"""

import jax
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import MCMC, NUTS

import mpdfit as mpd

X = np.array([0.8, 1.9, 2.4, 3.1, 4.6, 7.2])


def model():
    shape = numpyro.sample("shape", distributions.LogNormal(1, 1))
    rate = numpyro.sample("rate", distributions.LogNormal(0, 1))
    numpyro.sample("x", distributions.Gamma(shape, rate), obs=X)


if __name__ == "__main__":
    sampler = MCMC(NUTS(model), num_warmup=1000, num_samples=100_000, progress_bar=False)
    sampler.run(jax.random.key(0))
    print("NumPyro:   ", mpd.Gamma().project(sampler.get_samples()).params)
    prior = {"shape": mpd.priors.LogNormal(1, 1), "rate": mpd.priors.LogNormal(0, 1)}
    print("quadrature:", mpd.Gamma(prior=prior).fit(X).params)
