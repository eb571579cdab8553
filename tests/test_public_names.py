"""What `help` shows, and what happens without an extra."""

import ast
import dataclasses
import doctest
import functools
import inspect
import pkgutil
import re
import subprocess
import sys
import typing
from annotationlib import Format, call_evaluate_function, get_annotations
from importlib import import_module
from pathlib import Path

import pytest
from matplotlib import pyplot

import mpdfit as mpd
from mpdfit.results.lazy import LazyDistribution, LazyFit
from mpdfit.results.posterior import Posterior, Predictive, Sum

MODULES = [mpd, mpd.dask, mpd.distillation, mpd.gibbs, mpd.priors, mpd.regression]
EXPORTED = [getattr(module, name) for module in MODULES for name in module.__all__]
# Users get these from a fit, and never by name.
RETURNED = [LazyDistribution, LazyFit, Posterior, Predictive, Sum]
PUBLIC = [*dict.fromkeys(filter(callable, EXPORTED)), *RETURNED]
SPECIAL = ("__init__", "__add__", "__radd__", "__contains__", "__getitem__", "__iter__")


def full_name(thing):
    return f"{thing.__module__}.{thing.__name__}"


def members(thing):
    """By name, the public methods and properties that a class has from this library."""
    for name in dir(thing) if inspect.isclass(thing) else ():
        owner = next(base for base in thing.__mro__ if name in vars(base))
        member = vars(owner)[name]
        is_public = not name.startswith("_") or name in SPECIAL
        # scikit-learn adds its `set_fit_request` and the like to each estimator's own class.
        is_own = owner.__module__.startswith("mpdfit") and "sklearn" not in type(member).__module__
        if is_public and is_own and hasattr(member, "__get__"):
            yield name, getattr(thing, name)


def undocumented(thing):
    # A dataclass without a docstring gets its signature as one.
    if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}("):
        yield thing.__name__
    for name, member in members(thing):
        if name not in SPECIAL and not inspect.getdoc(member):
            yield f"{thing.__name__}.{name}"
    # A prior's fields are the textbook parameters of its distribution.
    if dataclasses.is_dataclass(thing) and not issubclass(thing, mpd.priors.Prior):
        for field in dataclasses.fields(thing):
            if not field.name.startswith("_") and not re.search(
                rf"\b{field.name}\b", thing.__doc__
            ):
                yield f"{thing.__name__}.{field.name}"


def test_every_public_name_and_member_has_a_docstring():
    assert [name for thing in [*MODULES, *PUBLIC] for name in undocumented(thing)] == []


@functools.cache  # Many classes share a method.
def failures(docstring):
    """What is wrong with the examples in a docstring, which must import what they use."""
    report = []
    examples = doctest.DocTestParser().get_doctest(docstring, {}, "example", None, 0)
    doctest.DocTestRunner(verbose=False).run(examples, out=report.append)
    pyplot.close("all")
    return "".join(report)


@pytest.mark.parametrize("thing", PUBLIC, ids=full_name)
def test_a_docstring_has_numpys_style_and_examples_that_run(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = inspect.cleandoc(thing.__doc__ or "")
    assert "\nExamples\n--------\n" in own
    assert ">>> " in own
    for docstring in [own, *(inspect.getdoc(member) or "" for _, member in members(thing))]:
        assert not re.search(r"^(Args|Attributes|Raises|Returns|Yields):$", docstring, re.MULTILINE)
        assert not failures(docstring), failures(docstring)


def takes_anything(hint):
    """Whether a type is `Any` under another name, or a union with it."""
    if isinstance(hint, typing.TypeAliasType):
        # An alias may name a class of a library that only type checkers import.
        return takes_anything(call_evaluate_function(hint.evaluate_value, Format.FORWARDREF))
    if isinstance(hint, typing.Union):
        return any(map(takes_anything, typing.get_args(hint)))
    return hint is typing.Any


def untyped(function):
    """The parameters without a real type, and "return" if the result has none."""
    written = inspect.signature(function, annotation_format=Format.STRING)
    hints = get_annotations(function, format=Format.FORWARDREF)
    texts = {name: parameter.annotation for name, parameter in written.parameters.items()}
    for name, text in (texts | {"return": written.return_annotation}).items():
        if name in ("self", "cls") or name.startswith("_"):
            continue
        # An array of any dtype is a real type. So is a result whose class depends on the data.
        is_vague = text is written.empty or re.search(r"(?<!NDArray\[)\bAny\b", str(text))
        if is_vague or (name != "return" and takes_anything(hints[name])):
            yield name


@pytest.mark.parametrize("thing", PUBLIC, ids=full_name)
def test_every_public_signature_has_real_types(thing):
    assert str(inspect.signature(thing)).startswith("(")
    functions = dict(members(thing)) if inspect.isclass(thing) else {"": thing}
    found = {
        name: list(untyped(getattr(member, "fget", getattr(member, "func", member))))
        for name, member in functions.items()
    }
    assert {name: parameters for name, parameters in found.items() if parameters} == {}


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
