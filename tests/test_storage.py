import datetime as dt
import decimal
import enum
import fractions
import json
import os
import pickle
import signal
import stat
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from battery import CASES, assert_same
from numpy.testing import assert_allclose, assert_array_equal
from stored.write import answers

import mpdfit as mpd
from mpdfit import priors
from mpdfit._storage import replace
from mpdfit._storage.migrations import VERSION

SAMPLES = Path(__file__).parent / "stored"
X = np.array([1.3, 4.1, 2.2, 7.9, 3.0, 5.5])
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, pipes and signals")
BERLIN = pd.date_range("2020-03-28 00:00:00.000000001", periods=4, tz="Europe/Berlin")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.mpd"


def assert_equal_fits(copy, fit, x, **options):
    assert_same(copy.params, fit.params, 0)
    for member in "keys", "n", "n_missing", "status", "method", "prior", "trimmed":
        assert np.all(getattr(copy, member) == getattr(fit, member))
    assert_array_equal(copy.logpdf(x, **options), fit.logpdf(x, **options))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_fit_comes_back_whole(case, path):
    x, keys = case.sample(25).astype(float), ["a", "b"] * 12 + ["a"]
    x[-1] = np.nan
    fit, is_own = case.fit(x, by=keys), case.name == "ExponentialFamily"
    fit.save(path)
    for copy in [mpd.load(path, family=case.family if is_own else None)] + (
        [] if is_own else [pickle.loads(pickle.dumps(fit))]
    ):
        assert_equal_fits(copy, fit, x, by=keys)
        assert_array_equal(copy.predictive.sample(3, rng=0), fit.predictive.sample(3, rng=0))
    fit.save(path, posterior=False)
    bare = mpd.load(path, family=case.family)
    assert_equal_fits(bare, fit, x, by=keys)
    with pytest.raises(ValueError, match="posterior=False"):
        bare.posterior.sample(1)


def test_statuses_horizons_and_foreign_draws_come_back(path):
    with pytest.warns(mpd.FitWarning):
        fit = mpd.Weibull().fit([X, -X], axis=1, censored=X > 7, horizon=np.inf)
    fit.save(path)
    assert mpd.load(path)[1].reason == fit[1].reason
    assert_array_equal(mpd.load(path).discrepancy, fit.discrepancy)
    projected = mpd.Normal().project(mpd.Normal().fit([*X, *X]).posterior.sample(500, rng=0))
    projected.save(path)
    assert mpd.load(path).predictive.cdf(1) == projected.predictive.cdf(1)


@pytest.mark.parametrize("family", [mpd.Gamma("learn"), mpd.Categorical(prior="learn")], ids=repr)
def test_learned_priors_and_summaries_come_back(family, path):
    summary = family.summarize(np.ceil([X, 2 * X, X + 1]), axis=1)
    summary.save(path)
    fit = family.fit(summary + summary)
    assert_same(
        family.fit(mpd.load(path) + pickle.loads(pickle.dumps(summary))).params, fit.params, 0
    )
    fit.prior.save(path)
    assert mpd.load(path) == fit.prior == pickle.loads(pickle.dumps(fit.prior))
    fit.save(path, posterior=False)
    assert_same(mpd.load(path)["new"].params, fit["new"].params, 0)


@pytest.mark.parametrize(
    "keys",
    [
        ["é\0", None, "\ud800"],
        ["", None, "é\0日本"],
        [2**70, None, 1],
        np.array([2**64 - 1, 0, 5], "u8"),
        [0.5, np.inf, np.nan],
        np.array(["2020-01-01", "NaT", "1900-01-01"], "M8[ns]"),
        [dt.date(2020, 1, 1), dt.timedelta(1, 2, 3), dt.time(4, 5)],
        [b"\xff", uuid.UUID(int=7), decimal.Decimal("1.10")],
        [("a", 1), ("a", None), ("b", 1)],
        pl.Series("when", [dt.datetime(2020, 1, day) for day in (1, 2, 3)]).dt.replace_time_zone(
            "Asia/Tokyo"
        ),
        pd.Series(["x", None, "y"], name="site"),
        ["\ud83d\ude00", "\U0001f600", "\udc80"],
        np.array(["\ud800", "a", "b"]),
        pd.Series(["\udc80", "a", None], dtype=object),
        [fractions.Fraction(1, 3), 1j, frozenset([1, "a"])],
        pd.Series(pd.PeriodIndex(["2020-01", None, "1999-12"], freq="M")),
        pd.period_range("2020-01-01", periods=3, freq="2W-WED"),
        pd.cut([0.5, 99, 3], [-np.inf, 1, 5]),
        pd.cut([1, 5, 9], 3, right=False),
        pd.IntervalIndex.from_breaks(BERLIN),
        pd.IntervalIndex.from_breaks(BERLIN.tz_convert("UTC+02:00")),
        pd.interval_range(pd.Timedelta(0), periods=3, freq="1ns"),
        [BERLIN[0], "a", pd.Period("2020Q1")],
    ],
)
def test_any_keys_come_back(keys, path):
    fit = mpd.Poisson().fit([0, 1, 2], by=keys)
    fit.save(path)
    for copy in mpd.load(path), pickle.loads(pickle.dumps(fit)):
        assert_allclose(copy.logpdf(0, by=keys), [-0.5, -1.5, -2.5])
        assert list(map(repr, copy.keys)) == list(map(repr, fit.keys))
        if isinstance(keys, pl.Series | pd.Series):
            assert copy.to_frame().equals(fit.to_frame())


