"""These tests open report.html in a browser that has no network."""

import io
import shutil
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import numpy as np
import pytest
from conftest import TINY, command
from PIL import Image
from playwright.sync_api import expect

ALL_LOADED = "!loading"


@pytest.fixture
def open_page(browser):
    """Moves the run's folder and opens its report.html. The test fails if the page has an error or misses a file."""
    pages, faults = [], []

    def open_page(address="", may_miss=False, **options):
        if Path("out").exists():
            shutil.move("out", "moved")
        page = browser.new_page(offline=True, **{"viewport": {"width": 1280, "height": 1000}, **options})
        page.on("pageerror", lambda error: faults.append(error))
        page.on("requestfailed", lambda request: may_miss or "ABORTED" in request.failure or faults.append(request.url))
        page.goto(Path("moved/report.html").absolute().as_uri() + address)
        page.wait_for_function(ALL_LOADED)
        pages.append(page)
        return page

    yield open_page
    assert faults == []
    for page in pages:
        page.close()


def save_pairs(renders, photographs):
    for folder, pictures in (("a", renders), ("b", photographs)):
        Path(folder).mkdir()
        for name, picture in pictures.items():
            Image.fromarray(picture.astype(np.uint8)).save(f"{folder}/{name}.png")


@pytest.fixture
def one_wrong_pixel(run):
    """The photograph is grey and 1,200 pixels wide. The render is the same, but for a white pixel at 900, 100."""
    photograph = np.full((600, 1200, 3), 127)
    render = photograph.copy()
    render[100, 900] = 255
    save_pairs({"v": render}, {"v": photograph})
    run("compare a b --out out")


def colour_at(page, selector, across=0.5, down=0.5):
    page.wait_for_function(ALL_LOADED)
    picture = Image.open(io.BytesIO(page.locator(selector).screenshot())).convert("RGB")
    return picture.getpixel((int(across * picture.width), int(down * picture.height)))


def address_of(page):
    return {key: values[0] for key, values in parse_qs(urlparse(page.evaluate("location.href")).fragment).items()}


def test_the_page_says_whether_the_run_passed_and_shows_every_layer(run, open_page):
    run("eval --model @demo --data @demo --downscale 4 --memory 16MiB --min-psnr 60 --label <b>&amp;", code=3)
    page = open_page()
    assert page.inner_text("h1") == page.title() == "<b>&amp; on demo" and " dB" in page.inner_text("#headline")
    assert page.inner_text("#sentence") == "FAILED: missed min-psnr" and "60" in page.inner_text("#gates")
    assert "of 16.0 MiB" in page.inner_text("#facts") and "bounded sampling" in page.inner_text("#facts")
    assert page.locator("#chart div").count() == 4 and page.locator("#curves").is_hidden()
    layers = page.locator("#layers label").all_inner_texts()
    assert layers == ["render", "error", "SSIM", "depth", "normals", "opacity"]
    for layer in layers:
        page.get_by_role("radio", name=layer, exact=True).check()
        page.wait_for_function(ALL_LOADED)
        assert page.inner_text("#layer-name") == layer
        if layer == "depth":
            assert 0 < float(page.inner_text("#low")) < float(page.inner_text("#high"))


def test_render_and_photograph_zoom_together_down_to_one_pixel(one_wrong_pixel, open_page):
    page = open_page("#mode=side&zoom=1000&x=900.5&y=100.5")
    assert page.evaluate("truth.naturalWidth") == 1200 and page.inner_text("#position") == "6400%"
    assert [colour_at(page, pane) for pane in ("#render", "#photograph")] == [(255,) * 3, (127,) * 3]
    assert colour_at(page, "#render", across=0.6) == (127,) * 3

    # Inferno runs from black to pale yellow.
    page.get_by_role("radio", name="error").check()
    assert min(colour_at(page, "#render")[:2]) > 240 and max(colour_at(page, "#render", across=0.6)) < 10

    box = page.locator("#photograph").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    expect(page.locator("#position")).to_contain_text("pixel 900, 100")
    page.mouse.down()
    page.mouse.move(x + 64, y)
    page.mouse.up()
    page.wait_for_function("location.hash.includes('x=899.5')")
    page.mouse.wheel(0, 200)
    expect(page.locator("#position")).to_have_text("3200%")
    page.mouse.move(x + 65, y)
    expect(page.locator("#position")).to_contain_text("pixel 900, 100")
    offsets = [
        page.locator(f"{it} .stage").bounding_box()["x"] - page.locator(it).bounding_box()["x"]
        for it in ("#render", "#photograph")
    ]
    assert offsets[0] == pytest.approx(offsets[1], abs=0.1)


