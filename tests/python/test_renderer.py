"""`Renderer` is compared with the reference programs' renders and with the command line."""

import dataclasses
import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
from conftest import DEMO, TINY, Tensor

import raybatch

SPHERES, MODELS = TINY / "spheres", TINY / "models"


def flax_tree():
    def array(_, payload):
        shape, dtype, data = msgpack.unpackb(payload)
        return np.frombuffer(data, dtype).reshape(shape)

    return msgpack.unpackb((MODELS / "mip-flax/checkpoint_1500").read_bytes(), ext_hook=array)


def keras_lists():
    return [list(np.load(MODELS / f"nerf-tf/model{fine}_001500.npy", allow_pickle=True)) for fine in ("", "_fine")]


class Module:
    """Imitates nerf-pytorch's network, with weights from a Keras list."""

    def __init__(self, weights):
        trunk = [f"pts_linears.{i}" for i in range(len(weights) // 2 - 4)]
        names = [*trunk, "feature_linear", "views_linears.0", "rgb_linear", "alpha_linear"]
        keys = [f"{name}.{part}" for name in names for part in ("weight", "bias")]
        self.state_dict = lambda: {key: Tensor(array.T) for key, array in zip(keys, weights, strict=True)}


def assert_renders(model, case, device="cpu", data=SPHERES, view=1):
    [camera] = raybatch.cameras(data, views=[view])
    frame = raybatch.Renderer(model, device, "4MiB", exact=True).render(camera)
    for name in ("rgb", "opacity"):
        np.testing.assert_allclose(frame[name], np.load(TINY / f"cases/{case}/{name}.npy"), atol=2e-4)


def test_a_path_renders_as_the_reference_does(device):
    assert_renders(MODELS / "mip-flax", "mip-flax", device)
    assert_renders(str(MODELS / "mip-flax-llff"), "mip-flax-llff", device, TINY / "spheres-llff", 0)


def test_parameters_in_memory_render_as_the_reference_does():
    assert_renders(flax_tree(), "mip-flax")
    assert_renders(SimpleNamespace(params=flax_tree()["optimizer"]["target"]), "mip-flax")
    coarse, fine = keras_lists()
    saved = {
        "global_step": 1500,
        "network_fn_state_dict": Module(coarse).state_dict(),
        "network_fine_state_dict": Module(fine).state_dict(),
        "optimizer_state_dict": {"state": {0: {"exp_avg": Tensor(coarse[0])}}, "param_groups": [{"params": [0, 1]}]},
    }
    as_lists = [[array.tolist() for array in network] for network in (coarse, fine)]
    for model in ((coarse, fine), as_lists, (Module(coarse), Module(fine)), saved):
        assert_renders(model, "nerf-tf")


def test_a_training_loop_validates_without_saving(run):
    tree, scores = flax_tree(), []
    for scale in (0.5, 1):
        scaled = json.loads(json.dumps(tree, default=lambda array: (scale * array).tolist()))  # noqa: B023
        with raybatch.Renderer(scaled, device="cpu") as renderer:
            scores.append(renderer.evaluate(SPHERES)["mean"]["psnr"])
    assert list(Path().iterdir()) == [] and scores[0] < scores[1]
    assert scores[1] == run("eval --model @tiny/models/mip-flax --data @tiny/spheres")["mean"]["psnr"]
    with pytest.raises(ValueError, match="closed"):
        renderer.evaluate(SPHERES)


def test_a_renderer_takes_new_parameters_and_keeps_the_old_after_an_error(device):
    halved = json.loads(json.dumps(flax_tree(), default=lambda array: (0.5 * array).tolist()))
    fresh = [raybatch.Renderer(it, device, samples=16).evaluate(SPHERES)["mean"] for it in (halved, flax_tree())]
    renderer = raybatch.Renderer(halved, device, samples=16)
    assert renderer.evaluate(SPHERES)["mean"] == fresh[0] != fresh[1]
    renderer.load(flax_tree())
    with pytest.raises(ValueError):
        renderer.load({"weights": np.zeros(3)})
    assert renderer.evaluate(SPHERES)["mean"] == fresh[1]


def test_results_are_the_command_lines(run):
    flags = "--downscale 4 --views 2,0 --background black --protocol skimage"
    want = run(f"eval --model @demo --data @demo {flags} --outputs all,median_depth --raw npy")
    renderer = raybatch.Renderer(DEMO, "cpu", "16MiB", background="black", protocol="skimage")
    got = renderer.evaluate(DEMO, downscale=4, views=np.array([2, 0]), out="mine")
    assert (got["mean"], got["fingerprint"]) == (want["mean"], want["fingerprint"])
    assert got == json.loads(Path("mine/report.json").read_text()) and got["memory"]["budget_bytes"] == 16 << 20
    assert Path("mine/rgb/r_2.png").read_bytes() == Path("out/rgb/r_2.png").read_bytes()

    [listed] = raybatch.cameras(DEMO, downscale=4, views=[2])
    own = raybatch.Camera(listed.world_from_camera[:3], 100, 100, listed.fx)
    for camera in (listed, own, {key: value for key, value in vars(listed).items() if key != "_origin"}):
        frame = renderer.render(camera)
        assert set(frame) == {"rgb", "opacity", "depth", "distance", "normals", "median_depth"}
        assert all(np.array_equal(values, np.load(f"out/{name}/r_2.npy")) for name, values in frame.items())


def test_a_changed_camera_stays_in_its_datasets_space():
    renderer = raybatch.Renderer(MODELS / "mip-flax-llff", "cpu", exact=True)
    first, second = raybatch.cameras(TINY / "spheres-llff", split="train")
    moved = dataclasses.replace(first, world_from_camera=second.world_from_camera)
    assert not np.array_equal(renderer.render(first)["rgb"], renderer.render(second)["rgb"])
    assert np.array_equal(renderer.render(moved)["rgb"], renderer.render(second)["rgb"])
    own = raybatch.Camera(second.world_from_camera, second.width, second.height, second.fx)
    for camera in (own, pickle.loads(pickle.dumps(second))):
        assert np.array_equal(renderer.render(camera)["rgb"], renderer.render(second)["rgb"])


def test_one_renderer_follows_its_datasets():
    make = lambda: raybatch.Renderer(flax_tree(), "cpu", exact=True)
    shared = make()
    for data in (SPHERES, TINY / "spheres-llff", SPHERES):
        assert shared.evaluate(data)["mean"] == make().evaluate(data)["mean"]


def test_a_list_of_devices_shares_the_views():
    report = raybatch.Renderer(DEMO, ["cpu", "cpu"]).evaluate(DEMO, downscale=8)
    assert len({view["device"] for view in report["views"]}) == 2


def test_warnings_are_logged(caplog):
    raybatch.Renderer(DEMO, "cpu").evaluate(DEMO, downscale=50, views=[0])
    assert [(record.name, record.levelname) for record in caplog.records] == [("raybatch", "WARNING")]
    assert "no SSIM" in caplog.text


def test_bad_input_raises_an_ordinary_exception_that_says_why(tmp_path):
    renderer, [camera] = raybatch.Renderer(DEMO, "cpu"), raybatch.cameras(DEMO, downscale=50, views=[0])
    changed = lambda **fields: renderer.render(dataclasses.replace(camera, **fields))
    broken = keras_lists()[0]
    broken[2] = np.full_like(broken[2], np.nan)
    for call, kind, words in [
        (lambda: raybatch.Renderer(tmp_path / "nothing"), FileNotFoundError, "nothing"),
        (lambda: raybatch.Renderer(DEMO / "transforms_test.json"), ValueError, "not a checkpoint"),
        (lambda: raybatch.Renderer(3), TypeError, "give a path"),
        (lambda: raybatch.Renderer({"w": np.ones((2, 2))}), ValueError, "layout is unknown"),
        (lambda: raybatch.Renderer({"Dense_0": {"kernel": np.ones((8, 2, 2))}}), ValueError, "unreplicate"),
        (lambda: raybatch.Renderer(broken), ValueError, "NaN"),
        (lambda: raybatch.Renderer(DEMO, memory="1KiB"), MemoryError, r'would do .* use `memory="\d+KiB"`'),
        (lambda: raybatch.Renderer(DEMO, "cpu", precision="f16"), RuntimeError, "suits `precision`;"),
        (lambda: renderer.evaluate(DEMO, downscale=999), ValueError, "`downscale=999` leaves nothing"),
        (lambda: renderer.evaluate(DEMO, split="val"), ValueError, 'use `split="test"`'),
        (lambda: raybatch.Renderer(DEMO, device="no such card"), RuntimeError, "no adapter"),
        (lambda: raybatch.Renderer(DEMO, protocol="lpips"), ValueError, "choose mipnerf"),
        (lambda: raybatch.Renderer(DEMO, smaples=3), ValueError, "unknown field `smaples`"),
        (lambda: raybatch.Renderer(flax_tree(), near=7), ValueError, "near < far"),
        (lambda: renderer.evaluate(tmp_path / "nothing"), FileNotFoundError, "nothing"),
        (lambda: renderer.evaluate(DEMO, split="dev"), ValueError, "choose train"),
        (lambda: renderer.evaluate(DEMO, views=[4]), ValueError, "no view 4.* give `views` within"),
        (lambda: renderer.evaluate(DEMO, views=[-1]), ValueError, "from 0"),
        (lambda: renderer.evaluate(DEMO, views=[]), ValueError, "no view"),
        (lambda: renderer.evaluate(DEMO, out=DEMO / "model.safetensors"), OSError, "cannot write"),
        (lambda: renderer.render(np.eye(4)), TypeError, "raybatch.Camera"),
        (lambda: renderer.render({"width": 3}), ValueError, "lacks world_from_camera"),
        (lambda: changed(world_from_camera=np.zeros((4, 4))), ValueError, "singular"),
        (lambda: changed(world_from_camera=np.eye(3)), ValueError, "shape"),
        (lambda: changed(fx=np.nan), ValueError, "focal"),
        (lambda: changed(width=10**6, height=10**6), ValueError, "pixels"),
    ]:
        with pytest.raises(kind, match=words):
            call()
    assert changed(width=5)["rgb"].shape == (8, 5, 3)


def test_the_default_is_bounded_and_fast_must_be_asked_for():
    def scored(**sampling):
        renderer = raybatch.Renderer(MODELS / "mip-flax", "cpu", **sampling)
        return renderer.evaluate(SPHERES, views=[0])

    default, exact, fast = scored(), scored(exact=True), scored(fast=True)
    assert [it["views"][0]["sampling"] for it in (default, exact)] == ["bounded", "exact"]
    assert default["mean"]["psnr"] == pytest.approx(exact["mean"]["psnr"], abs=1e-3)
    assert default["views"][0]["audit"] is None and fast["views"][0]["audit"] is not None


def test_a_query_gives_density_its_gradient_and_colour(device):
    renderer = raybatch.Renderer(MODELS / "nerf-tf", device, "4MiB")
    points, directions = np.random.default_rng(0).uniform(-1, 1, (2, 2000, 3))
    values = renderer.query(Tensor(points), directions)
    assert {name: it.shape for name, it in values.items()} == {
        "density": (2000,),
        "gradient": (2000, 3),
        "rgb": (2000, 3),
    }
    np.testing.assert_allclose(renderer.query(points, 8 * directions)["rgb"], values["rgb"], atol=1e-6)
    assert np.abs(renderer.query(points, -directions)["rgb"] - values["rgb"]).max() > 1e-3

    dense = values["density"] > 1
    ahead, behind = (renderer.query(points[dense] + [0, step, 0]) for step in (1e-4, -1e-4))
    errors = (ahead["density"] - behind["density"]) / 2e-4 - values["gradient"][dense, 1]
    assert dense.sum() > 50 and "rgb" not in ahead
    assert np.median(np.abs(errors)) < 0.01 * np.median(np.abs(values["gradient"][dense, 1]))
    assert renderer.query(np.zeros((0, 3)))["gradient"].shape == (0, 3)


@pytest.mark.parametrize(
    ("points", "directions", "message"),
    [
        ([0, 0, 0], None, r"points has the shape \(3,\)"),
        ([[0, 0, 0], [0, np.nan, 0]], None, "point 1 is"),
        ([[0, 0, 0]], [[0, 0, 0]], "direction 0 is"),
        ([[0, 0, 0]], [[0, 0, 1]] * 2, "one direction for each point"),
    ],
)
def test_a_query_names_what_is_wrong_with_its_arguments(points, directions, message):
    with pytest.raises(ValueError, match=message):
        raybatch.Renderer(DEMO, "cpu").query(points, directions)


def test_a_model_in_ndc_is_queried_only_after_its_dataset():
    renderer = raybatch.Renderer(MODELS / "mip-flax-llff", "cpu")
    with pytest.raises(ValueError, match="has seen no dataset"):
        renderer.query([[0, 0, 0]])
    [camera] = raybatch.cameras(TINY / "spheres-llff", views=[0])
    frame, pose = renderer.render(camera), np.array(camera.world_from_camera)
    # Most of the density on the central ray lies near the rendered depth.
    depth = frame["median_depth"][camera.height // 2, camera.width // 2]
    points = pose[:3, 3] - np.outer([0.01 * depth, 0.8 * depth, 1.03 * depth], pose[:3, 2])
    at_camera, before, inside = renderer.query(points)["density"]
    assert at_camera == 0 and inside > 5 * before
    assert np.isfinite(renderer.query(points, np.eye(3))["rgb"]).all(), "a direction need not face forward"