def test_an_enum_comes_back_as_an_equal_value(path):
    keys = [*enum.IntEnum("Size", "SMALL"), *enum.StrEnum("Site", "north")]
    mpd.Poisson().fit([0, 1], by=keys).save(path)
    assert list(mpd.load(path).keys) == keys


def test_a_custom_familys_parameters_are_matched_by_name(path):
    def family(*names):
        prior = {"a": priors.Normal(0, 9), "b": priors.Gamma(2, 1), "c": priors.Gamma(2, 1)}
        return mpd.CustomFamily(
            lambda x, a, b: -0.5 * ((x - a) / b) ** 2 - np.log(b),
            lambda rng, a, b: rng.normal(a, b),
            {name: prior[name] for name in names},
        )

    fit = family("a", "b").fit(X, method="mle")
    fit.save(path)
    assert mpd.load(path, family=family("b", "a")).params == fit.params
    with pytest.raises(ValueError, match=r"parameters \('a', 'b'\), not \('a', 'c'\)"):
        mpd.load(path, family=family("a", "c"))


def test_loaded_text_keys_serve_as_the_originals_do(path):
    keys = ["é", "", None, "é", "", None]
    summary = mpd.Poisson().summarize([1, 2, 3, 4, 5, 6], by=keys)
    summary.save(path)
    mpd.load(path).save(path)
    loaded = pickle.loads(pickle.dumps(mpd.load(path)))
    more = mpd.Poisson().summarize([7, 8], by=pl.Series(["new", "é"]))
    merged = mpd.Poisson().fit(mpd.load(path) + loaded + more)
    assert list(merged.keys) == ["é", "", None, "new"]
    assert_allclose(merged.params["rate"], [18.5 / 5, 14.5 / 4, 18.5 / 4, 7.5])
    fit, original = mpd.Poisson().fit(mpd.load(path)), mpd.Poisson().fit(summary)
    assert (repr(fit), fit[""].params) == (repr(original), original[""].params)


@pytest.mark.parametrize("lengths", [[1, 2], [2, 2], [2, 0], [2, 1, 0], [2.0, 1.0]])
def test_lengths_that_do_not_fit_the_text_are_refused(lengths, path):
    mpd.Poisson().fit([1, 2], by=["é", "a"]).save(path)
    with zipfile.ZipFile(path) as archive:
        kept = {name: archive.read(name) for name in archive.namelist() if "lengths" not in name}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in kept.items():
            archive.writestr(name, content)
        with archive.open("key0-lengths.npy", "w") as member:
            np.save(member, lengths)
    with pytest.raises(ValueError, match="not a whole mpdfit file"):
        mpd.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    mpd.Normal().fit(X).save(path)
    before = path.read_bytes()

    def full_disk(_):
        raise OSError("no space")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        mpd.Gamma().fit(X).save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.fixture(params=["nameless", "named"])
def temporary(request, monkeypatch):
    """Both ways to a temporary file: that of Linux, and that of other systems."""
    if request.param == "named":
        monkeypatch.setattr(replace, "_create_nameless", lambda *_: None)
    return request.param


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_saving_keeps_the_mode_and_a_link(mode, path, temporary):
    mpd.Normal().fit(X).save(path)
    (plain := path.with_name("plain")).touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(mode)
    (link := path.with_name("link")).symlink_to(path)
    mpd.Gamma().fit(X).save(link)
    assert (stat.S_IMODE(path.stat().st_mode), link.is_symlink()) == (mode, True)
    assert "shape" in mpd.load(path).params
    assert len(list(path.parent.iterdir())) == 3


@posix
def test_only_a_regular_file_is_replaced(path):
    os.mkfifo(path)
    for target in path, path.parent:
        with pytest.raises(OSError, match="only a regular file"):
            mpd.Normal().fit(X).save(target)
    assert (path.is_fifo(), list(path.parent.iterdir())) == (True, [path])


@posix
def test_writers_that_are_killed_leave_nothing_that_piles_up(path, temporary):
    script = f"""
import os, signal, mpdfit as mpd
from mpdfit._storage import replace
if {temporary == "named"}:
    replace._create_nameless = lambda *_: None
os.fsync = lambda _: os.kill(os.getpid(), signal.SIGTERM)
for _ in range(3):
    if not os.fork():
        mpd.Poisson().fit([1]).save({str(path)!r})
    print(os.wait()[1])
"""
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, check=True, timeout=120
    )
    assert list(map(int, ended.stdout.split())) == [signal.SIGTERM] * 3
    assert len(list(path.parent.iterdir())) <= 1
    mpd.Normal().fit(X).save(path)
    assert list(path.parent.iterdir()) == [path]


