"""The time of a validated forward search beside kulprit's, which has to be installed.

python benches/studies/regression_selection.py [gaussian|bernoulli]
"""

import sys
import time
import warnings

import bambi
import kulprit
import numpy as np
import pandas as pd

import mpdfit as mpd
from mpdfit.regression import LinearRegression, LogisticRegression


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def main(family="gaussian"):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    x = rng.normal(size=(250, 13)) * 0.7**0.5 + rng.normal(size=(250, 1)) * 0.3**0.5
    f, x = x[:, :5] @ [1.5, -1.2, 0.9, -0.7, 0.5], pd.DataFrame(x).add_prefix("x")
    y = (
        f + rng.normal(size=250)
        if family == "gaussian"
        else (rng.logistic(size=250) < f).astype(int)
    )
    teacher = (LinearRegression if family == "gaussian" else LogisticRegression)().fit(x, y)
    ours, path = min(
        (timed(lambda: mpd.select(teacher, rng=0)) for _ in range(3)), key=lambda run: run[0]
    )
    print(f"mpdfit: {ours * 1e3:.1f} ms, {path.names[: path.suggested]}", flush=True)
    model = bambi.Model("y ~ " + " + ".join(x), x.assign(y=y), family=family)
    draws = model.fit(
        inference_method="nutpie", chains=2, cores=2, random_seed=0, progressbar=False
    )
    model.compute_log_likelihood(draws)
    search = kulprit.ProjectionPredictive(model, draws)
    theirs = timed(search.project)[0]
    print(f"kulprit, the search alone: {theirs:.1f} s, {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
