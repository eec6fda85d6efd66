"""Other programs read back the depth, RGBA pictures, point clouds and videos, and camera paths are followed."""

import json
import subprocess
from pathlib import Path

import numpy as np
import OpenEXR
import pytest
import tifffile
from conftest import DEMO, program
from PIL import Image
from plyfile import PlyData

RENDER = "render --model @demo --data @demo --downscale 8"
CAMERAS = json.loads((DEMO / "transforms_test.json").read_text())
POSE = np.array(CAMERAS["frames"][0]["transform_matrix"])
FOV = np.degrees(CAMERAS["camera_angle_x"])


def test_every_form_of_depth_holds_the_same_values(run):
    report = run(f"{RENDER} --views 0 --outputs depth,depth16 --raw npy,exr,tiff --depth-scale 5000")
    depth = np.load("out/depth/r_0.npy")
    (channel,) = OpenEXR.File("out/depth/r_0.exr").channels().values()
    assert (
        depth.max() > 3 and (channel.pixels == depth).all() and (tifffile.imread("out/depth/r_0.tiff") == depth).all()
    )
    counts = np.asarray(Image.open("out/depth16/r_0.png"))
    assert np.abs(counts / report["protocol"]["depth_scale"] - depth).max() < 0.51 / 5000
    assert "clipped" in run(f"{RENDER} --views 0 --outputs depth16 --depth-scale 50000", code=0)


def test_rgba_over_any_background_is_the_render_on_it(run):
    run(f"{RENDER} --views 0 --outputs rgba --out alpha")
    run(f"{RENDER} --views 0 --background 0.2,0.4,0.9 --raw npy")
    rgba = np.asarray(Image.open("alpha/rgba/r_0.png")) / 255
    over = rgba[..., :3] * rgba[..., 3:] + np.array([0.2, 0.4, 0.9]) * (1 - rgba[..., 3:])
    assert np.abs(over - np.load("out/rgb/r_0.npy")).max() < 2 / 255 and rgba[..., 3].max() == 1


def test_the_point_cloud_is_the_toy_in_the_datasets_world(run):
    run(f"{RENDER} --downscale 4 --outputs points,opacity,depth --raw npy")
    points = PlyData.read("out/points.ply")["vertex"].data
    solid, depth = (
        np.stack([np.load(it) for it in sorted(Path("out", name).glob("*.npy"))]) for name in ("opacity", "depth")
    )
    solid = solid > 0.5
    # Only a pixel at a step in depth may be left out, as a flying point.
    steps = [np.abs(np.roll(depth, shift, axis) - depth) for shift in (-1, 1) for axis in (1, 2)]
    assert 0.999 * (solid & (np.max(steps, axis=0) < 0.15)).sum() < len(points) <= solid.sum()
    # The green base is 16 by 10 studs of 0.115, and its top is 2.6 studs below the middle.
    is_base = (
        (points["green"] > 110) & (points["green"] > 1.3 * points["red"]) & (points["green"] > 1.3 * points["blue"])
    )
    base = points[is_base & (points["z"] < -0.2)]
    assert np.median(base["z"]) == pytest.approx(-0.299, abs=0.008) and np.median(base["nz"]) > 0.85
    assert [np.percentile(np.abs(base[axis]), 98) for axis in "xy"] == pytest.approx([0.92, 0.575], abs=0.03)


def first_view(run):
    run(f"{RENDER} --views 0 --raw npy --out view")
    return np.load("view/rgb/r_0.npy")


def assert_first_frame_is(view, run, flags):
    run(f"{RENDER} --raw npy --video none {flags}")
    assert np.abs(np.load("out/rgb/0000.npy") - view).mean() < 1e-5


