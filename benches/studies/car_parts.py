"""Quantiles of the next three months' demand for car parts, beside LightGBM on lags.

`python benches/studies/car_parts.py FILE` takes `carparts` from R's expsmooth, as a CSV file with a
name and 51 months in each line. The complete series are fitted up to months 36, 42 and 48.
"""

import sys
import time

import lightgbm
import numpy as np
import pandas as pd

import mpdfit as mpd

LEVELS = np.array([[0.5], [0.8], [0.9], [0.95], [0.99]])
ORIGINS, LEAD, LAGS = (36, 42, 48), 3, 12


def fit(history):
    return mpd.NegativeBinomial("learn").fit(history, axis=1, time=np.arange(history.shape[1]))


def features(history):
    means = [history[:, -months:].mean(1) for months in (3, 6, LAGS, history.shape[1])]
    return np.column_stack([history[:, -LAGS:], *means])


def boosted(history):
    months, quiet = range(LAGS, history.shape[1] - LEAD + 1), {"verbose": -1}
    X = np.vstack([features(history[:, :month]) for month in months])
    y = np.concatenate([history[:, month : month + LEAD].sum(1) for month in months])
    rows, options = lightgbm.Dataset(X, y, params=quiet), quiet | {"objective": "quantile"}
    models = [lightgbm.train(options | {"alpha": level}, rows) for level in LEVELS.ravel()]
    return np.array([model.predict(features(history)) for model in models])


METHODS = {
    "`predictive.sum`": lambda history: fit(history).predictive.sum(LEAD).ppf(LEVELS),
    "`calibrated.sum`": lambda history: fit(history).calibrated.sum(LEAD).ppf(LEVELS),
    "`predictive.sum`, without `time`": lambda history: (
        mpd.NegativeBinomial("learn").fit(history, axis=1).predictive.sum(LEAD).ppf(LEVELS)
    ),
    "LightGBM": boosted,
}


def trial(method, sales, origin):
    started = time.perf_counter()
    quantiles = method(sales[:, :origin])
    seconds = time.perf_counter() - started
    excess = sales[:, origin : origin + LEAD].sum(1) - quantiles
    return np.maximum(LEVELS * excess, (LEVELS - 1) * excess).mean(), seconds


if __name__ == "__main__":
    sales = pd.read_csv(sys.argv[1], index_col=0).dropna().to_numpy(float)
    rounds = [
        [[trial(method, sales, origin) for origin in ORIGINS] for method in METHODS.values()]
        for _ in range(3)
    ]
    for name, (loss, seconds) in zip(METHODS, np.min(rounds, axis=0).mean(1), strict=True):
        print(f"| {name} | {loss:.4f} | {seconds:.2f} |")
