"""These tests open report.html in a browser that has no network."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import TINY, command, program
from PIL import Image
from playwright.sync_api import sync_playwright

ALL_LOADED = "[...document.images].every((image) => image.complete && image.naturalWidth > 0)"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=["--disable-background-networking"])


@pytest.fixture
def open_page(browser):
    """Moves the run's folder and opens its report.html. The test fails if the page has an error or misses a file."""
    page, faults = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("requestfailed", lambda request: "ABORTED" in request.failure or faults.append(request.url))

    def open_page():
        page.goto((Path(shutil.move("out", "moved")).absolute() / "report.html").as_uri())
        page.wait_for_function(ALL_LOADED)
        return page

    yield open_page
    assert faults == []
    page.close()


def test_the_page_of_an_evaluation_shows_scores_plan_and_every_picture(run, open_page):
    report = run("eval --model @demo --data @demo --downscale 4 --memory 16MiB")
    page = open_page()
    assert f"{report['mean']['psnr']:.2f} dB" in page.inner_text("#headline")
    assert "of 16.0 MiB" in page.inner_text("#memory") and "fast" in page.inner_text("#protocol")
    assert page.locator("figcaption").all_inner_texts() == ["SSIM map", "depth", "normals", "opacity"]
    assert page.locator("#chart div").count() == 4 and page.locator("#training").is_hidden()


def test_two_hundred_views_with_odd_names_are_usable_by_keyboard(run, open_page):
    names = [f"v{index:03}" for index in range(198)] + ["<img src=x onerror=alert(1)>", "a #1?%20*$&<!--<script>"]
    for folder in "ab":
        Path(folder).mkdir()
    for index, name in enumerate(names):
        for folder, level in (("a", 0), ("b", index)):
            Image.fromarray(np.full((12, 12), level, np.uint8)).save(f"{folder}/{name}.png")
    run("compare a b --out out")
    page = open_page()
    assert sorted(page.locator("tbody td:first-child").all_text_contents()) == sorted(names)
    assert page.locator("img").count() == 3

    for key in ("Tab", "Tab", "Enter", "Tab", "Tab", "Tab", "Home", "ArrowRight"):
        page.keyboard.press(key)
    page.wait_for_function(ALL_LOADED)
    assert page.inner_text("#title").startswith(names[-1]) and page.input_value("#slider") == "60"
    page.keyboard.press("ArrowDown")
    page.wait_for_function(ALL_LOADED)
    assert page.inner_text("#title").startswith(names[-2])
    page.keyboard.press("End")
    assert page.inner_text("#title").startswith("v000: inf dB")


def test_the_page_of_a_training_run_has_its_curves(run, open_page):
    shutil.copytree(TINY.parent / "fixtures/run-version-1/data", "data")
    run("train --data data --steps 50 --samples-per-step 1024")
    page = open_page()
    assert page.locator("#training polyline").count() == 3 and "50 steps" in page.inner_text("#scores")


def test_the_page_of_a_shared_run_names_the_devices(run, open_page):
    for index in range(2):
        run(f"eval --model @demo --data @demo --downscale 8 --shard {index}/2 --out s{index}")
    subprocess.run([command("")[0], "merge", "s0", "s1", "--out", "out"], check=True)
    page = open_page()
    assert "2 x" in page.inner_text("#device") and "views: 4" in page.inner_text("#device")
    assert "on shard 0: " in page.inner_text("#title")
