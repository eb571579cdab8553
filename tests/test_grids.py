"""Fits of xarray's arrays, against the fits of their cells and SciPy."""

import pickle

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import mpdfit as mpd

either = pytest.mark.parametrize(
    "hold", [lambda x: x, lambda x: x.chunk(lat=2, lon=2, time=5)], ids=["eager", "lazy"]
)


@pytest.fixture
def rain():
    coords = {
        "time": pd.date_range("2000", periods=12, freq="YS"),
        "lat": ("lat", np.float32([10.1, 20.2, 30.3]), {"units": "degrees_north"}),
        "lon": list("dcba"),
        "height": (("lat", "lon"), np.arange(12.0).reshape(3, 4)),
        "run": 7,
    }
    values = np.random.default_rng(0).gamma(3, size=(12, 3, 4)) * np.arange(1, 5)
    # One whole block is sea, and one more cell.
    values[:, :2, :2] = values[:, 2, 3] = values[0, 0, 2] = np.nan
    return xr.DataArray(values, coords, ["time", "lat", "lon"], attrs={"units": "mm"})


def twin(table):
    shape, rate = (table[name].transpose("lat", "lon").values for name in ("shape", "rate"))
    return stats.gamma(shape, scale=1 / rate)


@either
def test_each_cell_has_its_own_fit_and_the_sea_has_none(rain, hold):
    table = mpd.Gamma().fit(hold(rain), dim="time").to_xarray().compute()
    xr.testing.assert_identical(
        table.coords.to_dataset(), rain.coords.to_dataset().drop_dims("time")
    )
    one = mpd.Gamma().fit(rain.values[:, 0, 2])
    assert table["shape"].values[0, 2] == pytest.approx(one.params["shape"])
    assert np.array_equal(table["n"], rain.count("time"))
    assert np.array_equal(table["n_missing"], rain.isnull().sum("time"))
    assert np.array_equal(table["status"] == "ok", table["rate"].notnull())
    assert table["rate"].count() == 7


@either
@pytest.mark.parametrize("is_lazy", [False, True])
def test_scoring_aligns_by_name_and_label(rain, hold, is_lazy):
    fit = mpd.Gamma().fit(hold(rain), dim="time")
    exact = rain.copy(data=twin(fit.to_xarray()).cdf(rain))
    rain = rain.chunk(time=7, lon=3) if is_lazy else rain
    points = {name: xr.DataArray([2, 0], dims="station") for name in ("lat", "lon")}
    for view in [
        lambda x: x,
        lambda x: x.transpose("lon", "time", "lat").isel(lon=[3, 0, 2], lat=slice(None, None, -1)),
        lambda x: x.isel(lat=2),
        lambda x: x.isel(points),
    ]:
        xr.testing.assert_allclose(fit.cdf(view(rain)), view(exact))
    assert fit.cdf(rain).attrs == {}
    with pytest.raises(KeyError, match=r"label z of 'lon' was not in the fit"):
        fit.cdf(rain.assign_coords(lon=list("dcbz")))


@either
def test_numbers_and_lists_are_scored_on_the_whole_grid(rain, hold):
    fit = mpd.Gamma().fit(hold(rain), dim="time")
    exact, limits = twin(fit.to_xarray()), fit.ppf([0.1, 0.9])
    assert limits.dims == ("quantile", "lat", "lon")
    assert "height" in limits.coords
    np.testing.assert_allclose(limits.sel(quantile=0.9), exact.ppf(0.9))
    np.testing.assert_allclose(fit.sf(3), exact.sf(3))
    np.testing.assert_allclose(fit.sd, exact.std())
    k = xr.DataArray([1, 2, 3, 4], {"lon": list("abcd")})
    alone = mpd.Gamma().fit(rain.values[:, 2, 0]).predictive.sum(4)
    assert fit.predictive.sum(k).ppf(0.9).values[2, 0] == pytest.approx(alone.ppf(0.9))


@either
def test_what_comes_with_each_row_broadcasts_by_name(rain, hold):
    counts, weights = rain.round(), np.arange(1, 13)
    area = xr.DataArray([1.0, 2, 3, 4, 5], {"lon": list("abcde")})
    data = xr.Dataset({"count": hold(counts)})
    fit = mpd.Poisson().fit("count", data=data, dim="time", weights=weights, exposure=area)
    weighted = counts.notnull() * weights[:, None, None]
    exact = ((counts * weighted).sum("time") + 0.5) / (weighted.sum("time") * area)
    rate = fit.to_xarray()["rate"]
    xr.testing.assert_allclose(rate, exact.where(counts.count("time")).sel(lon=rate["lon"]))
    expected = stats.poisson.logpmf(counts, rate.values * [4, 3, 2, 1])
    np.testing.assert_allclose(fit.logpdf(counts, exposure=area), expected)
    with pytest.raises(ValueError, match="exposure lacks labels of x along 'lon'"):
        mpd.Poisson().fit(hold(counts), dim="time", exposure=area[1:])


@either
def test_a_sample_may_lie_along_several_dimensions_or_all(rain, hold):
    limited, family = hold(rain).clip(max=12), mpd.Weibull()
    fit = family.fit(limited, dim=["time", "lat"], censored=limited == 12)
    x = limited.values[:, :, 2].ravel()
    expected = family.fit(x, censored=x == 12).params["scale"]
    assert fit.to_xarray()["scale"].values[2] == pytest.approx(expected)
    whole = mpd.Exponential().fit(hold(rain), dim=rain.dims)
    rate = float(whole.to_xarray()["rate"])
    assert rate == pytest.approx(float((rain.count() - 1) / rain.sum()))
    xr.testing.assert_allclose(whole.sf(rain), np.exp(-rate * rain))


