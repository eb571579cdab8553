"""Columns, keys and draws are matched by their names, or refused."""

import arviz as az
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score

import mpdfit as mpd
from mpdfit.regression import LinearRegression, PoissonRegression, fit_groups

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 60))
Y, KEYS = 3 * A - B + RNG.normal(size=60), np.arange(60) % 2
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]
NAMED = [
    *((frame, "a", "b", "c") for frame in FRAMES),
    (pd.DataFrame, 2024, 2025, 2026),
    (pd.DataFrame, 2024, "b", "c"),
]


@pytest.mark.parametrize(("frame", "a", "b", "c"), NAMED)
def test_an_estimator_and_its_students_refuse_other_columns(frame, a, b, c):
    x, plain = frame({a: A, b: B}), LinearRegression().fit(np.c_[A, B], Y)
    model = LinearRegression().fit(x, Y)
    assert_array_equal(model.predict(x), plain.predict(np.c_[A, B]))
    path, distilled = mpd.select(model), mpd.distill(model, LinearRegression(), max_rows=100)
    assert path.names == [str(a), str(b)]
    for call in (
        model.predict,
        model.predictive,
        path.student().predict,
        distilled.student.predict,
    ):
        with pytest.raises(ValueError, match=f"column 0 of X is {b!r}, but was {a!r}"):
            call(frame({b: B, a: A}))
        with pytest.raises(ValueError, match=rf"lacks the fitted columns \[{b!r}\]"):
            call(frame({c: B, a: A}))


@pytest.mark.parametrize(("frame", "a", "b", "c"), NAMED)
def test_groups_and_future_rows_match_columns_by_name(frame, a, b, c):
    x, swapped, renamed = frame({a: A, b: B}), frame({b: B, a: A}), frame({c: B, a: A})
    fit = fit_groups(LinearRegression(), x, Y, by=KEYS)
    assert_array_equal(fit.predict(swapped, by=KEYS), fit.predict(np.c_[A, B], by=KEYS))
    sds = [LinearRegression(predictors=rows).fit(x, Y).sd_ for rows in (swapped, x)]
    assert sds[0] == sds[1]
    with pytest.raises(ValueError, match="lacks the fitted columns"):
        fit.predict(renamed, by=KEYS)
    with pytest.raises(ValueError, match="lacks the fitted columns"):
        LinearRegression(predictors=renamed).fit(x, Y)


def test_numbered_columns_keep_their_order_and_repeated_names_are_refused():
    x = pd.DataFrame(np.c_[A, B])
    with pytest.raises(ValueError, match="column 0 of X is 1, but was 0"):
        LinearRegression().fit(x, Y).predict(x[[1, 0]])
    with pytest.raises(ValueError, match="repeat a name"):
        LinearRegression().fit(x.set_axis(["a", "a"], axis=1), Y)


