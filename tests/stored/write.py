"""Writes `vN/`: sample files in the installed release's format N, with what that release says of
them. Run it once for each new format. The samples of a released format are never written again.
"""

import datetime as dt
import decimal
import json
import pickle
import uuid
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import mpdfit as mpd
from mpdfit import priors

DAYS = [dt.datetime(2020, 3, day) for day in (1, 2, 30)]
KEYS = {
    "text": pd.Series(["é\0", None, "日本"], name="site"),
    "surrogate": ["\ud800", "", None],
    "integers": np.array([2**64 - 1, 0, 5], "u8"),
    "nullable": pl.Series("id", [2**60 + 1, None, 1]),
    "floats": [0.5, np.inf, np.nan],
    "flags": [True, False, None],
    "times": np.array(["2020-01-01", "NaT", "1900-01-01"], "M8[ns]"),
    "zoned": pl.Series("when", DAYS).dt.replace_time_zone("Asia/Tokyo"),
    "clock": [dt.date(2020, 1, 1), dt.timedelta(1, 2, 3), dt.time(4, 5)],
    "objects": [b"\xff", uuid.UUID(int=7), decimal.Decimal("1.10")],
    "columns": [pl.Series("a", ["x", "x", None]), pl.Series("b", [1, 2, 1])],
}
# Format 1 could not hold these.
LATER_KEYS = {
    "periods": pd.Series(pd.period_range("2020Q1", periods=3, freq="Q")),
    "bins": pd.cut(pd.Series([1.0, 5.0, 9.0]), 3),
}


def results(version):
    """Each sample's name, its result, and whether to save its posterior."""
    rng = np.random.default_rng(0)
    x = rng.gamma(3, 1, (4, 6)) * rng.lognormal(0, 0.5, (4, 1))
    vectors, labels = rng.normal(size=(4, 6, 2)), rng.integers(0, 20, (4, 6)).astype(float)
    labels[1], weights = np.nan, rng.uniform(0.2, 2, x.shape)
    many = mpd.Categorical(range(20))
    for name, keys in (KEYS | (LATER_KEYS if version > 1 else {})).items():
        yield f"keys-{name}", mpd.Poisson().fit([0, 1, 2], by=keys), True
    yield "learned-gamma", mpd.Gamma("learn").fit(x, axis=1), True
    yield "learned-censored", mpd.Weibull("learn").fit(x, axis=1, censored=x > 5), True
    yield "learned-vectors", mpd.MultivariateNormal("learn").fit(vectors, axis=1), True
    yield "learned-classes", mpd.Categorical(range(20), "learn").fit(labels, axis=1), True
    yield "intervals", mpd.LogNormal().fit(x[0], upper=x[0] + [0, 0, 1, 0, np.inf, 0]), True
    yield "faults", mpd.Gamma().fit(x * [[1], [-1], [np.nan], [1]], axis=1), True
    yield "rows", mpd.StudentT(df=5).fit(x, axis=1, weights=weights), True
    yield "rows-bare", mpd.StudentT(df=5).fit(x, axis=1), False
    yield "trials", mpd.Binomial(priors.Beta(2, 3)).fit([1, 4, 2], trials=7), True
    yield "draws", mpd.Poisson().project({"rate": rng.gamma(50, 0.1, 40)}), True
    yield "classes-draws", many.project({"p": rng.dirichlet(np.ones(20), 25)}), True
    for method in "mpd", "mle", "map":
        fit = many.fit(labels, axis=1, weights=weights, method=method)
        yield f"classes-{method}", fit, True
        yield f"classes-{method}-bare", fit, False
    yield "summary-classes", many.summarize(labels, axis=1), True
    yield "summary-weighted", mpd.Normal().summarize(x, axis=1, weights=weights), True
    yield "summary-censored", mpd.Exponential().summarize(x, axis=1, censored=x > 5), True
    if version > 1:
        rows, by = pd.DataFrame({"size": x.ravel()}), ["a"] * 12 + ["b"] * 11 + ["few"]
        for name, model, y in [
            ("linear", mpd.regression.LinearRegression(), weights.ravel()),
            ("logistic", mpd.regression.LogisticRegression(), ["no", "yes"] * 12),
        ]:
            yield f"regressions-{name}", mpd.regression.fit_groups(model, rows, y, by=by), True


def answers(result):
    """What must not change: labels as text, and numbers in flat lists."""
    fit = result.family.fit(result) if isinstance(result, mpd.Summary) else result
    numbers = {"n": fit.n, "missing": fit.n_missing}
    if isinstance(fit, mpd.Fit):
        point = [0.5, 0.5] if isinstance(fit.family, mpd.MultivariateNormal) else 2
        numbers |= {**fit.params, "logpdf": fit.logpdf(point)}
    else:
        numbers |= {"coef": fit.coef, "mean": fit.predict([2] * len(fit), by=fit.keys)}
    return {
        "keys": None if fit.keys is None else ascii(list(fit.keys)),
        "status": np.ravel(fit.status).tolist(),
        "numbers": {name: np.ravel(values).tolist() for name, values in numbers.items()},
    }


if __name__ == "__main__":
    from mpdfit._storage.migrations import VERSION

    warnings.simplefilter("ignore", mpd.FitWarning)
    folder, found = Path(__file__).with_name(f"v{VERSION}"), {}
    folder.mkdir()
    for name, result, posterior in results(VERSION):
        result.save(folder / f"{name}.mpd", *([] if posterior else [False]))
        found[name] = answers(result)
    # Keys and estimators of other libraries would tie the pickle to their versions.
    plain = {f"keys-{name}" for name in ("floats", "objects", "times")}
    whole = {name: result for name, result, posterior in results(VERSION) if posterior}
    others = ("keys", "regressions")
    kept = {name: whole[name] for name in whole if name in plain or not name.startswith(others)}
    (folder / "results.pickle").write_bytes(pickle.dumps(kept))
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in found.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
