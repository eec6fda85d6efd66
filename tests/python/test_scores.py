"""These tests cover scoring protocols, tables, thresholds, and the options that replace mip-NeRF's eval.py."""

import csv
import json
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import TINY, command
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

SPHERES = "eval --model @tiny/models/mip-flax --data @tiny/spheres --exact"


def psnr(a, b):
    return -10 * np.log10(np.mean((a.astype(float) - b) ** 2))


def photograph(background):
    rgba = np.asarray(Image.open(TINY / "spheres/test/r_0.png").convert("RGBA"), np.float32) / 255
    return rgba[..., :3] * rgba[..., 3:] + background * (1 - rgba[..., 3:])


def test_nerfbaselines_truncates_and_jnerf_scores_on_black(run):
    report = run(f"{SPHERES} --views 0 --raw npy --protocol nerfbaselines")
    rendered, truth = (np.floor(image.clip(0, 1) * 255) / 255 for image in (np.load("out/rgb/r_0.npy"), photograph(1)))
    assert report["mean"]["psnr"] == pytest.approx(psnr(rendered, truth), abs=1e-4)
    assert report["protocol"]["name"] == "nerfbaselines" and report["warnings"] == []

    black = run(f"{SPHERES} --views 0 --raw npy --protocol jnerf")
    assert black["mean"] == {
        "psnr": pytest.approx(psnr(np.load("out/rgb/r_0.npy"), photograph(0)), abs=1e-4),
        "ssim": None,
    }
    assert "trained on the background [1.0, 1.0, 1.0]" in black["warnings"][0]
    assert [black[key] == report[key] for key in ("model_hash", "truth_hash", "fingerprint")] == [True, True, False]


def test_a_multiscale_set_has_a_mean_for_each_scale(run):
    report = run("eval --model @tiny/models/mip-flax --data @tiny/spheres-multiscale --exact")
    assert [view["width"] for view in report["views"]] == [32, 16]
    assert [(scale["width"], scale["psnr"]) for scale in report["mean_per_scale"]] == [
        (view["width"], view["psnr"]) for view in report["views"]
    ]


def test_names_stay_text_in_the_tables(run):
    name = '=1+1,"a"|<b>'
    for folder in "ab":
        Path(folder).mkdir()
        shutil.copy(TINY / "metrics/odd_a.png", f"{folder}/{name}.png")
    assert run("compare a b --out out")["mean"]["psnr"] == "inf"
    (row,) = csv.DictReader(Path("out/scores.csv").read_text().splitlines())
    assert (row["view"], float(row["psnr"])) == ("'" + name, float("inf"))
    assert r'| =1+1,"a"\|\<b\> |  inf | 1.0000 |' in Path("out/scores.md").read_text()


def test_a_baseline_names_the_views_that_got_worse(run):
    report = run(SPHERES)
    run(f"{SPHERES} --baseline out/report.json --max-drop 0 --out again")
    assert "its own baseline" in run(f"{SPHERES} --baseline out/report.json", code=2)
    report["views"][1]["psnr"] += 0.5
    Path("base.json").write_text(json.dumps(report))
    message = run(f"{SPHERES} --baseline base.json --max-drop 0.4", code=3)
    assert "view r_1 fell from" in message and "view r_0 fell" not in message
    run(f"{SPHERES} --baseline base.json --max-drop 0.6")
    report["views"][1]["name"] = "gone"
    Path("more.json").write_text(json.dumps(report))
    assert "view gone is in the baseline" in run(f"{SPHERES} --baseline more.json", code=3)
    run(f"{SPHERES} --baseline more.json --views 0")
    assert "downscale 1" in run(f"{SPHERES} --baseline base.json --downscale 2", code=2)
    assert "not a report" in run(f"{SPHERES} --baseline @tiny/spheres/transforms_test.json", code=1)


