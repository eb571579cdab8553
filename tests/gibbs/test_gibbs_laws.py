"""Laws that every Gibbs posterior obeys."""

import copy
import gc
import pickle
import time
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mpdfit as mpd
from mpdfit import gibbs, priors

RNG = np.random.default_rng(0)
X = RNG.normal(size=(50, 1))
Y = 1 + X[:, 0] + RNG.standard_t(4, 50)
REGRESSIONS = [gibbs.Squared(), gibbs.Pinball(0.7), gibbs.Huber(1.0)]
CLASSIFIERS = [gibbs.Hinge(), gibbs.Logistic(), gibbs.ZeroOne()]
OWN = gibbs.Loss(lambda theta, y: np.minimum((theta - y) ** 2, 9), size=1)
MODELS = [
    *((gibbs.Model(loss), (X, Y)) for loss in REGRESSIONS),
    *((gibbs.Model(loss), (X, Y > 1)) for loss in CLASSIFIERS),
    (gibbs.Model(gibbs.LogLoss(mpd.Normal())), (Y,)),
    (gibbs.Model(gibbs.LogLoss(mpd.StudentT(df=4))), (Y,)),
    (gibbs.Model(gibbs.LogLoss(mpd.Gamma())), (np.exp(Y / 3),)),
    (gibbs.Model(OWN, priors.Normal(0, 5)), (Y,)),
]
each_model = pytest.mark.parametrize(
    ("model", "data"), MODELS, ids=[repr(model.loss) for model, _ in MODELS]
)
each_rate = pytest.mark.parametrize("rate", [1, "information", "calibrate"])


def assert_moments(post, mean, sd, error):
    np.testing.assert_allclose((post.mean - mean) / sd, 0, atol=error)
    np.testing.assert_allclose(post.sd, sd, rtol=error)


def chance(post):
    """Mirrored rows meet other resamples, and 200 of them fix an sd to about 7%."""
    drawn = post.diagnostics.rule == "calibrate" or post.diagnostics.method != "rounds"
    return 0.25 if drawn else 0.01


@each_rate
@pytest.mark.parametrize("loss", REGRESSIONS + CLASSIFIERS, ids=repr)
def test_mirroring(loss, rate):
    y, mirrored = (Y > 1, Y <= 1) if loss in CLASSIFIERS else (Y, -Y)
    image = gibbs.Pinball(1 - loss.tau) if isinstance(loss, gibbs.Pinball) else loss
    post = gibbs.Model(loss).fit(X, y, rate=rate)
    other = gibbs.Model(image).fit(X, mirrored, rate=rate)
    assert_moments(other, -post.mean, post.sd, chance(post))
    other = gibbs.Model(loss).fit(-X, y, rate=rate)
    assert_moments(other, post.mean * [1, -1], post.sd, chance(post))


@pytest.mark.parametrize("rule", ["information", "calibrate"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-30, 0), (1e30, 0), (1e-3, 1e5)])
@pytest.mark.parametrize("loss", REGRESSIONS + CLASSIFIERS, ids=repr)
def test_unit_and_origin(loss, unit, origin, rule):
    # Calibration serves the worst coordinate, and another origin of X makes another intercept.
    x = unit * X + (origin if rule == "information" else 0)
    if loss in CLASSIFIERS:
        post = gibbs.Model(loss).fit(X, Y > 1, rate=rule)
        other = gibbs.Model(loss).fit(x, Y > 1, rate=rule)
        f = other.decision_function(x)
    else:
        post = gibbs.Model(loss).fit(X, Y, rate=rule)
        image = gibbs.Huber(unit) if isinstance(loss, gibbs.Huber) else loss
        other = gibbs.Model(image).fit(x, unit * Y + origin, rate=rule)
        f = (other.predict(x) - origin) / unit
    error = 0.01 if post.diagnostics.method == "rounds" else 0.25
    np.testing.assert_allclose(f, post.decision_function(X), atol=error * post.sd.sum())
    slope_unit = unit if loss in CLASSIFIERS else 1
    assert other.sd[1] * slope_unit == pytest.approx(post.sd[1], rel=error)


