"""What `help` shows, and what happens without an extra."""

import ast
import dataclasses
import inspect
import pkgutil
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import mpdfit as mpd
from mpdfit.results.posterior import Posterior, Predictive

MODULES = [mpd, mpd.dask, mpd.distillation, mpd.gibbs, mpd.priors, mpd.regression]
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]
# Users get these from a fit, and never by name.
PUBLIC += [Posterior, Predictive]


def undocumented(thing):
    # A dataclass without a docstring gets its signature as one.
    if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}("):
        yield thing.__name__
    if not inspect.isclass(thing):
        return
    for name in dir(thing):
        owner = next(base for base in thing.__mro__ if name in vars(base))
        member = vars(owner)[name]
        is_own = owner.__module__.startswith("mpdfit") and not name.startswith("_")
        if is_own and hasattr(member, "__get__") and not inspect.getdoc(getattr(thing, name)):
            yield f"{thing.__name__}.{name}"
    # A prior's fields are the textbook parameters of its distribution.
    if dataclasses.is_dataclass(thing) and not issubclass(thing, mpd.priors.Prior):
        for field in dataclasses.fields(thing):
            if not field.name.startswith("_") and not re.search(
                rf"\b{field.name}\b", thing.__doc__
            ):
                yield f"{thing.__name__}.{field.name}"


def test_every_public_name_and_member_has_a_docstring():
    things = [*MODULES, *(thing for thing in PUBLIC if not isinstance(thing, str))]
    assert [name for thing in things for name in undocumented(thing)] == []


def test_every_public_name_and_method_has_a_signature():
    things = [thing for thing in PUBLIC if callable(thing)]
    for thing in things:
        methods = inspect.getmembers(thing, inspect.isfunction) if inspect.isclass(thing) else []
        for function in [thing, *(method for name, method in methods if name[0] != "_")]:
            assert str(inspect.signature(function)).startswith("("), function


def test_no_module_takes_names_from_the_top_of_the_package():
    root = Path(mpd.__file__).parent
    modules = {"_core", *(module.name for module in pkgutil.iter_modules(mpd.__path__))}
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Import(names):
                    assert not any(own.name.startswith("mpdfit") for own in names), path
                case ast.ImportFrom("mpdfit", names):
                    assert {own.name for own in names} <= modules, path
                case ast.Call(ast.Name("import_module"), [name]):
                    assert "mpdfit" not in ast.unparse(name), path


def test_importing_and_one_fit_load_nothing_heavy():
    script = """
import sys, numpy
before = set(sys.modules)
import mpdfit
mpdfit.Normal().fit([1, 2, 4, 8, 9])
print(*{name.split(".")[0] for name in set(sys.modules) - before})
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    loaded = set(ended.stdout.decode().split())
    others = {name for name in loaded - sys.stdlib_module_names if not name.startswith("_")}
    assert others <= {"mpdfit", "numpy"}
    assert not loaded & {"json", "zipfile"}


def test_lazy_names_are_listed():
    assert {"Teacher", "decide", "distill", "gibbs", "load", "regression", "select"} <= {*dir(mpd)}


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("matplotlib.pyplot", "plot", lambda: mpd.Poisson().fit([1]).plot()),
        (
            "xarray",
            "xarray",
            lambda: mpd.gibbs.Model(mpd.gibbs.Squared()).fit([1, 2], rate=1).to_datatree(),
        ),
        ("pandas", "pandas", lambda: mpd.Poisson().fit([1]).to_frame()),
        ("dask.dataframe", "dask", lambda: import_module("mpdfit.dask")),
    ],
)
def test_a_missing_extra_names_its_install_command(module, extra, call, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules, "mpdfit.dask", raising=False)
    with pytest.raises(ImportError, match=re.escape(f'pip install "mpdfit[{extra}]"')):
        call()
