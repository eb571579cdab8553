"""How the time of a fit depends on threads, size and the form of the input."""

import timeit
from functools import partial

import numpy as np

import mpdfit as mpd


def best(family, x, **options):
    return min(timeit.repeat(partial(family.fit, x, **options), number=1, repeat=4))


def ratios(family, rows):
    rng = np.random.default_rng(0)
    large, keys = rng.gamma(3, 2, 10 * rows), np.arange(10 * rows) // 10
    x, by = large[:rows], keys[:rows]
    usual = best(family, x, by=by)
    others = [
        best(family, x, by=by, threads=1),
        best(family, large, by=keys),
        best(family, x, by=by, weights=np.full(rows, 2.0)),
        best(family, x.astype(np.float32), by=by),
        best(family, large[::10], by=by),
        best(family, x, by=np.repeat(by[::10], rng.integers(4, 18, rows // 10))[:rows]),
        best(family, x, by=np.minimum(by, rows // 20)),
    ]
    cells = " | ".join(f"{other / usual:.1f}" for other in others)
    print(f"| {type(family).__name__}, {rows:.0e} rows | {usual * 1e3:.3g} | {cells} |", flush=True)


if __name__ == "__main__":
    forms = ["1 thread", "10x rows", "Weights", "float32", "Strided", "Unequal", "One giant"]
    print(f"| Groups of 10 | ms | {' | '.join(forms)} |\n" + "|---" * 9 + "|")
    ratios(mpd.Normal(), 10**7)
    ratios(mpd.Gamma(), 10**6)
    ratios(mpd.Weibull(), 10**5)