def test_the_divider_follows_the_pointer_with_the_render_on_its_left(run, open_page):
    save_pairs({"v": np.full((20, 60), 255)}, {"v": np.zeros((20, 60))})
    run("compare a b --out out")
    page = open_page()
    box = page.locator("#viewer").bounding_box()
    y = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] / 2 + 8, y)
    page.mouse.down()
    for percent in (50, 51, 49, 30):
        page.mouse.move(box["x"] + box["width"] * percent / 100 + 8, y, steps=3)
        assert page.get_attribute("#divider", "aria-valuenow") == str(percent)
    page.mouse.up()
    assert [colour_at(page, "#viewer", across)[0] for across in (0.25, 0.35)] == [255, 0]
    assert page.locator("#layer-name").bounding_box()["x"] < page.locator("#photograph .tag").bounding_box()["x"]


def test_two_hundred_views_with_odd_names_are_usable_by_keyboard(run, open_page):
    names = [f"r_{index}" for index in range(198)] + ["s<img src=x onerror=alert(1)>", "t #1?%20*$&=<!--<script>"]
    save_pairs({name: np.zeros((12, 12)) for name in names}, {it: np.full((12, 12), at) for at, it in enumerate(names)})
    run("compare a b --out out")
    page = open_page()
    assert page.locator("#rows td:first-child").all_text_contents() == names
    assert page.locator("img").count() == 2 and "inf" not in page.inner_text("#headline")

    def tab_to(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            focus = page.locator(f"{selector}:focus-visible")
            if focus.count():
                marked = "(it) => getComputedStyle(it.closest('label') ?? it).outlineStyle"
                assert focus.evaluate(marked) == "solid"
                return
        pytest.fail(f"Tab does not reach {selector}")

    for selector, keys in [
        ("#layers input", ["ArrowRight"]),
        ("#viewer", ["+", "ArrowRight", "PageDown"]),
        ("#divider", ["ArrowRight"]),
    ]:
        tab_to(selector)
        for key in keys:
            page.keyboard.press(key)
    address = address_of(page)
    assert (address["view"], address["layer"]) == ("r_1", "error") and float(address["zoom"]) > 1
    assert page.get_attribute("#divider", "aria-valuenow") == "55"

    tab_to("th:nth-child(2) button")
    page.keyboard.press("Enter")
    tab_to("#rows tr")
    page.keyboard.press("Home")
    page.wait_for_function(ALL_LOADED)
    assert page.inner_text("#title").startswith(names[-1])
    again = open_page("#" + urlparse(page.evaluate("location.href")).fragment)
    assert again.inner_text("#title").startswith(names[-1]) and again.inner_text("#layer-name") == "error"
    again.evaluate("location.hash = 'view=r_7&layer=constructor&mode=toString&zoom=x'")
    expect(again.locator("#title")).to_contain_text("r_7: ")


def test_a_portrait_view_fits_a_phone_in_dark_mode_and_can_be_pinched(run, open_page):
    save_pairs({"long" * 40: np.full((480, 270), 200)}, {"long" * 40: np.full((480, 270), 190)})
    run("compare a b --out out --min-psnr 20")
    page = open_page(viewport={"width": 360, "height": 700}, color_scheme="dark", has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360 and max(colour_at(page, "body", 0.01)) < 40
    page.locator("#viewer").scroll_into_view_if_needed()
    stage = page.locator("#render .stage").bounding_box()
    assert stage["height"] < 700 and stage["height"] / stage["width"] == pytest.approx(480 / 270, rel=0.01)

    session, y = page.context.new_cdp_session(page), stage["y"] + stage["height"] / 2
    for kind, apart in (("touchStart", 40), ("touchMove", 60), ("touchMove", 80)):
        points = [{"x": 180 + side * apart, "y": y, "id": side + 1} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function("location.hash.includes('zoom=2&')")


def test_the_page_of_a_path_plays_it(run, open_page):
    run("render --model @demo --data @demo --downscale 8 --path orbit --frames 3 --outputs rgb,depth --video none")
    page = open_page()
    page.wait_for_function("layer.src.endsWith('rgb/0002.png')")
    page.click("#play")
    assert page.inner_text("#play") == "Play" and page.locator("#layers label").all_inner_texts() == ["render", "depth"]
    page.locator("#frame").fill("1")
    assert address_of(page)["view"] == "0001"
    assert open_page(reduced_motion="reduce").inner_text("#play") == "Play"


def test_the_page_of_a_watched_folder_has_every_steps_scores(run, open_page):
    Path("logs").mkdir()
    for step in (100, 200):
        for name in ("model", "model_fine"):
            shutil.copy(TINY / f"models/nerf-tf/{name}_001500.npy", f"logs/{name}_{step:06}.npy")
        run(f"eval --model logs --data @tiny/spheres --exact --samples 8 --watch-until {step}")
    page = open_page()
    assert page.locator("#curves circle").count() == 4 and "step_200/" in page.get_attribute("#layer", "src")


def test_the_page_of_a_training_run_has_its_curves(run, open_page):
    shutil.copytree(TINY.parent / "fixtures/run-version-1/data", "data")
    next(Path("data/train").iterdir()).unlink()
    run("train --data data --steps 50 --samples-per-step 1024")
    page = open_page()
    assert "validation" in page.inner_text("#curves") and "50 steps" in page.inner_text("#facts")
    phone = open_page(viewport={"width": 360, "height": 700})
    assert min(it.bounding_box()["height"] for it in phone.locator("#curves text:text('step')").all()) >= 11
    assert "1 of the training photographs" in page.inner_text("#notes") and "not scored" not in page.inner_text(
        "#notes"
    )


def test_the_page_of_a_shared_run_names_the_devices(run, open_page):
    for index in range(2):
        run(f"eval --model @demo --data @demo --downscale 8 --shard {index}/2 --out s{index}")
    subprocess.run([command("")[0], "merge", "s0", "s1", "--out", "out"], check=True)
    page = open_page()
    assert "2 x" in page.inner_text("#details") and "views: 4" in page.inner_text("#details")
    assert "on shard 0: " in page.inner_text("#title")


def test_the_error_of_noise_is_as_large_when_the_picture_is_reduced(run, open_page):
    noise = 128 + 32 * np.random.default_rng(0).choice([-1, 1], (1500, 3000))
    save_pairs({"v": noise}, {"v": np.full(noise.shape, 128)})
    run("compare a b --out out")
    near, far = (open_page(f"#layer=error&mode=alone&zoom={zoom}&x=99&y=99") for zoom in (50, 1))
    assert int(far.inner_text("#position")[:-1]) < 50 and sum(colour_at(near, "#render")) > 200
    assert colour_at(far, "#render") == pytest.approx(colour_at(near, "#render"), abs=3)


def test_a_picture_that_is_late_or_missing_is_named_and_gives_no_error_map(run, open_page):
    save_pairs({name: np.zeros((20, 20)) for name in "uvw"}, {name: np.full((20, 20), 200) for name in "uvw"})
    run("compare a b --out out")
    next(Path("out").glob("**/truth-v.png")).unlink()
    page = open_page("#view=v&layer=error", may_miss=True)
    assert "truth-v.png" in page.inner_text("#waiting") and page.locator("#error").is_hidden()
    # No picture can arrive while one script runs.
    step = "() => (byId('next').click(), [byId('waiting').textContent, byId('error').hidden])"
    assert page.evaluate(step) == ["loading the pictures", True]
    expect(page.locator("#error")).to_be_visible()
    assert page.locator("#waiting").is_hidden()


def test_a_link_keeps_the_scale_and_the_divider_and_leads_to_the_picture(run, open_page):
    run("eval --model @demo --data @demo --downscale 8 --min-psnr 60", code=3)
    page = open_page("#layer=error")
    page.select_option("#error-scale", "0.05")
    page.press("#divider", "ArrowLeft")
    page.wait_for_function("location.hash.includes('divider=45')")
    again = open_page(page.evaluate("location.hash"), viewport={"width": 360, "height": 640})
    assert again.input_value("#error-scale") == "0.05" and again.get_attribute("#divider", "aria-valuenow") == "45"
    for selector in ("#viewer", "#error-legend"):
        expect(again.locator(selector)).to_be_in_viewport(ratio=0.9)
    assert again.locator("#unknown-view").is_hidden()
    assert "no view named <gone>" in open_page("#view=<gone>").inner_text("#unknown-view")


def test_a_path_keeps_its_order_when_sorted_and_stops_at_a_chosen_frame(run, open_page):
    run("render --model @demo --data @demo --downscale 8 --path orbit --frames 4 --video none")
    page = open_page(viewport={"width": 1280, "height": 600})
    page.click("#head th:first-child button")
    assert page.locator("#rows td:first-child").all_text_contents() == ["0003", "0002", "0001", "0000"]
    page.get_by_role("cell", name="0001").click()
    assert page.inner_text("#play") == "Play" and page.input_value("#frame") == "1"
    page.click("#next")
    assert address_of(page)["view"] == "0002"

    page.evaluate("scrollTo(0, 150)")
    page.mouse.move(300, 300)
    page.mouse.wheel(0, -150)
    page.wait_for_function("scrollY === 0")
    assert "zoom" not in address_of(page)


def test_the_change_from_a_baseline_is_not_cut_off_by_more_scores(run, open_page):
    save_pairs({"long" * 9: np.zeros((20, 20))}, {"long" * 9: np.full((20, 20), 9)})
    run("compare a b --out before")
    run("compare a b --baseline before/report.json --max-drop 1 --out out")
    more = "".join(f'{{"key":"psnr","title":"LPIPS {net}","digits":4}},' for net in ("alex", "vgg"))
    html = Path("out/report.html")
    html.write_text(html.read_text().replace('"metrics":[', f'"metrics":[{more}'))
    for width, column in ((1280, "th:last-child"), (1280, "th:text('change')"), (360, "th:text('change')")):
        page = open_page(viewport={"width": width, "height": 2000})
        expect(page.locator("#head " + column.replace(":text", ":has-text"))).to_be_in_viewport(ratio=1)
