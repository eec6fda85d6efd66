"""These fixtures run the installed package and its command in a temporary folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

PROJECT = Path(__file__).parents[2]
TINY = PROJECT / "tests/tiny"
DEMO = PROJECT / "assets/demo"


def command(line):
    """In `line`, `@tiny` and `@demo` stand for those folders."""
    words = [word.replace("@tiny", str(TINY)).replace("@demo", str(DEMO)) for word in line.split()]
    return [str(Path(sys.executable).with_name("raybatch")), *words, "--device", "cpu"]


def lacks(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def program(name):
    return shutil.which(name) or lacks(name)


class Tensor:
    """Imitates a PyTorch tensor, which converts to an array only after `detach()` and `cpu()`."""

    def __init__(self, array, steps=()):
        self.array, self.shape, self.steps = array, array.shape, steps

    def detach(self):
        return Tensor(self.array, (*self.steps, "detach"))

    def cpu(self):
        return Tensor(self.array, (*self.steps, "cpu"))

    def __array__(self, dtype=None, copy=None):
        assert set(self.steps) == {"detach", "cpu"}
        return self.array


@pytest.fixture(scope="session", params=["cpu", "adapter"])
def device(request):
    if request.param == "cpu":
        return "cpu"
    listing = subprocess.run([command("")[0], "devices", "--json"], capture_output=True, check=True)
    return 0 if len(json.loads(listing.stdout)["devices"]) > 1 else lacks("a wgpu adapter")


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-background-networking"])


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAYBATCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def run():
    """Gives a function that runs a command and returns its report, or its messages if an exit `code` is expected."""

    def run(line, code=None):
        done = subprocess.run([*command(line), "--json"], capture_output=True, text=True, check=False)
        assert done.returncode == (code or 0), done.stderr
        return json.loads(done.stdout) if code is None else done.stderr

    return run