def test_a_save_in_progress_is_left_alone(path, temporary):
    with replace.replacing(path.with_name("other")) as file:
        file.write(b"whole")
        mpd.Normal().fit(X).save(path)
    assert path.with_name("other").read_bytes() == b"whole"


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_damaged_file_is_refused_or_the_same(version, path):
    sample = SAMPLES / f"v{version}" / "keys-text.mpd"
    whole, expected = sample.read_bytes(), answers(mpd.load(sample))
    # The directory has no checksum, so it gets the most flips.
    directory = 8 * whole.index(b"PK\1\2")
    refused = []
    with path.open("wb", buffering=0) as file:
        for bit in [*range(0, directory, 101), *range(directory, 8 * len(whole), 3)]:
            damaged = bytearray(whole)
            damaged[bit // 8] ^= 1 << bit % 8
            file.seek(0)
            file.write(damaged)
            try:
                assert answers(mpd.load(path)) == expected
            except ValueError as error:
                refused.append(str(error))
    assert refused
    assert all("truncated, damaged" in message for message in refused)
    path.write_bytes(whole)
    for length in range(len(whole) - 1, -1, -13):
        os.truncate(path, length)
        with pytest.raises(ValueError, match="truncated, damaged"):
            mpd.load(path)


def test_a_newer_version_and_missing_functions_are_refused(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": "mpdfit", "version": 99}))
    with pytest.raises(ValueError, match=r"format version 99.*upgrade"):
        mpd.load(path)
    mpd.ExponentialFamily(np.abs, (-1, 9)).fit(X).save(path)
    with pytest.raises(ValueError, match="pass the ExponentialFamily"):
        mpd.load(path)


def test_loading_runs_no_pickle(path, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    mpd.Normal().fit(X).save(path)
    with zipfile.ZipFile(path, "a") as archive, archive.open("key0.npy", "w") as member:
        np.save(member, np.array([Trap()]), allow_pickle=True)
    with pytest.raises(ValueError, match="not a whole mpdfit file"):
        mpd.load(path)
    assert not (tmp_path / "ran").exists()


VERSION_ONE_SUMMARIES = {"Normal", "LogNormal", "Exponential", "Gamma", "Beta", "VonMises"}
VERSION_ONE_SUMMARIES |= {"Poisson", "Bernoulli", "Binomial", "Geometric", "Categorical"}
VERSION_ONE_SUMMARIES |= {"MultivariateNormal", "Dirichlet"}


def version_one_results():
    """What `tests/stored/*-v1.mpd` hold. Those files are never written again."""
    keys = [["north"] * 6 + [None] * 6, np.full(12, "2024-02-29", "M8[D]")]
    prior = priors.JointNormal(
        ("log shape", "log scale"), [0.5, 1.5], [0.3, 1], [[1, 0.2], [0.2, 1]]
    )
    x = np.r_[X, 2 * X[:5], np.nan]
    yield "prior", prior
    yield "weibull", mpd.Weibull(prior).fit(x, by=keys, censored=x > 8)
    yield "text", mpd.Normal().fit(x, by=["Zürich"] * 6 + [None] * 6)
    for case in CASES:
        if case.name in VERSION_ONE_SUMMARIES:
            rows = {
                "Bernoulli": x // 8 % 2,
                "Categorical": x // 2 % 3,
                "Beta": x / 20,
                "MultivariateNormal": np.c_[x, x**2],
                "Dirichlet": np.c_[x, 20 - x] / 20,
            }
            yield (
                case.name.lower(),
                case.family.summarize(
                    rows.get(case.name, x // 2 if case.discrete else x), by=keys, **case.extras
                ),
            )


@pytest.mark.parametrize(("name", "result"), list(version_one_results()))
def test_version_one_opens(name, result):
    stored = mpd.load(SAMPLES / f"{name}-v1.mpd")
    if isinstance(result, priors.Prior):
        assert stored == result
        return
    if isinstance(result, mpd.Summary):
        stored, result = result.family.fit(stored), result.family.fit(result)
    assert_same(stored.params, result.params, 1e-3)
    assert_allclose(stored.discrepancy, result.discrepancy, rtol=1e-2)
    assert (list(stored.keys), list(stored.n_missing)) == (list(result.keys), [0, 1])


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_format_gives_the_answers_of_the_release_that_wrote_it(version, path):
    folder = SAMPLES / f"v{version}"
    pickled = pickle.loads((folder / "results.pickle").read_bytes())
    for name, expected in json.loads((folder / "answers.json").read_text()).items():
        stored = mpd.load(folder / f"{name}.mpd")
        stored.save(path)
        for found in map(answers, [stored, mpd.load(path), pickled.get(name, stored)]):
            assert (found["keys"], found["status"]) == (expected["keys"], expected["status"]), name
            for member, values in expected["numbers"].items():
                assert_allclose(found["numbers"][member], values, rtol=1e-12, err_msg=name)
        if isinstance(stored, mpd.Fit) and not name.endswith("bare"):
            assert_array_equal(np.ravel(stored.discrepancy) >= 0, np.ravel(stored.ok), name)
