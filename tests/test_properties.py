"""Seeded searches for input that gives a panic, a hang or a quiet NaN."""

import warnings

import numpy as np
import pytest
from battery import CASES, assert_same
from hypothesis import given, settings
from hypothesis import strategies as st

import mpdfit as mpd

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
# This only shortens the fits that are found by sampling.
TOL = 1e-2
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)

magnitudes = st.builds(
    lambda digits, power: digits * 10.0**power, st.floats(1, 9), st.integers(-300, 300)
)
wild = st.one_of(st.floats(), magnitudes, st.integers(0, 3).map(float), st.floats(0, 1))
samples = st.one_of(
    st.lists(wild, max_size=12),
    st.lists(magnitudes, min_size=4, max_size=12),
    st.lists(st.integers(0, 10**15).map(float), min_size=4, max_size=12),
    st.builds(
        lambda x, unit: [unit * v for v in x],
        st.lists(st.floats(0.01, 0.99), min_size=4, max_size=12),
        st.one_of(st.just(1), magnitudes),
    ),
)


def shaped(case, values):
    x = np.array(values, dtype=float)
    if case.name.startswith("Dirichlet"):
        with np.errstate(all="ignore"):
            parts = np.c_[x, np.roll(x, 1), np.roll(x, 2)]
            return parts / parts.sum(1, keepdims=True)
    return np.c_[x, np.roll(x, 1)] if case.vector else x


@every_case
@seeded
@given(
    values=samples,
    weight=st.sampled_from([None, 0.7, 1e-200, 1e9]),
    method=st.sampled_from(["mpd", "mle", "map"]),
)
def test_any_input_gives_a_usable_result_or_a_reason(case, values, weight, method):
    x = shaped(case, values)
    try:
        fit = case.fit(x, weights=weight, method=method, tol=TOL)
    except mpd.EstimateError as error:
        assert "no estimate: " in str(error)  # noqa: PT017
        return
    assert all(np.isfinite(value).all() for value in fit.params.values())
    known = x[~np.isnan(x).any(axis=tuple(range(1, x.ndim)))]
    assert not np.isnan(fit.logpdf(known)).any()
    if method == "mpd":
        assert fit.discrepancy >= 0
        assert not np.isnan(fit.predictive.logpdf(known)).any()
        assert all(
            np.all(ends[..., 0] <= ends[..., 1]) for ends in fit.posterior.interval().values()
        )
        for model in [] if case.vector else [fit, fit.predictive]:
            assert np.all(np.diff(np.minimum(model.ppf([0.01, 0.5, 0.99]), 1e308)) >= 0)
            assert np.all((model.cdf(known) >= 0) & (model.cdf(known) <= 1))
            assert not np.isnan(model.sample(3, rng=0)).any()


@every_case
@seeded
@given(values=samples, seed=st.integers(0, 99))
def test_a_wild_group_never_touches_its_neighbour(case, values, seed):
    good = case.sample(seed=seed)
    x, keys = (
        np.concatenate([shaped(case, values), good]),
        np.repeat([0, 1], [len(values), len(good)]),
    )
    order = np.random.default_rng(seed).permutation(len(x))
    with warnings.catch_warnings(action="ignore", category=mpd.FitWarning):
        fit = case.fit(x[order], by=keys[order], tol=TOL)
    alone = case.fit(good, tol=TOL)
    assert_same(fit[1].params, alone.params, 1e-9 if case.engine == "closed" else 1e-6)
