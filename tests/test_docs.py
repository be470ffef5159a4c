"""The manual's examples run, and its page of options is current."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Python's arguments for each program and each command of ours on a page."""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            yield ["-c", code]
        elif language == "sh":
            yield from (["-m", *shlex.split(line)] for line in code.splitlines() if line.startswith("rainforest "))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    (tmp_path / "data").symlink_to(ROOT / "data")
    for command in examples(page):
        if "import onnxruntime" in command[-1]:
            pytest.importorskip("onnxruntime")
        result = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize(
    ("script", "made"), [("options_page", "docs/options.md"), ("keywords", "rainforest/keywords.py")]
)
def test_what_is_made_from_the_options_is_current(script, made):
    printed = subprocess.check_output([sys.executable, ROOT / "scripts" / f"{script}.py"], text=True)
    assert printed == (ROOT / made).read_text()