def test_a_dask_array_stays_lazy(rain):
    def refuse(*_, **__):
        raise AssertionError("something was computed")

    lazy, eager = rain.chunk(lon=2), mpd.Gamma().fit(rain, dim="time")
    with dask.config.set(scheduler=refuse):
        fit = mpd.Gamma().fit(lazy, dim="time")
        learned = mpd.Gamma("learn").fit(lazy, dim="time")
        results = [fit.to_xarray(), fit.cdf(rain), eager.cdf(lazy), fit.predictive.sum(2).mean]
        results.append(learned.to_xarray())
    assert all(map(dask.is_dask_collection, results))
    xr.testing.assert_identical(results[0].compute(), eager.to_xarray())
    xr.testing.assert_allclose(results[4], mpd.Gamma("learn").fit(rain, dim="time").to_xarray())


@either
@pytest.mark.parametrize("family", [mpd.Gamma(), mpd.Weibull()], ids=repr)
def test_a_saved_fit_keeps_its_grid(rain, hold, family, tmp_path):
    fit = family.fit(hold(rain), dim="time")
    fit.save(tmp_path / "rain.mpd")
    loaded = mpd.load(tmp_path / "rain.mpd")
    for own in loaded, pickle.loads(pickle.dumps(loaded)):
        xr.testing.assert_identical(own.to_xarray(), fit.to_xarray().compute())
        xr.testing.assert_allclose(own.predictive.sf(rain), fit.predictive.sf(rain))
    assert list(loaded.to_frame())[:2] == ["lat", "lon"]
    assert loaded.sample(5, rng=0).sizes == {"lat": 3, "lon": 4, "draw": 5}


def test_levels_and_covariates_are_coordinates():
    rng = np.random.default_rng(0)
    region, height = np.arange(120) % 6, rng.normal(size=120)
    x = rng.normal(size=(120, 4)) + (2 * region + height + rng.normal(size=120) / 3)[:, None]
    coords = {"region": ("site", region), "height": ("site", height)}
    cube = xr.DataArray(x, coords, ["site", "day"])
    fit = mpd.Normal("learn").fit(cube, dim="day", levels=["region"], covariates=[cube["height"]])
    rows = cube.to_dataframe("x").reset_index()
    flat = mpd.Normal("learn").fit(
        "x", by="site", data=rows, levels=["region"], covariates=["height"]
    )
    np.testing.assert_allclose(fit.calibrated.ppf(0.9), flat.calibrated.ppf(0.9))
    again = fit.family.fit(cube.chunk(site=50), dim="day", levels=["region"], covariates=["height"])
    np.testing.assert_allclose(again.compute().predictive.sf(3), flat.predictive.sf(3), atol=1e-6)


@pytest.mark.parametrize("chunks", [None, {"site": 2}])
def test_vectors_and_classes_get_a_dimension_of_components(chunks):
    x = np.random.default_rng(0).normal(size=(9, 3, 2))
    cube = xr.DataArray(x, {"wind": ["u", "v"]}, ["day", "site", "wind"])
    cube = cube.chunk(chunks) if chunks else cube
    fit, one = mpd.MultivariateNormal().fit(cube, dim="day"), mpd.MultivariateNormal().fit(x[:, 1])
    cov = fit.to_xarray()["cov"].sel(site=1, wind="u", wind_2="v")
    assert float(cov) == pytest.approx(one.params["cov"][0, 1])
    np.testing.assert_allclose(fit.logpdf(cube[..., ::-1])[:, 1], one.dist.logpdf(x[:, 1]))
    signs = xr.where(cube[..., 0] > 0, "up", "down")
    fit = mpd.Categorical(["up", "down"]).fit(signs, dim="day")
    share = fit.to_xarray()["p"].sel(component="up")
    np.testing.assert_allclose(share, ((x[..., 0] > 0).sum(axis=0) + 0.5) / 10)
    np.testing.assert_allclose(fit.logpdf("up"), np.log(share))
    assert fit.ppf(0.01).values.tolist() == ["up"] * 3


def test_columns_of_keys_become_dimensions():
    days = pd.to_datetime(["2020-01-02", "2020-01-01", "2020-01-01"])
    data = pd.DataFrame({"shop": ["b", "b", "a"], "day": days, "sold": [1, 2, 3]})
    table = mpd.Poisson().fit("sold", by=["shop", "day"], data=data).to_xarray()
    assert table["shop"].values.tolist() == ["a", "b"]
    np.testing.assert_array_equal(table["rate"], [[3.5, np.nan], [2.5, 1.5]])
    assert mpd.Poisson().fit([[1], [2]], axis=1).to_xarray()["rate"].sel(key=1) == 2.5
    assert mpd.Poisson().fit([1]).to_xarray()["rate"] == 1.5


def test_wrong_arguments_are_named(rain):
    fit = mpd.Gamma().fit
    for call, cause in [
        (lambda: fit(rain, dim="year"), "dim must be one or more of"),
        (lambda: fit(rain.values, dim="time"), "needs an xarray DataArray"),
        (lambda: fit(rain, dim="time", axis=0), "dim or axis"),
        (lambda: fit(rain, dim="time", weights=rain.values), "weights must be a DataArray"),
        (lambda: fit(rain, dim="time", weights=xr.DataArray([1], dims="z")), "has the dimensions"),
        (lambda: fit(rain.assign_coords(lon=list("aabc")), dim="time"), "'lon' repeat"),
        (lambda: fit(rain, dim="time").cdf(rain.values), "x must be a DataArray"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
