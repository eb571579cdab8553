"""Sets up `.venv` and runs one task: python tasks.py {example,test,lint,bench} [arguments]."""

import os
import platform
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = str(ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

# Each task has a dependency group of its name. The last command takes the arguments.
TASKS = {
    "example": [[PYTHON, "examples/flights.py"]],
    "test": [["cargo", "test", "--locked"], [PYTHON, "-m", "pytest", "-n2", "--dist=worksteal"]],
    "bench": [[PYTHON, "benches/speed.py"]],
    "lint": [
        ["cargo", "fmt", "--check"],
        ["cargo", "clippy", "--locked", "--all-targets", "--all-features", "--", "-D", "warnings"],
        [PYTHON, "-m", "ruff", "format", "--check"],
        [PYTHON, "-m", "ruff", "check"],
        [PYTHON, "-m", "mypy"],
        [str(Path(PYTHON).with_name("lint-imports")), "--no-cache"],
    ],
}


def run(command: list[str]) -> None:
    environment = os.environ | {"PYO3_PYTHON": PYTHON}
    if code := subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode:
        sys.exit(code)


def version(text: str) -> tuple[int, ...]:
    """The major and minor number of the first version in a text."""
    return tuple(map(int, re.search(r"(\d+)\.(\d+)", text).groups()))


def require(tool: str, found: str, file: str, key: str) -> None:
    """Stops unless the version that was found is at least the one that the file asks for."""
    needed = re.search(rf'{key} = "\D*(.*)"', (ROOT / file).read_text(encoding="utf-8"))[1]
    if version(found) < version(needed):
        sys.exit(f"mpdfit needs {tool} {needed} or later, but found {found}.")


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()


def prepare() -> None:
    require("Python", platform.python_version(), "pyproject.toml", "requires-python")
    if not shutil.which("rustc"):
        sys.exit("mpdfit needs Rust, but found no rustc. Install it from https://rustup.rs.")
    require("Rust", output("rustc", "--version"), "Cargo.toml", "rust-version")
    identity = "import sys; print(sys.version, sys.base_prefix)"
    own = f"{sys.version} {sys.base_prefix}"
    if not Path(PYTHON).exists() or output(PYTHON, "-c", identity) != own:
        venv.create(ENVIRONMENT, clear=True, symlinks=os.name != "nt", with_pip=True)


def main(task: str = "", *arguments: str) -> None:
    if task not in TASKS:
        sys.exit(__doc__)
    prepare()
    print(
        "Building mpdfit and installing its wheel; the first time takes a few minutes.", flush=True
    )
    install = [PYTHON, "-m", "pip", "install", "--quiet"]
    run([*install, "--group", task, "."])
    *first, last = TASKS[task]
    for command in [*first, [*last, *arguments]]:
        run(command)


if __name__ == "__main__":
    main(*sys.argv[1:])
