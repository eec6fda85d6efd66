"""Settings of mip-NeRF 360 and Zip-NeRF that no recorded case has are compared with the naive formulas."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from multinerf_reference import Reference
from PIL import Image

import raybatch

WIDTH, HEIGHT, FOCAL, CENTRE = 7, 5, np.array([6.0, 6.5]), np.array([3.2, 2.7])


def bound(configurables, **values):
    return {f"{name}.{key}": value for name in configurables.split() for key, value in values.items()}


RUN = bound("Config", near=0.2, far=30, max_steps=100)
SIZES = {"net_depth": 2, "net_width": 20, "bottleneck_width": 9, "net_width_viewdirs": 11}
MIP = RUN | bound("NerfMLP PropMLP", **SIZES, max_deg_point=5) | bound("PropMLP", disable_rgb=True)
MIP |= bound("Model", num_prop_samples=19, num_nerf_samples=12)
CONTRACTED = bound("NerfMLP PropMLP", warp_fn="@coord.contract") | bound("Model", raydist_fn="@jnp.reciprocal")
ZIP = RUN | bound("MLP", **SIZES, unscented_mip_basis="hexify", unscented_scale_mult=0.5)
ZIP |= bound("HashEncoding", hash_map_size=512, min_grid_size=4, max_grid_size=32)
ZIP |= bound("Model", sampling_strategy=((0, 0, 17), (1, 1, 12)), grid_params_per_level=({}, {}))
ZIP |= bound("Model", mlp_params_per_level=({"disable_rgb": True}, {}))
LADDER = ("@math.power_ladder", "@math.inv_power_ladder", {"p": -0.5, "premult": 3})

VARIANTS = {
    "one MLP, four levels, piecewise": MIP
    | bound("Model", single_mlp=True, num_levels=4, raydist_fn="piecewise", resample_padding=0.02)
    | bound("NerfMLP", warp_fn="@coord.contract", basis_shape="octahedron", basis_subdivisions=3, min_deg_point=2),
    "skips in both stacks": MIP
    | CONTRACTED
    | bound("NerfMLP", net_depth=4, skip_layer=1, net_depth_viewdirs=4, skip_layer_dir=1, deg_view=2)
    | bound("NerfMLP", rgb_premultiplier=0.5, rgb_bias=0.4, rgb_padding=0.1, density_bias=-2, basis_subdivisions=3)
    | bound("Model", num_glo_features=3, bg_intensity_range=(0, 0.5)),
    "points, no dilation or annealing": MIP
    | CONTRACTED
    | bound("Model", disable_integration=True, dilation_bias=0, dilation_multiplier=0, anneal_slope=0)
    | bound("PropMLP", disable_rgb=False, basis_subdivisions=1)
    | bound("NerfMLP", net_depth_viewdirs=0),
    "one level through a fisheye": MIP | CONTRACTED | bound("Model", num_levels=1),
    "forward-facing": MIP
    | bound("Config", forward_facing=True, near=0, far=1)
    | bound("Model", ray_shape="cylinder", opaque_background=True),
    "a box, an odd table": ZIP
    | bound("Config", far=3)
    | bound("HashEncoding", bbox_scaling=0.9, hash_map_size=331, num_features=3, precondition_scaling=4.0),
    "shared grids, appended GLO": ZIP
    | bound("MLP", warp_fn="@coord.contract", density_activation="@math.safe_exp", glo_mlp_arch=[5])
    | bound("MLP", net_depth=3, skip_layer=2, net_depth_viewdirs=3, skip_layer_dir=1)
    | bound("Model", raydist_fn=LADDER, num_glo_features=2, sampling_strategy=((0, 0, 9), (0, 0, 16), (1, 1, 7)))
    | bound("Model", grid_params_per_level=({"append_scale": False}, {"num_features": 8, "scale_supersample": 1.0})),
}


def write_capture(is_fisheye):
    """Writes a COLMAP model of cameras that face about the same way. Returns their rotations and positions."""
    random, lines, rotations, positions = np.random.default_rng(3), [], [], []
    for folder in ("images", "sparse/0"):
        Path("data", folder).mkdir(parents=True)
    for index in range(6):
        (w, *axis), position = random.normal([8, 0, 0, 0]), random.normal(size=3) * [2, 1, 0.5]
        w, axis = (it / np.linalg.norm([w, *axis]) for it in (w, np.array(axis)))
        cross = np.cross(np.eye(3), axis)
        camera_from_world = np.eye(3) + 2 * w * cross + 2 * cross @ cross
        # The ids are not in the order of the names.
        lines.append(" ".join(map(str, [9 - index, w, *axis, *-camera_from_world @ position, 1, f"{index}.png\n\n"])))
        rotations.append(camera_from_world.T * [1, -1, -1])
        positions.append(position)
    # With no training photograph, the sign of the placement is left to LAPACK.
    Image.new("RGB", (WIDTH, HEIGHT)).save("data/images/0.png")
    lens = ["OPENCV_FISHEYE" if is_fisheye else "OPENCV", WIDTH, HEIGHT, *FOCAL, *CENTRE, 0, 0, 0, 0]
    Path("data/sparse/0/cameras.txt").write_text(" ".join(map(str, [1, *lens])))
    Path("data/sparse/0/images.txt").write_text("".join(lines))
    pose = np.hstack([np.eye(3, 4), [[HEIGHT], [WIDTH], [6]]]).ravel()
    np.save("data/poses_bounds.npy", [[*pose, 2 + index, 20] for index in range(6)])
    return np.array(rotations), np.array(positions)


def place(rotations, positions, is_forward_facing):
    """Returns the first camera's rotation and position in the model's space, and the scale of that space."""
    offsets, up = positions - positions.mean(0), rotations[:, :, 1].mean(0)
    if is_forward_facing:
        z = rotations[:, :, 2].mean(0)
        x, z = (it / np.linalg.norm(it) for it in (np.cross(up, z), z))
    else:
        values, vectors = np.linalg.eig(offsets.T @ offsets)
        x, z = vectors[:, values.argmax()], vectors[:, values.argmin()] * np.sign(vectors[:, values.argmin()] @ up)
    turn = np.array([x, np.cross(z, x), z])
    scale = 1 / (0.75 * 2) if is_forward_facing else 1 / abs(offsets @ turn.T).max()
    return turn @ rotations[0], scale * turn @ offsets[0], scale


def expected(reference, is_fisheye):
    is_ndc = reference.gin.get("Config.forward_facing")
    rotation, position, scale = place(*write_capture(is_fisheye), is_ndc)

    def ray(pixel):
        point = (pixel + 0.5 - CENTRE) / FOCAL * [1, -1]
        angle = np.linalg.norm(point)
        d = rotation @ ([*point * np.sinc(angle / np.pi), -np.cos(angle)] if is_fisheye else [*point, -1])
        if not is_ndc:
            return position, d, d, d
        start = position - (1 + position[2]) / d[2] * d
        origin, end = (np.append(-FOCAL / CENTRE * it[:2] / it[2], z) for it, z in [(start, -1), (d, 1)])
        return origin, end - origin, d, origin

    def trace(pixel):
        origin, direction, view, moving = ray(pixel)
        radius = np.mean([np.linalg.norm(ray(pixel + step)[3] - moving) for step in np.eye(2)]) / 3**0.5
        *values, t = reference.trace(origin, direction, view / np.linalg.norm(view), radius)
        return *values, t * -(view @ rotation[:, 2]) / scale

    return np.array([[trace(np.array([x, y])) for x in range(WIDTH)] for y in range(HEIGHT)])


def start(gin, device, is_fisheye=False, **options):
    reference = Reference(gin, step=40)
    want = expected(reference, is_fisheye)
    lines = [f"{key} = {value!r}\n" for key, value in gin.items()]
    Path("config.gin").write_text(re.sub(r"'(@[\w.]+)'", r"\1", "".join(lines)))
    state = SimpleNamespace(params={"params": reference.params}, step=np.int32(40))
    return raybatch.Renderer(state, device, "8MiB", config="config.gin", **options), want


@pytest.mark.parametrize("name", VARIANTS)
def test_a_train_state_renders_as_the_naive_formulas_do(name, device):
    renderer, want = start(VARIANTS[name], device, "fisheye" in name)
    frame = renderer.render(raybatch.cameras("data/sparse/0")[0])
    assert want[..., :3].std(axis=(0, 1)).min() > 0.003 and want[..., 3].min() > 0.01
    np.testing.assert_allclose(np.dstack([frame["rgb"], frame["opacity"]]), want[..., :4], atol=5e-5)
    if name != "forward-facing":
        np.testing.assert_allclose(frame["depth"], want[..., 4], rtol=2e-4)


def test_parameters_without_their_config_or_step_are_not_rendered_silently():
    reference = Reference(MIP, step=100)
    expected(reference, is_fisheye=False)
    with pytest.raises(ValueError, match=r"mip-NeRF 360.*no config.gin.*run's folder"):
        raybatch.Renderer(reference.params, "cpu")
    Path("config.gin").write_text("".join(f"{key} = {value!r}\n" for key, value in MIP.items()))
    report = raybatch.Renderer(reference.params, "cpu", config=".").evaluate("data/sparse/0")
    assert any("step is unknown" in warning for warning in report["warnings"])
    with pytest.raises(ValueError, match="config goes with parameters"):
        raybatch.Renderer("checkpoint_1", config=".")
