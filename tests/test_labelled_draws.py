"""`project` reads draws by their labels and the names of their dimensions."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import mpdfit as mpd

RNG = np.random.default_rng(0)
SITES = ["a", "b", "c"]
MEAN = RNG.normal([0, 10, 20], 0.1, (2, 100, 3))
SD = RNG.normal([1, 2, 3], 0.05, (2, 100, 3))


def labelled(values, sites=SITES, dimension="site"):
    coordinates = {"chain": [0, 1], "draw": np.arange(100), dimension: sites}
    return xr.DataArray(values, coordinates, list(coordinates))


def frame(values):
    return pd.DataFrame(values.reshape(-1, 3), columns=SITES)


TREE = xr.DataTree.from_dict(
    {"posterior": xr.Dataset({"mean": labelled(MEAN), "sd": labelled(SD)})}
)
FORMS = {
    "tree": TREE,
    "posterior": TREE.posterior,
    "extract": az.extract(TREE),
    "reversed": {"mean": labelled(MEAN), "sd": labelled(SD).sel(site=SITES[::-1])},
    "transposed": {"mean": labelled(MEAN), "sd": labelled(SD).sel(site=["b", "c", "a"]).T},
    "renamed": {"mean": labelled(MEAN), "sd": labelled(SD[..., ::-1], SITES[::-1], "place")},
    "unlabelled": {"mean": xr.DataArray(MEAN, dims=["chain", "draw", "site"]), "sd": labelled(SD)},
    "frames": {"mean": frame(MEAN), "sd": frame(SD)[SITES[::-1]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_groups_are_aligned_by_label(form):
    fit = mpd.Normal().project(FORMS[form], axis=0 if form == "frames" else None)
    assert list(fit.keys) == SITES
    # The normal that matches the moments of a mixture.
    assert_allclose(fit.params["mean"], MEAN.mean((0, 1)))
    assert_allclose(fit.params["sd"] ** 2, MEAN.var((0, 1)) + (SD**2).mean((0, 1)))


def test_draws_are_paired_by_label():
    shape = labelled(RNG.uniform(2, 9, MEAN.shape))
    fit = mpd.Gamma().project({"shape": shape, "rate": shape.isel(draw=RNG.permutation(100))})
    assert_allclose(fit.params["shape"] / fit.params["rate"], 1)


@pytest.mark.parametrize(
    ("mean", "sd", "message"),
    [
        (labelled(MEAN), labelled(SD, ["a", "b", "z"]), "groups of 'sd' are labelled"),
        (labelled(MEAN, [1, 2, 3]), labelled(SD, [0, 1, 2]), "groups of 'sd' are labelled"),
        (labelled(MEAN), labelled(SD, [0, 1, 2], "year"), "different dimensions"),
        (labelled(MEAN, list("aab")), labelled(SD, list("aab")), "repeat"),
        (labelled(MEAN), labelled(SD).assign_coords(chain=[1, 2]), "draws of 'mean' are labelled"),
        (labelled(MEAN), labelled(SD).stack(sample=["draw", "chain"]), "different dimensions"),
    ],
)
def test_labels_that_disagree_are_refused(mean, sd, message):
    with pytest.raises(ValueError, match=message):
        mpd.Normal().project({"mean": mean, "sd": sd})


def test_dimensions_that_arviz_named_go_by_position():
    fit = mpd.Normal().project(az.from_dict({"posterior": {"mean": MEAN, "sd": SD}}))
    assert_allclose(fit[2].params["mean"], MEAN[..., 2].mean())


def test_the_entries_of_vectors_are_aligned_by_label():
    cov = xr.DataArray(
        np.broadcast_to(np.diag([3.0, 2, 1]), (2, 100, 3, 3)),
        {"site": SITES[::-1], "other": SITES[::-1]},
        ["chain", "draw", "site", "other"],
    )
    fit = mpd.MultivariateNormal().project({"mean": labelled(MEAN), "cov": cov})
    assert_allclose(np.diag(fit.params["cov"]), np.array([1, 2, 3]) + MEAN.var((0, 1)))
    assert fit.logpdf(pd.Series({"c": 20, "b": 10, "a": 0})) == fit.logpdf([0, 10, 20])
    shares = labelled(RNG.dirichlet([10, 20, 70], (2, 100)))
    fit = mpd.Categorical(SITES[::-1]).project({"p": shares})
    assert_allclose(np.exp(fit.logpdf(SITES)), shares.mean(["chain", "draw"]))
