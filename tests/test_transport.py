"""Dask sends a pickle's arrays apart from it, and they may arrive read-only at any address."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mpdfit as mpd
from mpdfit import gibbs
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression, fit_groups

RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.normal(size=(60, 2)), RNG.poisson(3, 60) + 1.0, RNG.uniform(0.5, 2, 60)
NUMBERS = np.arange(60) % 3
KEYS = {
    "integers": NUMBERS,
    "floats": NUMBERS / 2,
    "times": NUMBERS.astype("M8[s]"),
    "text": NUMBERS.astype(str),
    "objects": pd.Series(["a", 1, None] * 20),
    "series": pd.Series(NUMBERS),
    "categories": pd.Categorical(NUMBERS),
}


def sent(value):
    buffers = []
    head = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(head, buffers=[memoryview(b"\0" + own.raw())[1:] for own in buffers])


@pytest.mark.parametrize("keys", KEYS.values(), ids=KEYS)
def test_fits_summaries_and_groups(keys, tmp_path):
    family = mpd.Gamma("learn")
    fit, summary = (call(Y, by=keys, weights=WEIGHTS) for call in (family.fit, family.summarize))
    sent(fit).save(tmp_path / "fit.mpd")
    for copy in [
        sent(fit),
        sent(mpd.load(tmp_path / "fit.mpd")),
        family.fit(sent(summary)),
        family.fit(Y, by=sent(mpd.Groups(keys)), weights=WEIGHTS),
        family.fit(sent(Y), by=sent(keys), weights=sent(WEIGHTS)),
    ]:
        assert_array_equal(copy.predictive.cdf(Y, by=keys), fit.predictive.cdf(Y, by=keys))
    assert_array_equal((sent(summary) + summary).n, 2 * summary.n)
    each = fit_groups(LinearRegression(), X, Y, by=keys)
    assert_array_equal(sent(each).predict(X, by=keys), each.predict(X, by=keys))


def test_labels():
    fit = mpd.Categorical().fit(NUMBERS)
    assert_array_equal(sent(fit).logpdf(NUMBERS), fit.logpdf(NUMBERS))


@pytest.mark.parametrize("rows", [20, 60])
@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression, PoissonRegression])
def test_regressions(kind, rows):
    x, y = X[:rows], Y[:rows] > 3 if kind is LogisticRegression else Y[:rows]
    model = kind(predictors=X, tol=1e-3).fit(x, y, WEIGHTS[:rows])
    for ask in [
        lambda model: kind(tol=0.01).fit(sent(x), sent(y)).predict(sent(x)),
        lambda model: model.predict(x),
        lambda model: sent(model.predictive(x)).logpdf(y),
        lambda model: model.posterior_.interval()["coef"],
        lambda model: mpd.select(model, folds=2).score,
        lambda model: mpd.distill(model, kind(), max_rows=100).student.coef_,
    ]:
        assert_array_equal(ask(sent(model)), ask(model))


@pytest.mark.parametrize("method", ["rounds", "sample"])
def test_gibbs_posteriors(method):
    post = gibbs.Model(gibbs.Pinball()).fit(sent(X), sent(Y), rate=1, method=method)
    for ask in [
        lambda post: post.interval(),
        lambda post: post.predict(X),
        lambda post: mpd.distill(post, LinearRegression(), max_rows=100).student.coef_,
    ]:
        assert_array_equal(ask(sent(post)), ask(post))
