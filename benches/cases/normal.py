"""The Normal estimate of a million groups of ten, in each layout, and of one small sample."""

import subprocess
import sys

import numba
import numpy as np
import polars as pl
from scipy import stats
from timing import Race

import mpdfit as mpd

GROUPS, SIZE = 10**6, 10
compiled = numba.njit(parallel=True, fastmath=True, error_model="numpy")


@numba.njit(fastmath=True, inline="always", error_model="numpy")
def estimate(x, start, end):
    n, total, squares = end - start, 0.0, 0.0
    for row in range(np.uint64(start), np.uint64(end)):
        total += x[row]
    mean = total / n
    for row in range(np.uint64(start), np.uint64(end)):
        squares += (x[row] - mean) ** 2
    return mean, squares * (n + 1) / (n * (n - 3))


@compiled
def numba_matrix(x, size, means, variances):
    for group in numba.prange(len(means)):
        means[group], variances[group] = estimate(x, group * size, group * size + size)


@compiled
def numba_sorted(x, codes, cuts, means, variances):
    for part in numba.prange(len(cuts) - 1):
        start, stop = cuts[part], cuts[part + 1]
        while start < stop:
            end, code = start + 1, codes[start]
            while end < stop and codes[np.uint64(end)] == code:
                end += 1
            means[code], variances[code] = estimate(x, start, end)
            start = end


def polars_fit(frame):
    n, x = pl.len().cast(pl.Float64), pl.col("x")
    grouped = frame.lazy().group_by("key").agg(mean=x.mean(), variance=x.var(ddof=0), n=n)
    widened = pl.col("variance") * (pl.col("n") + 1) / (pl.col("n") - 3)
    return grouped.with_columns(widened).collect(engine="streaming")


def races():
    rng = np.random.default_rng(0)
    matrix = rng.normal(5, 2, (GROUPS, SIZE))
    x, codes = matrix.ravel(), np.repeat(np.arange(GROUPS), SIZE)
    sds = np.sort(np.sqrt(matrix.var(axis=1) * (SIZE + 1) / (SIZE - 3)))
    cuts = np.linspace(0, GROUPS, numba.get_num_threads() + 1).astype(int) * SIZE

    def check(params):
        np.testing.assert_allclose(np.sort(params["sd"]), sds, rtol=1e-12)

    yield Race(
        "Normal, 1e6 groups of 10, matrix",
        0.5,
        lambda: mpd.Normal().fit(matrix, axis=1).params,
        {"numba": lambda: numba_matrix(x, SIZE, np.empty(GROUPS), np.empty(GROUPS))},
        check,
    )
    yield Race(
        "the same, sorted integer keys",
        0.5,
        lambda: mpd.Normal().fit(x, by=codes).params,
        {"numba": lambda: numba_sorted(x, codes, cuts, np.empty(GROUPS), np.empty(GROUPS))},
        check,
    )
    order = rng.permutation(len(x))
    names = "sku_" + pl.Series(codes[order]).cast(pl.String).str.zfill(7)
    for kind, keys in {
        "62-bit": rng.integers(2**62, size=GROUPS)[codes[order]],
        "string": names,
    }.items():
        frame = pl.DataFrame({"key": keys, "x": x[order]})
        yield Race(
            f"the same, shuffled {kind} keys",
            2,
            lambda frame=frame: mpd.Normal().fit("x", by="key", data=frame).params,
            {"polars": lambda frame=frame: polars_fit(frame)},
            check,
        )
    sample = matrix[0]
    yield Race(
        "Normal, one sample of 10",
        1,
        lambda: mpd.Normal().fit(sample).params,
        {"scipy.stats.norm.fit": lambda: stats.norm.fit(sample)},
        lambda params: np.testing.assert_allclose(params["mean"], sample.mean()),
        rounds=200,
    )

    def start(module):
        return subprocess.run([sys.executable, "-c", f"import {module}"], check=False).returncode

    yield Race(
        "`import mpdfit`",
        1 / 3,
        lambda: start("mpdfit"),
        {"`import numpy`": lambda: start("numpy")},
        lambda code: np.testing.assert_equal(code, 0),
    )
