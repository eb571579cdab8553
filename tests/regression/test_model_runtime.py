"""Regression and Gibbs calls under threads, forks, Ctrl-C and terminals."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mpdfit as mpd
from mpdfit import gibbs
from mpdfit.regression import LinearRegression, LogisticRegression, fit_groups

X = np.random.default_rng(0).normal(size=(200, 2))
Y = X[:, 0] + X[::-1, 1]
PRELUDE = """
import contextlib, os, select, signal, sys, threading, time
import numpy as np, mpdfit as mpd
from mpdfit import gibbs
from mpdfit.regression import *
rng = np.random.default_rng(0)
x, wide = rng.normal(size=(200_000, 3)), rng.normal(size=(300, 300))
y, keys = x[:, 0] + rng.normal(size=len(x)), np.arange(len(x)) // 10
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork, signals and a terminal")


def run(script):
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


def test_python_threads_and_pickles_repeat_every_result():
    teacher = LinearRegression().fit(X, Y)

    def everything(_=None):
        results = (
            LogisticRegression().fit(X, Y > 0),
            fit_groups(LogisticRegression(), X, Y > 0, by=np.arange(200) % 4),
            gibbs.Model(gibbs.Pinball()).fit(X, Y),
            mpd.select(teacher),
            mpd.distill(teacher, LinearRegression(), max_rows=1000),
            mpd.decide(teacher, lambda w, q: q, lambda a, x, w: -abs(a - x), 1, draws=100),
        )
        model, groups, post, path, small, best = pickle.loads(pickle.dumps(results))
        parts = model.coef_, groups.coef, post.mean, path.score, small.student.coef_, best.params
        return np.concatenate(parts, axis=None).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(everything, range(4))) == [everything()] * 4


@posix
def test_forks_and_ctrl_c():
    script = """
def results():
    groups = fit_groups(LogisticRegression(threads=2), x[:5000], y[:5000] > 0, by=keys[:5000])
    post = gibbs.Model(gibbs.Pinball()).fit(x[:200], y[:200], threads=2)
    return [*groups.intercept, *post.mean]

before = results()
if not os.fork():
    signal.alarm(60)
    os._exit(int(results() != before))
print(os.wait()[1] == 0)

def interrupt():
    global sent
    sent = time.monotonic()
    os.kill(os.getpid(), signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
teacher = LinearRegression().fit(wide[:, :100], y[:300])
for call in (
    lambda: LogisticRegression().fit(wide, y[:300] > 0),
    lambda: fit_groups(LogisticRegression(threads=1), x, y > 0, by=keys),
    lambda: mpd.select(teacher, max_size=100, folds=300),
    lambda: gibbs.Model(gibbs.Pinball()).fit(x, y, rate=1, method="sample"),
):
    threading.Timer(0.1, interrupt).start()
    try:
        call()
    except KeyboardInterrupt:
        print(time.monotonic() - sent < 1)
print(results() == before)
"""
    assert run(script).stdout.split() == ["True"] * 6


@posix
def test_a_slow_call_shows_a_bar_in_a_terminal_and_none_in_a_pipe():
    script = """
import termios
mpd._control.QUIET_SECONDS = 0
reader, writer = os.openpty()
termios.tcsetwinsize(writer, (24, 80))
terminal, fit = open(writer, "w"), mpd.Normal().fit(y[:9])
for call in (
    lambda: fit_groups(LogisticRegression(threads=1), x[:5000], y[:5000] > 0, by=keys[:5000]),
    lambda: mpd.distill(fit, mpd.Normal()),
    lambda: mpd.decide(fit, lambda w, q: q, lambda a, x, w: -abs(a - x), 1, draws=100),
):
    call()
    with contextlib.redirect_stderr(terminal):
        call()
    terminal.flush()
    shown = os.read(reader, 2**16) if select.select([reader], [], [], 5)[0] else b"nothing:"
    print(shown.split(b":")[0].split()[-1].decode())
"""
    result = run(script)
    assert (result.stdout.split(), result.stderr) == (["fitting", "distilling", "deciding"], "")
