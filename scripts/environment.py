"""The scripts' own Python environments, under .venv. This needs only the standard library."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def python_with(extra: str) -> str:
    """An interpreter with this checkout and one of its extras, made anew when Python or pyproject.toml changes."""
    if sys.version_info < (3, 14):  # noqa: UP036 (any python3 may run this)
        sys.exit("rainforest needs Python 3.14 or later.")
    folder = ROOT / ".venv" / extra
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp, wanted = folder / "made-from", f"{ROOT}\n{sys.version}\n{(ROOT / 'pyproject.toml').read_text()}"
    if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
        print(f"Installing into {folder.relative_to(ROOT)} ...", file=sys.stderr, flush=True)
        venv.create(folder, clear=True, with_pip=True, symlinks=os.name != "nt")
        run(python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", f".[{extra}]")
        stamp.write_text(wanted)
    return str(python)


def run(*command: object) -> None:
    """Run a command at the top of the checkout, and end with its status if it fails."""
    if status := subprocess.run(list(map(str, command)), cwd=ROOT).returncode:
        sys.exit(status)