def test_one_identical_pair_passes_no_gate_and_no_input_is_overwritten(run):
    for folder, second in (("a", "odd_a"), ("b", "odd_b")):
        Path(folder, "rgb").mkdir(parents=True)
        shutil.copy(TINY / "metrics/odd_a.png", f"{folder}/rgb/same.png")
        shutil.copy(TINY / f"metrics/{second}.png", f"{folder}/rgb/other.png")
    assert "mean PSNR is 20.57" in run("compare a/rgb b/rgb --min-psnr 40", code=3)
    assert "written over it" in run("compare a/rgb b/rgb --outputs all --out b", code=2)


def test_a_second_run_leaves_no_values_of_the_first(run):
    run(f"{SPHERES} --raw npy")
    run(f"{SPHERES} --background black")
    assert sorted(path.name for path in Path("out/rgb").iterdir()) == ["r_0.png", "r_1.png"]
    assert "**Warning:** the model was most likely trained on" in Path("out/scores.md").read_text()
    assert "holds a rendering's report" in run("compare out/rgb @tiny/spheres/test --out out", code=2)


def test_the_mipnerf_layout_has_its_names_and_values(run):
    report = run(f"{SPHERES} --layout mipnerf --views 1")
    names = "acc_001.tiff color_001.png depth_001.png depth_mod_001.png depth_normals_001.png distance_001.tiff"
    assert sorted(path.name for path in Path("out/test_preds").iterdir()) == [
        *names.split(),
        "psnrs_1500.txt",
        "ssims_1500.txt",
    ]
    assert np.loadtxt("out/test_preds/psnrs_1500.txt") == report["mean"]["psnr"]
    opacity = np.load(TINY / "cases/mip-flax/opacity.npy")
    assert np.allclose(tifffile.imread("out/test_preds/acc_001.tiff"), opacity, atol=3e-5)
    depth_error = tifffile.imread("out/test_preds/distance_001.tiff") - np.load(TINY / "cases/mip-flax/depth.npy")
    assert np.abs(depth_error[opacity > 0.5]).max() < 1e-4


@pytest.mark.usefixtures("run")
def test_watch_scores_each_whole_checkpoint_into_tensorboard():
    whole = (TINY / "models/mip-flax/checkpoint_1500").read_bytes()

    def at_step(step):
        """Changes the step that the file holds, which is a little-endian int32 or a msgpack integer."""
        patched = whole.replace(b"\xdc\x05\x00\x00", step.to_bytes(4, "little"))
        return patched.replace(b"step\xcd\x05\xdc", b"step\xcd" + step.to_bytes(2, "big"))

    Path("run").mkdir()
    for step in (100, 200):
        Path(f"run/checkpoint_{step}").write_bytes(at_step(step))
    line = "eval --model run --data @tiny/spheres --exact --watch --watch-until 300 --watch-timeout 60 --tensorboard"
    with subprocess.Popen(command(line), stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as watch:
        assert any("[2/2]" in line for line in watch.stderr)
        Path("run/checkpoint_300").write_bytes(whole[:9000])
        assert any("not scored unless it changes" in line for line in watch.stderr)
        time.sleep(0.1)
        assert not Path("out/step_300").exists()
        Path("run/checkpoint_300").write_bytes(at_step(300))
        assert watch.wait(60) == 0
    assert sorted(path.name for path in Path("out").glob("step_*")) == ["step_200", "step_300"]

    events = EventAccumulator("out/tensorboard").Reload()
    mean = json.loads(Path("out/step_300/report.json").read_text())["mean"]["psnr"]
    assert [(event.step, event.value) for event in events.Scalars("psnr")] == [
        (step, pytest.approx(mean)) for step in (200, 300)
    ]
    assert events.Images("rgb/r_1")[-1].encoded_image_string == Path("out/step_300/rgb/r_1.png").read_bytes()


def test_training_writes_its_curves_to_tensorboard(run):
    data = TINY.parent / "fixtures/run-version-1/data"
    shutil.copytree(data, "data")
    report = run("train --data data --steps 50 --samples-per-step 1024 --validate-every 25 --tensorboard-dir board")
    events = EventAccumulator("board").Reload()
    assert [event.step for event in events.Scalars("train/loss")] == [25, 50]
    assert events.Scalars("psnr")[-1].value == pytest.approx(report["mean"]["psnr"])
    assert [event.width for event in events.Images("normals/r_0")] == [16, 16]
