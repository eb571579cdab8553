"""Input as users hold it, bad input, and what a posterior offers."""

import pickle
import sys

import arviz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mpdfit as mpd
from mpdfit import gibbs, priors

RNG = np.random.default_rng(0)
X = RNG.integers(-20, 20, (60, 2)).astype(float)
Y = np.round(X @ [0.5, -0.2] + 4 * RNG.normal(size=60))
MEDIAN = gibbs.Model(gibbs.Pinball())
COLUMNS = {"a": X[:, 0], "$\\b$": X[:, 1]}


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), Y.tolist()),
        (np.asfortranarray(X, np.float32), Y.astype(">i2")),
        (X[::-1], Y[::-1, None]),
        (pd.DataFrame(COLUMNS, index=-np.arange(60)).astype("Int64"), pd.Series(Y)),
        (pl.DataFrame(COLUMNS), pl.Series(Y)),
        (pa.table(COLUMNS), pa.array(Y)),
        (np.r_[X, [[np.nan, 1], [1, 1]]], [*Y, 1, None]),
    ],
)
def test_containers_and_missing_rows_change_nothing(x, y):
    post = MEDIAN.fit(x, y, rng=0)
    np.testing.assert_array_equal(post.mean, MEDIAN.fit(X, Y, rng=0).mean)
    assert (post.n, post.n_missing) == (60, len(y) - 60)


@pytest.mark.parametrize("method", ["auto", "sample"])
def test_weights_are_copies_and_threads_change_no_bit(method):
    weights = np.arange(60) % 3
    weighted = MEDIAN.fit(X, Y, weights=weights, method=method, rng=0, threads=1)
    copied = MEDIAN.fit(X.repeat(weights, 0), Y.repeat(weights), method=method, rng=0, threads=3)
    np.testing.assert_array_equal(weighted.sample(5, 0), copied.sample(5, 0))


def test_labels_and_named_columns_come_back():
    frame, labels = pd.DataFrame(COLUMNS), np.where(Y > 0, "yes", "no")
    post = gibbs.Model(gibbs.Logistic()).fit(frame, labels, rng=0)
    assert post.names == ["intercept", *COLUMNS]
    assert post.mean[1] > 0
    expected = np.where(post.mean[0] + X @ post.mean[1:] > 0, "yes", "no")
    np.testing.assert_array_equal(post.predict(frame.iloc[:, ::-1]), expected)
    assert "$\\b$" in repr(pickle.loads(pickle.dumps(post)))
    with pytest.raises(ValueError, match="lacks the fitted columns"):
        post.predict(frame.rename(columns={"a": "c"}))


def test_y_alone_fits_an_intercept():
    post = MEDIAN.fit(Y, rng=0)
    assert abs(post.mean[0] - np.median(Y)) < post.sd[0] < 3


def test_redundant_and_constant_columns_still_predict():
    wide = np.c_[X, X[:, 0], np.full(60, 7.0)]
    np.testing.assert_allclose(
        MEDIAN.fit(wide, Y, rng=0).predict(wide), MEDIAN.fit(X, Y, rng=0).predict(X), atol=0.5
    )


def test_draws_export_with_their_chains():
    post = MEDIAN.fit(X, Y, method="sample", rng=0)
    theta = post.to_datatree()["posterior"]["theta"]
    assert dict(theta.sizes) == {"chain": 4, "draw": 1000, "parameter": 3}
    np.testing.assert_allclose(theta.mean(("chain", "draw")), post.mean)
    summary = arviz.summary(post.to_datatree(), round_to="none")
    np.testing.assert_allclose(summary["mean"], post.mean)
    assert summary["r_hat"].max() < 1.01


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[
            ({"rate": rate}, "rate must be a positive number")
            for rate in (0, -1, np.nan, np.inf, "best", None)
        ],
        ({"method": "mcmc"}, "method must be"),
        ({"weights": -Y}, "weights must be finite and not negative, but row"),
        ({"weights": 0}, "no rows"),
        ({"weights": np.full(60, 1 / 60)}, "weights are frequencies"),
        ({"x": X[1:]}, "X has 59 rows, but y has 60"),
        ({"x": X[:0], "y": []}, "no rows"),
        ({"x": np.where(X[3, 1] == X, np.inf, X)}, r"row \d+, column \d, has inf"),
        ({"x": pd.DataFrame({"town": ["a"] * 60})}, "'town' must hold numbers"),
        ({"x": np.ones((60, 2000))}, "2001 coefficients"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"x": X, "y": Y} | change
    with pytest.raises((ValueError, TypeError), match=message):
        MEDIAN.fit(arguments.pop("x"), arguments.pop("y"), **arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gibbs.Pinball(1), "between 0 and 1"),
        (lambda: gibbs.Pinball([0.1, 0.9]), "one number"),
        (lambda: gibbs.Huber(0), "positive"),
        (lambda: priors.Normal([0, 0], [1, 1, 1]), "lists of one length"),
        (lambda: gibbs.Model(gibbs.LogLoss(mpd.Binomial())).fit([1, 2]), r"fit\(x, trials\)"),
        (lambda: MEDIAN.fit(X, Y * 1e-200), "all of y .* units"),
        (lambda: gibbs.Model(gibbs.Squared), "loss must be"),
        (lambda: gibbs.Model(gibbs.Squared(), "flat"), "not proper"),
        (lambda: gibbs.Model(gibbs.Squared(), priors.Normal([0, 0], 1)).fit(X, Y), "3 parameters"),
        (lambda: gibbs.Model(gibbs.Hinge()).fit(X, Y), "two labels"),
        (lambda: gibbs.Model(gibbs.ZeroOne()).fit(X, Y > 0, rate=1, method="rounds"), "gradient"),
        (lambda: gibbs.Model(gibbs.Loss(np.add, size=1)).fit(Y), "needs a proper prior"),
        (lambda: gibbs.Model(gibbs.LogLoss(mpd.Gamma())).fit(Y), "outside the support"),
        (lambda: fit_own(lambda theta, y: ((theta - y) ** 2).sum(1)), r"shape \(7, n\)"),
        (lambda: fit_own(np.add, lambda theta, y: y), "gradient must return the shape"),
        (lambda: MEDIAN.fit(X, Y).interval(95), "level must lie"),
        (lambda: MEDIAN.fit(X, Y).sample(2**40), "limit"),
    ],
)
def test_bad_models_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def fit_own(value, gradient=None, rate=1, convex=False):
    loss = gibbs.Loss(value, gradient, size=1, convex=convex)
    return gibbs.Model(loss, priors.Normal(0, 3)).fit(Y, rate=rate, rng=0)


