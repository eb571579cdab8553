"""Sets up `.venv` and runs one task: python tasks.py {example,test,lint,bench} [arguments]."""

import os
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
    ],
}


def run(command: list[str]) -> None:
    environment = os.environ | {"PYO3_PYTHON": PYTHON}
    if code := subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode:
        sys.exit(code)


def main(task: str = "", *arguments: str) -> None:
    if task not in TASKS:
        sys.exit(__doc__)
    if not Path(PYTHON).exists():
        venv.create(ENVIRONMENT, with_pip=True)
    print(
        "Building mpdfit and installing its wheel; the first time takes a few minutes.", flush=True
    )
    install = [PYTHON, "-m", "pip", "install", "--quiet"]
    run([*install, "pip>=25.1"])
    run([*install, "--group", task, "."])
    *first, last = TASKS[task]
    for command in [*first, [*last, *arguments]]:
        run(command)


if __name__ == "__main__":
    main(*sys.argv[1:])
