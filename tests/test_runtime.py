"""The GIL, Ctrl-C, forks, progress, memory and exit."""

import gc
import pickle
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mpdfit as mpd
from mpdfit import priors

MATRIX = np.random.default_rng(0).gamma(2, size=(20_000, 10))
IMPORTS = """
import os, signal, threading, time
import numpy as np, mpdfit as mpd
"""
PRELUDE = f"""{IMPORTS}
matrix = np.random.default_rng(0).gamma(2, size=(200_000, 10))
fit = mpd.Gamma().fit(matrix, axis=1)
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def run(script, prelude=PRELUDE):
    command = [sys.executable, "-c", prelude + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


@posix
@pytest.mark.parametrize(
    "call",
    [
        "fit.predictive.ppf(np.full((20, 1), 0.9))",
        "fit.posterior.interval()",
        "fit.discrepancy",
        "fit[0].predictive.ppf(np.full(10**7, 0.9))",
        "mpd.StudentT().fit(np.resize(matrix, 2 * 10**7), method='mle')",
        "mpd.MultivariateNormal().fit(matrix.reshape(-1, 500)[:600]).posterior.interval()",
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


def test_a_bar_leaves_multiprocessing_and_the_threads_alone():
    script = """
import multiprocessing, mpdfit._control
mpdfit._control.QUIET_SECONDS = 0
for show in None, True:
    with mpdfit._control.Progress(0, show, "waiting") as (_, report):
        report(0.5)
print(multiprocessing.get_start_method(allow_none=True), threading.active_count())
"""
    ended = run(script, IMPORTS)
    assert (ended.stdout.split(), "waiting" in ended.stderr) == (["None", "1"], True)


def test_a_fit_can_be_stored_while_its_estimates_are_being_read(tmp_path):
    fit, stored = mpd.Normal().fit(MATRIX[:50], axis=1), []

    def statistics(x):
        if len(x) == len(fit):  # The core is holding the estimates, as it would on any thread.
            fit.save(tmp_path / "fit.mpd")
            stored.append(pickle.loads(pickle.dumps(fit)))
        return x

    mpd.ExponentialFamily(statistics, (0, 9)).summarize(fit.params["mean"])
    assert_array_equal(stored[0].params["mean"], fit.params["mean"])


@pytest.mark.parametrize(
    "call",
    [
        "mpd.CustomFamily(lambda x, m: -(x - m) ** 2, lambda r, m: r.normal(m), p).fit(x, axis=1)",
        "mpd.Gamma().fit(x + 9, axis=1).predictive.ppf(np.full((99, 1), 0.9))",
    ],
)
def test_python_exits_cleanly_during_a_daemon_threads_call(call):
    script = f"""
x, p = np.random.default_rng(0).normal(size=(2000, 10)), {{"m": mpd.priors.Normal(0, 3)}}
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.15)
slow = Slow()
# The thread has names of its own, so that it does not keep `slow` alive.
names = {{"mpd": mpd, "np": np, "x": x, "p": p}}
threading.Thread(target=eval, args=({call!r}, names), daemon=True).start()
time.sleep(0.1)
"""
    assert not run(script, IMPORTS).stderr


@pytest.mark.parametrize("kind", ["statistics", "density", "draws", "bare"])
def test_a_cycle_through_the_core_is_collected(kind, tmp_path):
    class Model:
        def same(self, x):
            return x

        def logpdf(self, x, m):
            return -((x - m) ** 2)

        def sample(self, rng, m):
            return rng.normal(m)

    model, x = Model(), [[0.2, 0.5, 0.4]]
    family = mpd.ExponentialFamily(model.same, (0, 1))
    if kind == "density":
        family = mpd.CustomFamily(model.logpdf, model.sample, {"m": priors.Normal(0, 3)})
    fit = family.fit(x, axis=1, method="mle")
    if kind == "draws":
        fit = family.project({"theta": np.linspace(0, 1, 30)[None, :, None]}, axis=1)
    if kind == "bare":
        fit.save(tmp_path / "fit.mpd", posterior=False)
        fit = mpd.load(tmp_path / "fit.mpd", family=family)
    model.results = fit, fit[0], fit.params
    one, expected, alive = fit[0], fit[0].logpdf(0.3), weakref.ref(model)
    del model, family, fit
    gc.collect()
    assert one.logpdf(0.3) == expected
    del one
    gc.collect()
    assert alive() is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_call_that_outgrows_the_memory_raises():
    script = """
import resource
mpd.Normal().fit(np.arange(1e6))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28, resource.RLIM_INFINITY))
x, one = np.resize(np.float32([1, 2, 4, 8]), 2 * 10**7), mpd.Normal().fit([1.0, 2, 4, 8, 9])
for call in lambda: mpd.StudentT(df=4).fit(x), lambda: one.sample(10**9):
    try:
        call()
    except MemoryError as error:
        print("memory" in str(error))
print(mpd.Normal().fit(x).ok)
"""
    assert run(script, IMPORTS).stdout.split() == ["True"] * 3


def test_the_first_draws_keep_to_the_limit():
    family = mpd.MultivariateNormal({"mean": priors.Normal(0, 1)})
    x = np.random.default_rng(0).normal(size=(1000, 400))
    with pytest.raises(ValueError, match="up to 16384 parameters, and there are 160400"):
        family.fit(x)
    with pytest.raises(ValueError, match="up to 16384 parameters"):
        family.fit(x, method="mle").posterior.sample(1)
