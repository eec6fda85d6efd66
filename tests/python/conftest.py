"""Runs the built program in a temporary folder."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
TINY = PROJECT / "tests/tiny"
DEMO = PROJECT / "assets/demo"


def command(line):
    """In `line`, `@tiny` and `@demo` stand for those folders."""
    words = [word.replace("@tiny", str(TINY)).replace("@demo", str(DEMO)) for word in line.split()]
    return [os.environ["RAYBATCH"], *words, "--device", "cpu"]


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return path


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Returns the report, or the messages if `code` is given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYBATCH_CACHE_DIR", str(tmp_path / "cache"))

    def run(line, code=None):
        done = subprocess.run([*command(line), "--json"], capture_output=True, text=True, check=False)
        assert done.returncode == (code or 0), done.stderr
        return json.loads(done.stdout) if code is None else done.stderr

    return run
