"""The calls around a fit, on two million rows in groups of very unequal sizes."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from timing import Race

import mpdfit as mpd

ROWS, GROUPS = 2 * 10**6, 2 * 10**5
NORMAL = mpd.Normal(mpd.priors.NormalGamma(6, 1, 2, 20))


def key_races(name, by, table, frame):
    x = pl.col("x")

    def aggregate():
        moments = table.lazy().group_by(by).agg(mean=x.mean(), variance=x.var(), n=pl.len())
        return moments.collect(engine="streaming")

    def join():
        joined = table.lazy().join(moments.lazy(), on=by, how="left", maintain_order="left")
        logs = -0.5 * ((x - pl.col("mean")) ** 2 / pl.col("variance") + pl.col("variance").log())
        return joined.select(logs).collect(engine="streaming")

    def fit():
        return NORMAL.fit("x", by=by, data=frame)

    moments, fitted = aggregate(), fit()
    first = fitted[fitted.keys[0]].logpdf(table["x"][0])
    yield Race(
        f"Fit and `to_frame`, {name}",
        2,
        lambda: fit().to_frame(),
        {"polars `group_by`": aggregate},
        lambda result: np.testing.assert_equal(len(result), len(moments)),
        2,
    )
    yield Race(
        "`logpdf` by those keys",
        2,
        lambda: fitted.logpdf("x", by=by, data=frame),
        {"polars `join`": join},
        lambda logs: np.testing.assert_allclose(logs[0], first),
        2,
    )


def query_races(family, x, rng):
    batch = family.fit(x.reshape(-1, 10), axis=1)
    one, name, levels = batch[0], type(family).__name__, rng.random(GROUPS)
    for title, fit, query, values in [
        ("`ppf` of each of 2e5 groups", batch, "ppf", 0.99),
        ("`logpdf` of 2e5 values", one, "logpdf", x[:GROUPS]),
        ("`cdf` of 2e5 values", one, "cdf", x[:GROUPS]),
        ("`ppf` of 2e5 levels", one, "ppf", levels),
    ]:
        ours, peer = getattr(fit, query), getattr(fit.dist, query)
        yield Race(
            f"{name}, {title}",
            2,
            lambda ours=ours, values=values: ours(values),
            {"SciPy": lambda peer=peer, values=values: peer(values)},
            lambda got, peer=peer, values=values: np.testing.assert_allclose(got, peer(values)),
            2,
        )


def storage_races(table, folder):
    fit = NORMAL.fit("x", by="text", data=table)
    frame, own, other = fit.to_frame(), folder / "fit.mpd", folder / "fit.parquet"
    yield Race(
        "`save` and `load`, 2e5 text keys",
        2,
        lambda: (fit.save(own), mpd.load(own))[1],
        {"polars, Parquet": lambda: (frame.write_parquet(other), pl.read_parquet(other))},
        lambda loaded: np.testing.assert_array_equal(loaded.params["sd"], fit.params["sd"]),
        2,
    )


def races():
    rng = np.random.default_rng(0)
    codes, x = (rng.random(ROWS) ** 2 * GROUPS).astype(int), rng.gamma(3, 2, ROWS)
    text = "warehouse/north-east/product-" + pl.Series(codes).cast(pl.String)
    columns = {"x": x, "text": text, "shelf": codes % 500, "aisle": (codes // 500).astype(str)}
    table = pl.DataFrame(columns | {"time": codes.astype("M8[ms]")})
    yield from key_races("long text keys in pandas", "text", table, table.to_pandas())
    yield from key_races(
        "two columns of keys in pyarrow", ["shelf", "aisle"], table, table.to_arrow()
    )
    yield from key_races("time keys in polars", "time", table, table)
    for family in mpd.LogNormal(), mpd.Gamma(), mpd.Weibull():
        yield from query_races(family, x, rng)
    with tempfile.TemporaryDirectory() as folder:
        yield from storage_races(table, Path(folder))