@pytest.mark.parametrize("rate", [1, "calibrate"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-30, 0), (-1e30, 0), (1e-3, 1e5)])
@pytest.mark.parametrize("family", [mpd.Normal(), mpd.StudentT(df=4)], ids=repr)
def test_unit_and_origin_of_a_log_loss(family, unit, origin, rate):
    post, other = (
        gibbs.Model(gibbs.LogLoss(family)).fit(y, rate=rate) for y in (Y, unit * Y + origin)
    )
    assert_moments(other, post.mean * [unit, abs(unit)] + [origin, 0], post.sd * abs(unit), 0.15)


@each_rate
@each_model
def test_whole_weights_are_copies(model, data, rate):
    weights = np.arange(50) % 3
    post = model.fit(*(part.repeat(weights, 0) for part in data), rate=rate)
    assert_moments(model.fit(*data, weights=weights, rate=rate), post.mean, post.sd, 1e-6)


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
@pytest.mark.parametrize("rate", [1, "calibrate"])
@pytest.mark.parametrize(("extreme", "mild"), [(1e300, 1e6), (1e-300, 1e-12)])
@each_model
def test_one_extreme_value_is_fitted_or_refused(model, data, extreme, mild, rate):
    def fit(place, value):
        moved = [part.copy() for part in data]
        moved[place][0] = value
        return model.fit(*moved, rate=rate)

    for place in (place for place, part in enumerate(data) if part.dtype == float):
        start = time.process_time()
        try:
            post = fit(place, extreme)
        except ValueError:
            assert extreme > 1
            continue
        finally:
            assert time.process_time() - start < 5
        assert np.isfinite(post.interval()).all()
        # A family's own fit may follow the value. Nothing else may feel how far it goes.
        family = getattr(model.loss, "family", None)
        if not isinstance(family, mpd.Gamma):
            near = fit(place, mild)
            scale = max(extreme / mild, 1) if isinstance(family, mpd.Normal) else 1
            assert_moments(post, scale * near.mean, scale * near.sd, 0.15)


@each_model
def test_a_posterior_never_changes_and_survives_pickling(model, data):
    post, other = model.iterate(*data, rate=1, steps=2)
    before = repr(post), repr(other), post.cov.tolist()
    for values in (post.mean, post.sd, post.cov, post.interval()):
        values[...] = 0
    post.names.reverse()
    for name in ("mean", "rate", "names"):
        with pytest.raises(AttributeError, match="never changes"):
            setattr(post, name, 0)
    for same in (post, pickle.loads(pickle.dumps(post)), copy.deepcopy(post)):
        assert (repr(same), repr(other), same.cov.tolist()) == before
        np.testing.assert_array_equal(same.sample(3, 0), post.sample(3, 0))
    if model.loss is not OWN:
        assert repr(pickle.loads(pickle.dumps(model)).fit(*data, rate=1)) == before[0]


def test_a_model_and_an_iteration_keep_their_own_inputs():
    prior, columns = [priors.Normal(0, 5)], {"y": Y.copy()}
    model = gibbs.Model(gibbs.Loss(lambda theta, data: (theta - data["y"]) ** 2, size=1), prior)
    expected = model.fit(columns, rate=1).mean
    prior[0] = priors.Normal(9, 0.1)
    steps = model.iterate(columns, rate=1)
    columns["y"] += 5
    np.testing.assert_array_equal(next(steps).mean, expected)


def test_an_iteration_that_its_loss_refers_to_is_collected():
    class Owner:
        def value(self, theta):
            return theta**2

    owner = Owner()
    owner.steps = gibbs.Model(gibbs.Loss(owner.value, size=1), priors.Normal(0, 1)).iterate(rate=1)
    owner = weakref.ref(owner)
    gc.collect()
    assert owner() is None


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_columns_match_by_name(frame):
    a, b = X[:, 0], X[:, 0] ** 2
    post = gibbs.Model(gibbs.Pinball()).fit(frame({"a": a, "b": b}), Y, rate=1)
    np.testing.assert_array_equal(post.predict(frame({"b": b, "a": a})), post.predict(np.c_[a, b]))
    for other in ({"c": b, "a": a}, {"a": a}):
        with pytest.raises(ValueError, match=r"lacks the fitted columns \['b'\]"):
            post.predict(frame(other))


def test_exported_draws_keep_their_labels():
    post = gibbs.Model(gibbs.LogLoss(mpd.Categorical())).fit(list("a" * 40 + "b" * 10), rate=1)
    chances = mpd.Categorical(["b", "a"]).project(post.to_datatree()).params["p"]
    np.testing.assert_allclose(chances, [0.2, 0.8], atol=0.02)
