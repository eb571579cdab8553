"""Whatever has groups has the same members, and never changes."""

import datetime as dt
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mpdfit as mpd
from mpdfit.regression import LinearRegression, LogisticRegression, PoissonRegression, fit_groups

RNG = np.random.default_rng(0)
SIZE = RNG.normal(size=60)
SOLD = RNG.poisson(np.exp(1 + SIZE / 2)).astype(float)
# The second group has a missing row, and the third one that is no count.
SOLD[25], SOLD[45] = np.nan, -1
DATA = pl.DataFrame({"shop": np.repeat(["z", "a", "m"], 20), "size": SIZE, "sold": SOLD})
X, SHOP = DATA.select("size"), DATA["shop"]
MAKERS = {
    "fit": lambda: mpd.Poisson().fit("sold", by="shop", data=DATA),
    "summary": lambda: mpd.Poisson().summarize("sold", by="shop", data=DATA),
    "sum": lambda: sum(
        mpd.Poisson().summarize("sold", by="shop", data=part) for part in (DATA[:30], DATA[30:])
    ),
    "regressions": lambda: fit_groups(PoissonRegression(), X, SOLD, by=SHOP),
}
ESTIMATES = {"fit": ["rate"], "regressions": ["intercept", "coef[size]"]}


@pytest.fixture(params=MAKERS)
def name(request):
    return request.param


@pytest.fixture(params=["itself", "loaded", "pickled"])
def result(request, name, tmp_path):
    with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
        made = MAKERS[name]()
    if request.param == "loaded":
        made.save(tmp_path / "result.mpd")
        return mpd.load(tmp_path / "result.mpd")
    assert not made.ok.all()  # What is cached must stay read-only in a pickle.
    return made if request.param == "itself" else pickle.loads(pickle.dumps(made))


def test_the_members_are_alike(result, name):
    assert (len(result), list(result.keys)) == (3, ["z", "a", "m"])
    assert list(result.ok) == [True, True, False]
    assert list(result.status) == ["ok", "ok", "outside_support"]
    assert (list(result.n[:2]), list(result.n_missing)) == ([20, 19], [0, 1, 0])
    assert "3 groups" in repr(result)
    assert "<td>outside_support</td>" in result._repr_html_()
    assert isinstance(result.to_frame(), pl.DataFrame)
    for library in "pandas", "polars", "pyarrow":
        frame = pl.DataFrame(result.to_frame(library))
        assert frame.columns == ["shop", *ESTIMATES.get(name, []), "n", "n_missing", "status"]
        for column, member in ("shop", "keys"), ("n", "n"), ("status", "status"):
            assert frame[column].to_list() == list(getattr(result, member))


def test_nothing_can_be_changed(result):
    for member in "keys", "ok", "status", "n", "n_missing":
        with pytest.raises(AttributeError):
            setattr(result, member, 0)
        with pytest.raises(ValueError, match="read-only"):
            getattr(result, member)[0] = 0
        with pytest.raises(AttributeError):
            delattr(result, member)
    frame = result.to_frame("pandas")
    before = frame.copy()
    frame.iloc[0, 1:-1] = 0
    assert result.to_frame("pandas").equals(before)


def test_a_fits_predictive_and_posterior_cannot_be_changed():
    fit = mpd.Poisson().fit([1, 2])
    for view in fit.predictive, fit.posterior:
        with pytest.raises(AttributeError, match="never changes"):
            view.sample = None


def test_one_samples_summary_has_single_values():
    summary = mpd.Gamma().summarize([1, -2, 3])
    assert (summary.keys, summary.ok, summary.status) == (None, False, "outside_support")
    assert summary.to_frame()["status"].tolist() == ["outside_support"]


def test_a_frame_holds_each_groups_least_squares():
    x, by = pd.DataFrame({"n": SIZE, 7: SIZE**2}), pd.Series(SHOP.to_list(), name="sd")
    y = np.nan_to_num(SOLD)
    frame = fit_groups(LinearRegression("flat"), x, y, by=by).to_frame()
    assert list(frame)[:5] == ["sd_", "intercept", "coef[n]", "coef[7]", "sd"]
    for group, rows in enumerate(np.split(np.arange(60), 3)):
        assert_allclose(list(frame.iloc[group, 1:4]), np.polyfit(SIZE[rows], y[rows], 2)[::-1])


def test_a_parameter_named_n_keeps_its_column():
    family = mpd.CustomFamily(
        lambda x, n: -((x - n) ** 2), lambda rng, n: rng.normal(n), {"n": mpd.priors.Normal(0, 9)}
    )
    frame = family.fit([4, 6], method="mle").to_frame()
    assert_allclose(frame[["n_", "n"]], [[5, 2]], rtol=1e-4)


@pytest.mark.parametrize(
    ("model", "labels"),
    [
        (LinearRegression(fit_intercept=False), [0.5, 2]),
        (LogisticRegression(), ["no", "yes"]),
        (LogisticRegression(), [False, True]),
        (LogisticRegression(), [dt.date(2020, 1, 1), dt.date(2021, 1, 1)]),
        (LogisticRegression(), [1, "a"]),
    ],
)
def test_saved_regressions_predict_the_same(model, labels, tmp_path):
    x, by = pd.DataFrame({"a": SIZE, "b": SIZE[::-1]}), [SHOP, np.arange(60) // 30]
    fit = fit_groups(model, x, labels * 30, by=by)
    fit.save(tmp_path / "each.mpd")
    loaded = mpd.load(tmp_path / "each.mpd")
    assert_array_equal(loaded.predict(x[["b", "a"]], by=by), fit.predict(x, by=by))
    assert (repr(loaded), repr(loaded.classes)) == (repr(fit), repr(fit.classes))
    assert loaded.to_frame().equals(fit.to_frame())
