"""Time and peak memory of a stream: python benches/studies/streaming.py ROWS GROUPS

Each part has as many rows as there are groups, and there should be about a hundred parts.
"""

import resource
import sys
import time

import numpy as np

import mpdfit as mpd


def main(rows, groups):
    rng, total, spent = np.random.default_rng(0), 0, 0.0
    for _ in range(rows // groups):
        keys = rng.integers(0, groups, groups)
        x = rng.standard_normal(groups) + keys % 7
        started = time.perf_counter()
        total = total + mpd.Normal().summarize(x, by=keys)
        spent += time.perf_counter() - started
    started = time.perf_counter()
    fit = mpd.Normal().fit(total)
    spent += time.perf_counter() - started
    assert fit.n.sum() == rows
    assert np.abs(fit.params["mean"] - np.asarray(fit.keys) % 7).mean() < (groups / rows) ** 0.5
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"| {rows:.0e} | {groups:.0e} | {spent:.1f} s | {peak:.2f} GB |")


if __name__ == "__main__":
    main(*(int(float(count)) for count in sys.argv[1:]))
