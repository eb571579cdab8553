"""Frames with text and categorical columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import mpdfit as mpd
from mpdfit.regression import (
    GammaRegression,
    LinearRegression,
    LogisticRegression,
    NegativeBinomialRegression,
    PoissonRegression,
    fit_groups,
)

RNG = np.random.default_rng(0)
TOWN, CODE = RNG.integers(30, size=300), RNG.integers(60, size=300)
X = pd.DataFrame(
    {"town": [f"t{k:02}" for k in TOWN], "size": RNG.normal(size=300), "code": CODE.astype(str)}
)
F = X["size"].to_numpy() + RNG.normal(size=30)[TOWN]
Y = F + RNG.normal(size=300)
NEW = pd.DataFrame({"town": ["elsewhere"], "size": [0.5], "code": ["7"]})


def test_the_levels_are_shrunk_as_a_mixed_models_random_intercepts():
    model = LinearRegression().fit(X[["town", "size"]], Y)
    peer = smf.mixedlm("y ~ size", X.assign(y=Y), groups="town").fit()
    effects = [own.item() for own in peer.random_effects.values()]
    assert model.coef_names_[29:] == ["town=t29", "town=<new>", "size"]
    assert_allclose(model.coef_, [*effects, 0, peer.params["size"]], atol=0.02)
    # A new town adds the towns' variance to the noise.
    width = np.diff(model.predictive(NEW[["town", "size"]]).interval(0.6827)).item() / 2
    assert width == pytest.approx(np.sqrt(peer.scale + peer.cov_re.iloc[0, 0]), rel=0.07)


def test_the_sd_allows_for_rows_of_new_levels():
    rng = np.random.default_rng(1)
    # A fifth of the rows have a level of their own, as a fifth of new rows will.
    levels = np.r_[np.arange(240) % 6, np.arange(6, 66)]
    y = rng.normal(0, 3, 66)[levels] + rng.normal(size=300)
    model = LinearRegression().fit(pd.DataFrame({"level": levels.astype(str)}), y)
    # The sd of 66 levels is known to 9%.
    assert model.sd_ == pytest.approx(np.sqrt(1 + 9 / 5), rel=0.12)


def test_a_flat_prior_gives_least_squares_with_a_reference_level():
    model = LinearRegression("flat").fit(X[["town", "size"]], Y)
    peer = smf.ols("y ~ town + size", X.assign(y=Y)).fit()
    assert_allclose(np.r_[model.intercept_, model.coef_], peer.params, atol=1e-9)


@pytest.mark.parametrize("prior", [None, "flat", mpd.priors.Normal(0, 2)], ids=repr)
def test_a_new_level_gets_the_average(prior):
    model = LinearRegression(prior).fit(X, Y)
    towns = pd.DataFrame({"town": X.town.unique(), "size": 0.5, "code": "7"})
    for new in (NEW, NEW.assign(town=None)):
        assert model.predict(new)[0] == pytest.approx(model.predict(towns).mean())


@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (LinearRegression, Y),
        (LogisticRegression, Y > 0),
        (LogisticRegression, np.digitize(Y, [-1, 1])),
        (PoissonRegression, RNG.poisson(np.exp(F))),
        (NegativeBinomialRegression, RNG.poisson(np.exp(F) * RNG.gamma(2, size=300))),
        (GammaRegression, np.exp(F) * RNG.gamma(2, size=300)),
    ],
)
def test_a_useless_column_of_many_levels_leaves_the_real_slope(kind, y):
    def slopes(x):
        model = kind(tol=0.1).fit(x, y)
        return model.coef_[..., model.coef_names_.index("size")]

    assert_allclose(slopes(X), slopes(X.drop(columns="code")), rtol=0.05, atol=0.02)


def test_every_kind_of_frame_gives_the_same_fit_and_a_null_is_a_level():
    columns = {"town": [None if k < 3 else f"t{k}" for k in TOWN], "size": X["size"].tolist()}
    table = pa.table(columns)
    frames = [
        pd.DataFrame(columns),
        pd.DataFrame(columns).astype({"town": "category"}),
        pd.DataFrame(columns).astype({"town": object}),
        pl.DataFrame(columns),
        pl.DataFrame(columns).cast({"town": pl.Categorical}),
        table,
        table.set_column(0, "town", table["town"].dictionary_encode()),
    ]
    first = LinearRegression().fit(frames[0], Y)
    assert first.coef_names_[-3:] == ["town=<missing>", "town=<new>", "size"]
    assert (first.n_features_in_, first.feature_names_in_.tolist()) == (2, ["town", "size"])
    for frame in frames:
        model = pickle.loads(pickle.dumps(LinearRegression().fit(frame, Y)))
        assert_array_equal(model.coef_, first.coef_)
        assert_array_equal(first.predict(frame), first.predict(frames[0]))
        assert type(first.encode(frame)) is type(frame)


def test_a_column_is_selected_with_all_its_levels_and_students_take_the_frame():
    model = LinearRegression().fit(X, Y)
    path = mpd.select(model)
    assert (sorted(path.names[:2]), path.names[2:], path.suggested) == (
        ["size", "town"],
        ["code"],
        2,
    )
    used = path.student().coef_ != 0
    assert used[:30].all()
    assert not used[32:].any()
    assert_allclose(path.student(3).predict(X), model.predict(X), atol=1e-6)
    student = mpd.distill(model, LinearRegression(), max_rows=8000).student
    assert_allclose(
        student.predict(pd.concat([X, NEW])), model.predict(pd.concat([X, NEW])), atol=1e-3
    )
    tree = mpd.distill(model, DecisionTreeRegressor(), max_rows=2000).student
    assert np.corrcoef(tree.predict(model.encode(X)), model.predict(X))[0, 1] > 0.95


@pytest.mark.parametrize("noise", [1e-2, 1e-1])
def test_selection_copes_with_levels_that_explain_nearly_everything(noise):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        y = rng.normal(0, 2, 30)[TOWN] + rng.normal(0, noise, 300)
        path = mpd.select(LinearRegression().fit(X[["size", "town"]], y), folds=3)
        assert path.names[0] == "town"
        assert path.student(1).sd_ == pytest.approx(noise, rel=0.2)


@pytest.mark.parametrize("prior", [None, "learn"])
def test_groups_take_levels_and_keep_them_in_a_file(prior, tmp_path):
    x, keys = X[["size"]].assign(side=np.where(TOWN < 15, "east", "west")), np.arange(300) % 5
    fit = fit_groups(LinearRegression(prior), x, Y, by=keys)
    fit.save(tmp_path / "fit")
    expected = fit.predict(x, by=keys)
    assert_array_equal(mpd.load(tmp_path / "fit").predict(x[["side", "size"]], by=keys), expected)
    assert "coef[side=west]" in fit.to_frame()
    if prior is None:
        own = LinearRegression().fit(x[::5], Y[::5])
        assert_allclose(expected[::5], own.predict(x[::5]))


def test_bad_frames_are_named():
    model = LinearRegression().fit(X, Y)
    names = pd.DataFrame({"name": np.arange(2500).astype(str)})
    for call, message in [
        (lambda: LinearRegression().fit(X[:0], Y[:0]), "0 sample"),
        (lambda: model.predict(np.zeros((2, 3))), "must be a frame"),
        (lambda: model.predict(X.drop(columns="code")), "lacks the fitted columns"),
        (lambda: model.predict(X[["size", "town", "code"]]), "same order"),
        (lambda: model.predict(X.assign(code=CODE)), "'code' had levels such as '0'"),
        (lambda: model.predict(X.assign(size="big")), "'size' must hold numbers"),
        (lambda: model.predict(X.assign(size=np.nan)), "no missing value"),
        (lambda: LinearRegression().fit(names, np.arange(2500)), "'name' has 2,500 levels"),
        (lambda: LinearRegression("flat").fit(X.assign(code="a"), Y), "'code' has one level"),
        (lambda: LinearRegression("flat").fit(X.assign(code=X.town), Y), "'code=t01' is redundant"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