def test_a_nerfstudio_path_is_moved_back_into_the_datasets_world(run):
    def write(pose):
        cameras = [{"camera_to_world": pose.ravel().tolist(), "fov": FOV}]
        Path("camera_path.json").write_text(
            json.dumps({"camera_path": cameras, "render_width": 400.0, "render_height": 400.0})
        )

    view = first_view(run)
    write(POSE)
    assert_first_frame_is(view, run, "--path camera_path.json")

    transform = np.array([[0, 1, 0, 0.3], [0, 0, 1, -2], [1, 0, 0, 0.5], [0, 0, 0, 1]])
    moved = transform @ POSE
    moved[:3, 3] *= 0.25
    write(moved)
    Path("dataparser_transforms.json").write_text(json.dumps({"transform": transform[:3].tolist(), "scale": 0.25}))
    assert_first_frame_is(view, run, "--path camera_path.json")

    # nerfstudio's transform starts from COLMAP's world, but the dataset's poses already include `applied_transform`.
    applied = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    Path("transforms.json").write_text(
        json.dumps({**CAMERAS, "w": 400, "h": 400, "applied_transform": applied[:3].tolist()})
    )
    Path("dataparser_transforms.json").write_text(
        json.dumps({"transform": (transform @ applied)[:3].tolist(), "scale": 0.25})
    )
    assert_first_frame_is(view, run, "--path camera_path.json --data transforms.json")

    Path("camera_path.json").write_text('{"keyframes": [], "camera_path": []}')
    assert "camera_path.json: its `camera_path` is empty" in run(f"{RENDER} --path camera_path.json", code=1)


def test_an_instant_ngp_path_is_read_in_its_own_axes(run):
    matrix = (POSE[:3] * [1, -1, -1, 0.33] + [0, 0, 0, 0.5])[[1, 2, 0]]
    w = np.sqrt(1 + np.trace(matrix[:, :3])) / 2
    xyz = [(matrix[j, i] - matrix[i, j]) / (4 * w) for i, j in ((1, 2), (2, 0), (0, 1))]
    Path("base_cam.json").write_text(json.dumps({"path": [{"R": [*xyz, w], "T": matrix[:, 3].tolist(), "fov": FOV}]}))
    assert_first_frame_is(first_view(run), run, "--path base_cam.json --frames 2")


def test_interpolation_starts_at_the_first_view(run):
    assert_first_frame_is(first_view(run), run, "--path interpolate --frames 3")


def test_a_turntable_is_a_gif_and_an_mp4_with_one_range_of_depth(run):
    ffprobe = program("ffprobe")
    report = run(
        f"{RENDER} --path orbit --frames 6 --fps 12 --size 51x41 --outputs rgb,depth,opacity --raw npy --out=-a:b'$c"
    )
    out = Path("-a:b'$c").absolute()
    gif = Image.open(out / "rgb.gif")
    assert (gif.n_frames, gif.size, gif.info["loop"]) == (6, (51, 41), 0)
    probed = subprocess.check_output([ffprobe, "-v", "error", "-of", "json", "-show_streams", out / "depth.mp4"])
    (stream,) = json.loads(probed)["streams"]
    assert [stream[key] for key in ("nb_frames", "width", "height", "r_frame_rate")] == ["6", 52, 42, "12/1"]

    near, far = np.log(report["protocol"]["depth_range"])
    turbo = np.frombuffer((DEMO.parent / "turbo.rgb").read_bytes(), np.uint8).reshape(256, 3).astype(int)
    for frame in range(6):
        solid = np.load(out / f"opacity/{frame:04}.npy") > 0.999
        share = (far - np.log(np.load(out / f"depth/{frame:04}.npy")[solid])) / (far - near)
        picture = np.asarray(Image.open(out / f"depth/{frame:04}.png"))[solid]
        assert solid.sum() > 100 and np.abs(picture - turbo[(256 * share).clip(0, 255).astype(int)]).mean() < 1


def test_without_ffmpeg_there_is_still_a_gif(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    spiral = "render --model @tiny/models/mip-flax-llff --data @tiny/spheres-llff --exact --path spiral --frames 3"
    assert "ffmpeg" in run(f"{spiral} --video mp4", code=1) and not Path("out").exists()
    run(spiral)
    assert Image.open("out/rgb.gif").n_frames == 3 and not Path("out/rgb.mp4").exists()
