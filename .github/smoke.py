"""Runs each engine of an installed mpdfit once, with only the required dependencies."""

import tempfile
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import mpdfit as mpd
from mpdfit.regression import LinearRegression, LogisticRegression

rng = np.random.default_rng(0)

x = rng.gamma(3, size=(20_000, 10))
assert_allclose(mpd.Normal().fit(x, axis=1).params["sd"], np.sqrt(x.var(axis=1) * 11 / 7))

keys = np.arange(x.size).astype("U1")
fit = mpd.Gamma(prior="learn").fit(x.ravel(), by=keys)
assert_allclose(fit["1"].params["shape"], 3, rtol=0.05)
with tempfile.TemporaryDirectory() as folder:
    fit.save(path := Path(folder, "fit.mpd"))
    assert_allclose(mpd.load(path).ppf(0.9), fit.ppf(0.9))

X = rng.normal(size=(2000, 2))
y = X[:, 0] + rng.logistic(size=2000)
model = LinearRegression().fit(X, y)
assert mpd.select(model).order[0] == 0
assert_allclose(LogisticRegression().fit(X, y > 0).coef_, [[1, 0]], atol=0.2)
post = mpd.gibbs.Model(mpd.gibbs.Pinball()).fit(X, y, method="sample")
assert_allclose(post.mean, [0, 1, 0], atol=0.2)
print("mpdfit", mpd.__version__, "works")