def test_a_grouped_fit_matches_key_columns_by_name_and_type():
    x, keys = np.c_[A, B], pd.DataFrame({"shop": KEYS, "week": np.arange(60) // 30})
    fit = fit_groups(LinearRegression(), x, Y, by=keys)
    assert_array_equal(fit.predict(x, by=keys[["week", "shop"]]), fit.predict(x, by=keys))
    with pytest.raises((TypeError, ValueError), match="shop"):
        fit.predict(x, by=keys.astype(str))


def test_counts_are_not_scored_without_their_exposure():
    x, days = np.c_[A, B], np.arange(1.0, 61)
    counts = np.random.default_rng(0).poisson(days)
    model = PoissonRegression(tol=0.01).fit(x, counts, exposure=days)
    for fitted in model, mpd.select(model, folds=2).student():
        with pytest.raises(TypeError, match="the fit had exposure"):
            fitted.score(x, counts)
    assert model.score(x, counts, exposure=days) == r2_score(counts, model.predict(x) * days)
    assert model.fit(x, counts).score(x, counts) == r2_score(counts, model.predict(x))


def test_a_teachers_function_may_return_its_columns_in_any_order():
    def predictors(count, rng):
        rows = pa.record_batch({"a": rng.normal(size=count), "b": rng.normal(0, 10, count)})
        return rows.select(rng.permutation(2).tolist())

    teacher = mpd.Teacher({"_": [0]}, lambda draws, w, rng: w[:, w.std(0).argmax()], predictors)
    result = mpd.distill(teacher, Ridge(), max_rows=500)
    slopes = dict(zip(result.student.feature_names_in_, result.student.coef_, strict=True))
    assert result.discrepancy < 1e-3
    assert_allclose([slopes["a"], slopes["b"]], [0, 1], atol=1e-3)


# Each draw's number shows in all of its values.
NUMBERS = np.arange(12.0).reshape(3, 4)
TREE = az.from_dict(
    {"posterior": {"level": NUMBERS, "slope": NUMBERS[..., None] + [100, 200]}},
    dims={"slope": ["column"]},
    coords={"column": ["a", "b"]},
)
POSTERIOR = TREE.posterior.to_dataset()
FORMS = {
    "tree": TREE,
    "node": TREE.posterior,
    "data set": POSTERIOR,
    "transposed": POSTERIOR.transpose("column", "draw", "chain"),
    "extracted": az.extract(TREE),
    "one chain": POSTERIOR.isel(chain=1),
    "arrays in different orders": {
        "level": POSTERIOR.level.isel(chain=[2, 0, 1]),
        "slope": POSTERIOR.slope.transpose("column", "draw", "chain"),
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_draws_are_found_by_their_dimensions(form):
    draws = mpd.Teacher(FORMS[form], print, pd.DataFrame({"a": A, "b": B})).draws
    assert_array_equal(np.sort(draws["level"]), NUMBERS[1] if "one" in form else NUMBERS.ravel())
    assert_array_equal(draws["slope"], draws["level"][:, None] + [100, 200])


def test_one_extracted_variable_is_enough():
    draws = mpd.Teacher(az.extract(TREE, var_names="slope"), print).draws
    assert_array_equal(draws["slope"], NUMBERS.reshape(12, 1) + np.array([100, 200]))


def test_labelled_draws_are_aligned_with_each_other():
    arrays = {"first": POSTERIOR.slope, "second": POSTERIOR.slope.sel(column=["b", "a"])}
    assert_array_equal(*mpd.Teacher(arrays, print).draws.values())


@pytest.mark.parametrize("columns", [["b", "a"], ["c", "a"], ["b", "c", "a"]], ids="".join)
def test_coefficients_in_another_order_than_the_predictors_are_refused(columns):
    rows = pd.DataFrame(np.ones((100, len(columns))), columns=columns)
    for draws in (TREE, {"slope": pd.DataFrame({"a": A, "b": B})}):
        with pytest.raises(ValueError, match=r"'slope' are labelled \['a', 'b'\]"):
            mpd.Teacher(draws, print, rows)
    with pytest.raises(ValueError, match="'slope' are labelled"):
        mpd.decide(mpd.Teacher(TREE, print, lambda *_: rows), print, print, 0, draws=100)


def test_a_variable_without_draws_is_refused():
    constant = POSTERIOR.assign(fixed=xr.DataArray(np.ones(12), dims="row"))
    with pytest.raises(ValueError, match="different dimensions"):
        mpd.Teacher(constant, print)


@pytest.mark.parametrize("column", [pa.array, pl.Series, pd.Series])
def test_a_column_of_vectors_is_a_matrix(column):
    x = np.c_[A, B]
    vectors, plain = column(x.tolist()), LinearRegression().fit(x, Y)
    assert_array_equal(LinearRegression().fit(vectors, Y).predict(vectors), plain.predict(x))
    with pytest.raises(TypeError, match="column 'v' of X holds vectors"):
        LinearRegression().fit(pa.table({"v": x.tolist(), "a": A}), Y)
