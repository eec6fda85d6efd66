"""Times stock mip-NeRF 360 against its two networks alone in JAX, and then stock Zip-NeRF. All weights are random.

    bench-multinerf.py RAYBATCH [FOLDER]

It needs jax and flax. The checkpoints are kept in FOLDER.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.serialization import msgpack_serialize

Tree = dict[str, Any]
RANDOM = np.random.default_rng(0)
N_TURNS = 3
COMMON = "Config.far = 1e6\nConfig.max_steps = 100\n"
MIP_NERF_360 = """Config.near = 0.2
Model.raydist_fn = @jnp.reciprocal
Model.opaque_background = True
PropMLP.warp_fn = @coord.contract
PropMLP.net_depth = 4
PropMLP.disable_rgb = True
NerfMLP.warp_fn = @coord.contract
NerfMLP.net_width = 1024
"""
ZIP_NERF = """Config.near = 0
Model.raydist_fn = (@math.power_ladder, @math.inv_power_ladder, {'p': -1.5, 'premult': 2})
Model.bg_intensity_range = (0, 1)
Model.sampling_strategy = ((0, 0, 64), (1, 1, 64), (2, 2, 32))
Model.mlp_params_per_level = ({'disable_rgb': True}, {'disable_rgb': True}, {})
Model.grid_params_per_level = ({'max_grid_size': 512}, {'max_grid_size': 2048}, {'num_features': 4})
HashEncoding.hash_map_size = 2097152
HashEncoding.scale_supersample = 1
HashEncoding.max_grid_size = 8192
HashEncoding.num_features = 1
MLP.net_depth = 1
MLP.net_width = 64
MLP.net_depth_viewdirs = 3
MLP.net_width_viewdirs = 256
MLP.skip_layer_dir = 2
MLP.warp_fn = @coord.contract
MLP.density_activation = @math.safe_exp
MLP.unscented_mip_basis = 'hexify'
MLP.unscented_scale_mult = 0.5
"""


def mlp(shapes: Iterable[tuple[int, int]]) -> Tree:
    """The layers start as the programs' own do."""
    kernels = [RANDOM.uniform(-1, 1, shape).astype("f4") * np.float32((6 / shape[0]) ** 0.5) for shape in shapes]
    return {f"Dense_{i}": {"kernel": it, "bias": np.zeros(it.shape[1], "f4")} for i, it in enumerate(kernels)}


def grid(n_levels: int, features: int) -> Tree:
    sides = [16 << level for level in range(n_levels)]
    shapes = {side: ("grid", [side] * 3) if side <= 128 else ("hash", [1 << 21]) for side in sides}
    return {
        f"{kind}_{side:0{len(str(sides[-1]))}}": RANDOM.normal(0, 0.05, [*shape, features]).astype("f4")
        for side, (kind, shape) in shapes.items()
    }


def write_run(folder: Path, gin: str, params: Tree) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.gin").write_text(COMMON + gin)
    (folder / "checkpoint_100").write_bytes(msgpack_serialize({"step": 100, "params": {"params": params}}))
    return folder


def write_cameras(folder: Path) -> Path:
    """Eight cameras of the 360 dataset's size stand on an ellipse, and look at its centre."""
    frames = []
    for index, angle in enumerate(np.linspace(0, 5.5, 8)):
        position = np.array([4 * np.cos(angle), 3 * np.sin(angle), 1 + 0.1 * index])
        back = position / np.linalg.norm(position)
        right = np.cross([0, 0, 1], back) / np.linalg.norm(back[:2])
        pose = np.vstack([np.stack([right, np.cross(back, right), back, position], axis=1), [0, 0, 0, 1]])
        frames.append({"file_path": f"{index}.png", "transform_matrix": pose.tolist()})
    (folder / "transforms.json").write_text(json.dumps({"w": 1237, "h": 822, "fl_x": 1160, "frames": frames}))
    return folder / "transforms.json"


@jax.jit
def networks(params: Tree, proposed: jax.Array, sampled: jax.Array, directions: jax.Array) -> tuple[jax.Array, ...]:
    def dense(name: str, index: int, x: jax.Array) -> jax.Array:
        return x @ params[name][f"Dense_{index}"]["kernel"] + params[name][f"Dense_{index}"]["bias"]

    x = sampled
    for index in range(4):
        proposed = jax.nn.relu(dense("PropMLP_0", index, proposed))
    for index in range(8):
        x = jax.nn.relu(dense("NerfMLP_0", index, jnp.concatenate([x, sampled], axis=1) if index == 5 else x))
    view = jax.nn.relu(dense("NerfMLP_0", 10, jnp.concatenate([dense("NerfMLP_0", 9, x), directions], axis=1)))
    return dense("PropMLP_0", 4, proposed), dense("NerfMLP_0", 8, x), dense("NerfMLP_0", 11, view)


def jax_speed(params: Tree, n_rays: int) -> float:
    inputs = [jnp.asarray(RANDOM.uniform(-1, 1, (n * n_rays, k)), "f4") for n, k in [(128, 504), (32, 504), (32, 27)]]
    jax.block_until_ready(networks(params, *inputs))
    started = time.perf_counter()
    for _ in range(1024 // n_rays):
        jax.block_until_ready(networks(params, *inputs))
    return 1024 / (time.perf_counter() - started)


def own_speed(binary: str, run: Path, cameras: Path, side: int, *flags: str) -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [binary, "render", "--model", str(run), "--data", str(cameras), "--out", out, "--device", "cpu"]
        command += ["--crop", f"600,400,{side},{side}", "--outputs", "rgb", "--json", *flags]
        return float(json.loads(subprocess.check_output(command))["rays_per_second"])


def main(binary: str, folder: Path) -> None:
    trunk = [(504, 1024), *[(1024, 1024)] * 4, (1528, 1024), *[(1024, 1024)] * 2]
    params = {
        "PropMLP_0": mlp([(504, 256), *[(256, 256)] * 3, (256, 1)]),
        "NerfMLP_0": mlp([*trunk, (1024, 1), (1024, 256), (283, 128), (128, 3)]),
    }
    zip_params = {"grid_0": grid(6, 1), "grid_1": grid(8, 1), "grid_2": grid(10, 4)}
    zip_params |= {"MLP_0": mlp([(12, 64), (64, 1)]), "MLP_1": mlp([(16, 64), (64, 1)])}
    zip_params["MLP_2"] = mlp([(50, 64), (64, 1), (64, 256), (283, 256), (256, 256), (256, 256), (539, 3)])
    mip, zipnerf = write_run(folder / "360", MIP_NERF_360, params), write_run(folder / "zip", ZIP_NERF, zip_params)
    cameras, params = write_cameras(folder), jax.device_put(params)

    # The two take turns, so that a change in the machine's load affects both. JAX gets its best chunk size.
    turns = [
        (max(jax_speed(params, n) for n in (32, 128, 1024)), own_speed(binary, mip, cameras, 48))
        for _ in range(N_TURNS)
    ]
    theirs, ours = np.max(turns, axis=0)
    print(
        f"mip-NeRF 360: {ours:.0f} rays/s; its networks in JAX {jax.__version__}: {theirs:.0f}; {ours / theirs:.2f} times"
    )
    print(f"mip-NeRF 360 with --fast: {own_speed(binary, mip, cameras, 96, '--fast'):.0f} rays/s")
    print(f"Zip-NeRF: {max(own_speed(binary, zipnerf, cameras, 160) for _ in range(N_TURNS)):.0f} rays/s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(sys.argv[2] if len(sys.argv) > 2 else scratch))
