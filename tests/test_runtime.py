"""The GIL, Ctrl-C, forks and progress."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpdfit as mpd

MATRIX = np.random.default_rng(0).gamma(2, size=(20_000, 10))
PRELUDE = """
import os, signal, threading, time
import numpy as np, mpdfit as mpd
matrix = np.random.default_rng(0).gamma(2, size=(200_000, 10))
fit = mpd.Gamma().fit(matrix, axis=1)
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def run(script):
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


@posix
@pytest.mark.parametrize(
    "call",
    [
        "fit.predictive.ppf(np.full((20, 1), 0.9))",
        "fit.posterior.interval()",
        "fit.discrepancy",
        "fit[0].predictive.ppf(np.full(10**7, 0.9))",
    ],
)
def test_ctrl_c_stops_a_long_call(call):
    # The timer's thread can only fire during the call if the GIL is released.
    script = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt():
    global sent
    sent = time.monotonic()
    os.kill(os.getpid(), signal.SIGINT)
threading.Timer(0.2, interrupt).start()
try:
    {call}
except KeyboardInterrupt:
    print(time.monotonic() - sent < 1, mpd.Gamma().fit(matrix, axis=1).ok.all())
"""
    assert run(script).stdout.split() == ["True", "True"]


@posix
def test_a_forked_child_fits_in_parallel():
    script = """
for _ in range(3):
    if not os.fork():
        signal.alarm(60)
        shapes = mpd.Gamma().fit(matrix, axis=1).params["shape"]
        os._exit(0 if np.array_equal(shapes, fit.params["shape"]) else 1)
    print(os.wait()[1])
"""
    assert run(script).stdout.split() == ["0"] * 3


def test_python_threads_may_call_at_once():
    start = threading.Barrier(4)

    def draws(_=None):
        return mpd.Gamma().fit(MATRIX, axis=1).sample(3, rng=0)

    with ThreadPoolExecutor(4, initializer=start.wait) as pool:
        for result in pool.map(draws, range(12)):
            assert_array_equal(result, draws())


def test_progress_is_shown_on_request_and_quiet_in_a_pipe():
    script = "mpd.Gamma().fit(matrix[:{}], axis=1, progress={}, threads=1).predictive.ppf(0.9)"
    assert "scoring" in run(script.format(5_000, True)).stderr
    assert not run(script.format(20_000, None)).stderr


def test_import_loads_nothing_heavy():
    script = (
        "import sys; print(*{'scipy', 'narwhals', 'tqdm', 'pandas', 'sklearn'} & set(sys.modules))"
    )
    assert not run(script).stdout.strip()