@pytest.mark.parametrize("rate", [1, "calibrate"])
@pytest.mark.parametrize("convex", [False, True])
@pytest.mark.parametrize("has_gradient", [False, True])
def test_nan_and_improper_losses_are_refused(has_gradient, convex, rate):
    def gradient(function):
        return (lambda theta, y: len(y) * function(theta)) if has_gradient else None

    with pytest.raises(ValueError, match="loss is NaN at theta"):
        fit_own(
            lambda theta, y: np.where(theta > 0, np.nan, (theta - y) ** 2),
            gradient(lambda theta: 2 * theta),
            rate,
            convex,
        )
    with pytest.raises(mpd.EstimateError, match="not proper"), np.errstate(all="ignore"):
        fit_own(lambda theta, y: y - theta**4, gradient(lambda theta: -4 * theta**3), rate, convex)


def test_a_loss_of_ones_own_takes_labels_and_skips_missing_rows():
    def value(theta, y, kinds):
        return (theta - np.where(kinds == "up", y, -y)) ** 2

    model, kinds = gibbs.Model(gibbs.Loss(value, size=1), priors.Normal(0, 3)), ["up", "down"] * 30
    post = model.fit([*Y, None], pl.Series([*kinds, "up"]), rate=0.01)
    assert (post.n, post.n_missing) == (60, 1)
    np.testing.assert_allclose(post.mean, model.fit(Y, np.array(kinds), rate=0.01).mean)


def test_an_iteration_does_not_read_the_callers_array_later():
    model = gibbs.Model(gibbs.Loss(lambda theta, y: (theta - y) ** 2, size=1), priors.Normal(0, 3))
    y = Y.copy()
    steps = model.iterate(y, rate=0.01)
    y += 5
    np.testing.assert_array_equal(next(steps).mean, model.fit(Y, rate=0.01).mean)


def test_an_infinite_loss_is_a_constraint():
    post = fit_own(lambda theta, y: np.where(theta < 2, np.inf, 0 * y))
    assert post.sample(4000, 0).min() >= 2
    assert post.mean[0] == pytest.approx(3.795, abs=0.1)


@pytest.mark.parametrize("calls", [0, 3, 200])
def test_the_users_exception_arrives_unchanged(calls):
    raised, left = ZeroDivisionError("mine"), iter(range(calls))

    def gradient(theta, y):
        if next(left, None) is None:
            raise raised
        return 2 * (theta - y)[..., None]

    loss = gibbs.Loss(lambda theta, y: (theta - y) ** 2, gradient, size=1, convex=True)
    with pytest.raises(ZeroDivisionError) as caught:
        gibbs.Model(loss, priors.Normal(0, 3)).fit(Y, rate=1, method="sample")
    assert caught.value is raised


def test_the_plot_shows_names_as_text(monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    steps = list(MEDIAN.iterate(pd.DataFrame(COLUMNS), Y, rate=0.1, steps=5, rng=0))
    figure = gibbs.plot_iteration(steps)
    figure.canvas.draw()
    assert [panel.get_title() for panel in figure.axes[:3]] == steps[0].names
    np.testing.assert_array_equal(
        figure.axes[-1].lines[0].get_ydata(), [step.risk for step in steps]
    )
    pyplot.close(figure)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"mpdfit\[plot\]"):
        gibbs.plot_iteration(steps)
