"""These tests drive `raybatch view` in a browser, and its server by HTTP on loopback."""

import base64
import http.client
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import time
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import numpy as np
import pytest
from conftest import DEMO, TINY, command
from PIL import Image
from playwright.sync_api import expect

SMALL = "#size=96x64"
# It has so many samples that a picture of this size takes minutes.
SLOW, LARGE = "@tiny/models/nerf-tf --exact --samples 256 --fine-samples 256", "#size=2000x2000"
VIEWPOINT = {"position": [0, -4, 2], "direction": [0, 2, -1], "up": [0, 0, 1], "fov": 40}
expect.set_options(timeout=30_000)


class Viewer:
    def __init__(self, line, device="cpu", env=None):
        words = [*command(f"view {line} --port 0")[:-1], str(device), *([] if env else ["--no-open"])]
        self.process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=env)
        self.address = self.process.stdout.readline().strip()
        self.port, self.path = urlparse(self.address).port, urlparse(self.address).path

    def ask(self, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        headers["Content-Type"] = "application/json"
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read(), response.headers

    def picture(self, size=(64, 48), layer="rgb", tab=1, **viewpoint):
        shot = {"free": {"viewpoint": {**VIEWPOINT, **viewpoint}, "size": size}}
        return self.ask(f"{self.path}picture", {"tab": tab, "shot": shot, "layer": layer})

    def counters(self):
        """Gives the processor's ticks and the resident pages."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return int(fields[11]) + int(fields[12]), int(fields[21])

    def stop(self):
        self.process.terminate()
        self.process.wait()
        self.process.stdout.close()


needs_proc = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs /proc")


@pytest.fixture
def view():
    viewers = []
    yield lambda *arguments, **options: viewers.append(Viewer(*arguments, **options)) or viewers[-1]
    for viewer in viewers:
        viewer.stop()


@pytest.fixture
def open_page(browser):
    """The test fails if a page has an error, or asks anything of another server."""
    contexts, faults = [], []

    def open_page(viewer, fields=SMALL, state="final", **options):
        options = {
            "viewport": {"width": 1100, "height": 900},
            "permissions": ["clipboard-read", "clipboard-write"],
            **options,
        }
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: f"127.0.0.1:{viewer.port}/" in request.url or faults.append(request.url))
        page.goto(viewer.address + fields)
        expect(page.locator("#quality")).to_have_attribute("data-state", state)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


def settled(page):
    """Waits for the final picture and for the address, and gives the address's fields."""
    page.wait_for_function("() => pictures.shown === pictures.wanted && pictures.facts.is_final")
    page.wait_for_timeout(200)
    fields = {key: values[0] for key, values in parse_qs(urlparse(page.evaluate("location.href")).fragment).items()}
    vectors = {
        key: np.array(fields[key].split(","), float) for key in ("position", "direction", "pivot") if key in fields
    }
    return {**fields, **vectors}


def pixels(page, canvas="picture"):
    text = page.evaluate("(id) => document.getElementById(id).toDataURL()", canvas)
    return saved(io.BytesIO(base64.b64decode(text.split(",")[1])))


def saved(file):
    return np.asarray(Image.open(file).convert("RGB")).astype(int)


def save_path(page):
    with page.expect_download() as download:
        page.click("#save-path")
    download.value.save_as(download.value.suggested_filename)


def run_shown(page, selector, more):
    """Runs the command that the page shows."""
    words = [command("")[0], *shlex.split(page.inner_text(selector))[1:], *more.split(), "--json"]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


def at(page, across=0.5, down=0.5):
    box = page.locator("#frame").bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def drag(page, start, end, **options):
    page.mouse.move(*start)
    page.mouse.down(**options)
    page.mouse.move(*end, steps=4)
    page.mouse.up(**options)


def distance(fields):
    return np.linalg.norm(fields["position"] - fields["pivot"])


@pytest.mark.parametrize("model", ["@demo", "@tiny/models/mip-flax --samples 24 --background 0,0.5,1"])
def test_every_layer_converges_to_what_render_gives(view, open_page, device, model):
    page = open_page(view(model, device))
    drag(page, at(page), at(page, 0.6, 0.55))
    page.mouse.wheel(0, 300)
    settled(page)
    page.click("#add-keyframe")
    save_path(page)
    layers = {
        "rgb": "",
        "depth": "logarithmic",
        "normals": "world's x",
        "density_normals": "density falls",
        "opacity": "",
    }
    report = run_shown(page, "#path-command", f"--outputs {','.join(layers)} --video none")
    assert len(report["views"]) == 1 and saved("frames/rgb/0000.png").std() > 10
    for layer, meaning in layers.items():
        page.locator(f"#layers input[value={layer}]").check()
        settled(page)
        assert "final, 96 x 64" in page.inner_text("#quality") and meaning in page.inner_text("#meaning")
        assert page.locator("#scale").is_visible() == (layer in ("depth", "opacity"))
        if layer == "depth":
            # A path's frames share one range of depth, so only the order of the colours is the same.
            assert 0 < float(page.inner_text("#low")) < float(page.inner_text("#high"))
        else:
            np.testing.assert_array_equal(pixels(page), saved(f"frames/{layer}/0000.png"))


def test_the_mouse_and_the_keys_orbit_pan_zoom_and_fly(view, open_page):
    page = open_page(view("@demo"))

    def after(act):
        before = settled(page)
        act()
        now = settled(page)
        moved = {key for key in ("position", "direction", "pivot") if np.abs(now[key] - before[key]).max() > 1e-4}
        return moved, round(distance(now) / distance(before), 3)

    orbits, pans = ({"position", "direction"}, 1), ({"position", "pivot"}, 1)
    assert after(lambda: drag(page, at(page), at(page, 0.7, 0.6))) == orbits
    assert after(lambda: drag(page, at(page), at(page, 0.55), button="right")) == pans
    assert after(lambda: page.mouse.wheel(0, -600)) == ({"position"}, 0.5)
    assert after(lambda: page.keyboard.press("ArrowLeft")) == orbits
    assert after(lambda: page.keyboard.press("Shift+ArrowUp")) == pans
    assert after(lambda: page.keyboard.press("w", delay=200)) == pans
    moved, ratio = after(lambda: page.keyboard.press("-"))
    assert moved == {"position"} and ratio > 1
    page.get_by_role("radio", name="fly").check()
    assert after(lambda: drag(page, at(page), at(page, 0.6))) == ({"direction", "pivot"}, 1)

    settled(page)
    np.testing.assert_array_equal(pixels(open_page(view("@demo"), page.evaluate("location.hash"))), pixels(page))


def test_fingers_orbit_pan_and_zoom_on_a_phone(view, open_page):
    page = open_page(view("@demo"), viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    session, (x, y) = page.context.new_cdp_session(page), at(page)

    def touch(*moves):
        for kind, places in zip(["touchStart", *["touchMove"] * (len(moves) - 1), "touchEnd"], [*moves, []]):
            points = [{"x": x + place, "y": y, "id": index} for index, place in enumerate(places)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        return settled(page)

    first, turned = settled(page), touch([0], [30], [60])
    assert np.dot(first["direction"], turned["direction"]) < 0.95 and (first["pivot"] == turned["pivot"]).all()
    pinched = touch([-40, 40], [-60, 60], [-80, 80])
    assert distance(pinched) == pytest.approx(distance(turned) / 2, rel=0.01)
    panned = touch([-40, 40], [-20, 60], [0, 80])
    assert (
        np.linalg.norm(panned["pivot"] - pinched["pivot"]) > 0.05
        and (panned["direction"] == pinched["direction"]).all()
    )


def test_a_click_measures_a_pixel_and_the_camera_then_turns_about_it(view, open_page):
    page = open_page(view("@demo"))
    page.click("#add-keyframe")
    save_path(page)
    run_shown(page, "#path-command", "--outputs depth --raw npy --video none")
    page.mouse.click(*at(page, 44.5 / 96, 36.5 / 64))
    expect(page.locator("#pixel")).to_contain_text("44, 36")
    depth, picked = np.load("frames/depth/0000.npy")[36, 44], settled(page)
    assert float(page.locator("#pixel dd").nth(2).inner_text()) == pytest.approx(depth, rel=1e-3)
    assert np.dot(picked["pivot"] - picked["position"], picked["direction"]) == pytest.approx(depth, rel=1e-5)
    drag(page, at(page), at(page, 0.8))
    settled(page)
    dot = page.locator(".pivot").bounding_box()
    assert (dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2) == pytest.approx(
        at(page, 44.5 / 96, 36.5 / 64), abs=1.5
    )
    page.mouse.click(*at(page, 0.01, 0.01))
    expect(page.locator("#pixel")).to_contain_text("no surface")


def test_a_datasets_camera_shows_its_photograph_its_error_and_the_psnr_of_eval(view, open_page, run):
    report = run("eval --model @demo --data @demo --downscale 4 --outputs rgb,truth,depth")
    page = open_page(view("@demo --data @demo --downscale 4"))
    page.mouse.move(*at(page))
    page.mouse.wheel(0, 1200)
    settled(page)
    assert page.locator(".camera").count() == 4 and page.locator("#photograph").is_hidden()
    page.locator(".camera[data-view='2']").hover(force=True)
    box = page.locator(".camera[data-view='2']").bounding_box()
    for across in np.linspace(0, 1, 20):
        place = box["x"] + across * box["width"], box["y"] + box["height"] / 2
        if page.evaluate("([x, y]) => document.elementFromPoint(x, y).dataset.view", place):
            break
    page.mouse.click(*place)
    for scores in report["views"][2:]:
        assert settled(page)["view"] == f"test/{scores['name']}"
        assert f"PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.4f}" in page.inner_text("#scores")
        expect(page.locator("#error")).to_be_visible()
        render, truth = (saved(f"out/{output}/{scores['name']}.png") for output in ("rgb", "truth"))
        for canvas, expected in (("picture", render), ("photograph", truth), ("error", np.abs(render - truth))):
            np.testing.assert_array_equal(pixels(page, canvas), expected)
        page.click("#next")
    page.get_by_role("radio", name="depth").check()
    settled(page)
    np.testing.assert_array_equal(pixels(page), saved(f"out/depth/{report['views'][0]['name']}.png"))
    drag(page, at(page), at(page, 0.7))
    assert "view" not in settled(page) and page.locator("#photograph").is_hidden()


def test_keyframes_become_a_path_and_a_dragged_box_a_mesh(view, open_page):
    page = open_page(view("@demo"))
    for _ in range(3):
        page.click("#add-keyframe")
        drag(page, at(page), at(page, 0.6))
    page.get_by_label("Remove keyframe 2").click()
    page.reload()
    page.get_by_label("Go to keyframe 2").click()
    page.fill("#seconds", "0.25")
    save_path(page)
    settled(page)
    assert len(run_shown(page, "#path-command", "--video none")["views"]) == 6
    np.testing.assert_array_equal(pixels(page), saved("frames/rgb/0005.png"))

    page.get_by_role("radio", name="box").check()
    drag(page, at(page, 0.02, 0.02), at(page, 0.98, 0.98))
    whole = np.array(page.locator(".handle").nth(5).wait_for() or settled(page)["box"].split(","), float)
    top = page.locator(".handle[data-side='5']").bounding_box()
    drag(page, (top["x"] + 9, top["y"] + 9), (top["x"] + 9, top["y"] + 60))
    box = np.array(settled(page)["box"].split(","), float)
    assert (box[:5] == whole[:5]).all() and whole[2] < box[5] < whole[5] - 0.1
    page.click("#copy-box")
    assert page.evaluate("navigator.clipboard.readText()") in page.inner_text("#box-command")
    mesh = run_shown(page, "#box-command", "--resolution 16")
    assert mesh["box"] == pytest.approx(box, abs=1e-6) and mesh["n_faces"] > 100


def test_a_watched_run_is_followed_from_before_its_first_checkpoint(view, open_page):
    page = open_page(view("logs --watch"), state="none")
    expect(page.locator("#quality")).to_contain_text("waiting for a checkpoint")
    Path("logs").mkdir()
    seen = []
    for step, sources in ((100, ("model", "model_fine")), (200, ("model_fine", "model"))):
        for name, source in zip(("model", "model_fine"), sources):
            shutil.copy(TINY / f"models/nerf-tf/{source}_001500.npy", f"logs/{name}_{step:06}.npy")
        expect(page.locator("#facts")).to_contain_text(f"step {step}")
        seen.append((settled(page)["position"], pixels(page)))
    assert (seen[0][0] == seen[1][0]).all() and (seen[0][1] != seen[1][1]).any()


@needs_proc
def test_a_move_or_another_tab_does_not_wait_for_a_slow_picture_and_a_closed_tab_costs_nothing(view, open_page):
    viewer = view(SLOW)
    slow = open_page(viewer, LARGE, state="preview")
    other = open_page(viewer, "#size=12x8")
    assert "final, 12 x 8" in other.inner_text("#quality") and "preview" in slow.inner_text("#quality")
    slow.evaluate("location.hash = 'size=8x12'")
    expect(slow.locator("#quality")).to_contain_text("final, 8 x 12")
    slow.evaluate(f"location.hash = '{LARGE}'")
    expect(slow.locator("#quality")).to_contain_text("preview")
    assert not np.array_equal(pixels(slow), pixels(other))

    slow.close()
    assert viewer.ask(f"{viewer.path}scene")[0] == 200
    ticks = viewer.counters()[0]
    time.sleep(1)
    assert viewer.counters()[0] - ticks < 10


def test_the_page_says_what_is_wrong_with_a_size_a_link_and_a_stopped_server(view, open_page):
    viewer = view("@demo")
    page = open_page(viewer, "#size=100000x100000", state="stale")
    expect(page.locator("#trouble")).to_contain_text("not 100000 x 100000")
    page.evaluate("location.hash = 'size=96x64&view=<b>'")
    expect(page.locator("#trouble")).to_have_text("There is no view named <b>, so the first view is shown.")
    settled(page)
    viewer.stop()
    drag(page, at(page), at(page, 0.7))
    expect(page.locator("#trouble")).to_contain_text("The server does not answer")
    assert "final" not in page.inner_text("#quality")


def test_the_server_answers_only_its_own_page_and_survives_bad_requests(view):
    viewer = view("@demo --data @demo")
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[0-9a-f]{32}/", viewer.address)
    for path in ("/", "/status", f"/{'0' * 32}/", f"/{'0' * 32}/scene", viewer.path[:-2] + "/"):
        status, text, _ = viewer.ask(path)
        assert status == 403 and b"token" in text and viewer.path[1:-1].encode() not in text
    for headers in (
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "null"},
    ):
        assert viewer.ask(f"{viewer.path}scene", **headers)[0] == 403
    assert viewer.ask(viewer.path, Host="localhost:9", Origin="http://localhost:9")[0] == 200
    for name in ("photograph/4", "photograph/..%2F..%2FCargo.toml", "../Cargo.toml", "model.safetensors"):
        assert viewer.ask(viewer.path + name)[0] in (400, 404)
    wrong = [
        {"size": (0, 9)},
        {"size": (2**31, 9)},
        {"size": (-1, 9)},
        {"fov": 180},
        {"up": [0, 2, -1]},
        {"layer": "points"},
    ]
    for fields in [*wrong, {"position": [1e300, 0, 0]}, {"direction": [0, 0, 0]}]:
        assert viewer.picture(**fields)[0] in (400, 422)
    assert viewer.ask(f"{viewer.path}pixel", {"shot": {"view": 0}, "pixel": [2**32 - 1, 0]})[0] == 400
    assert [viewer.picture(size, "normals")[0] for size in ((1, 1), (2048, 1), (64, 48))] == [200] * 3


@needs_proc
def test_the_browser_is_given_an_address_that_works_once(view):
    Path("xdg-open").write_text('#!/bin/sh\necho "$1" > opening && /bin/mv opening opened\n')
    Path("xdg-open").chmod(0o755)
    viewer = view("@demo", env={"PATH": os.getcwd(), "DISPLAY": ":none"})
    for _ in range(300):
        time.sleep(0 if Path("opened").exists() else 0.1)
    path = urlparse(Path("opened").read_text().strip()).path
    assert path != viewer.path and viewer.ask(path)[2]["Location"] == viewer.path and viewer.ask(path)[0] == 403


@needs_proc
def test_memory_is_flat_over_a_thousand_moves(view):
    viewer, pages = view("@demo --memory 16MiB"), []
    for moves in (range(200), range(200, 1200)):
        for move in moves:
            layer = ("rgb", "depth", "normals")[move % 3]
            assert viewer.picture(layer=layer, tab=move // 10, position=[move / 1000, -4, 2])[0] == 200
        pages.append(viewer.counters()[1])
    assert (pages[1] - pages[0]) * os.sysconf("SC_PAGE_SIZE") < 2 << 20


def test_a_bad_model_or_a_taken_port_is_refused_before_any_address(view, run):
    assert "--port 0" in run(f"view @demo --port {view('@demo').port}", code=1)
    assert str(DEMO / "absent") in run("view @demo/absent", code=1)
