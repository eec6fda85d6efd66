"""Times `raybatch mesh` on a stock mip-NeRF against JAX on every point of the same lattice, followed by marching cubes.

    bench-mesh.py RAYBATCH MODEL DATA

It needs jax and scikit-image. JAX evaluates only the density, with random weights, and the cubes march over a ball. So the
baseline has less to do than with the real scene.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from skimage.measure import marching_cubes

SHAPES = [(96, 256), *[(256, 256)] * 4, (352, 256), *[(256, 256)] * 2, (256, 1)]


@jax.jit
def density(weights: list[jax.Array], points: jax.Array) -> jax.Array:
    scales = jnp.repeat(2.0 ** jnp.arange(16), 3)
    angles, falloff = jnp.tile(points, 16) * scales, jnp.exp(-0.5 * (scales / 256) ** 2)
    x = encoded = jnp.concatenate([jnp.sin(angles) * falloff, jnp.cos(angles) * falloff], axis=1)
    for index, matrix in enumerate(weights[:-1]):
        x = jax.nn.relu((jnp.concatenate([x, encoded], axis=1) if index == 5 else x) @ matrix)
    return jax.nn.softplus(x @ weights[-1])


def jax_seconds(weights: list[jax.Array], points: np.ndarray, chunk: int) -> float:
    padded = np.resize(points, (-(-len(points) // chunk), chunk, 3))
    density(weights, padded[0]).block_until_ready()
    started = time.perf_counter()
    np.concatenate([density(weights, part) for part in padded])
    return time.perf_counter() - started


def main(binary: str, model: str, data: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [binary, "mesh", model, "--data", data, "--device", "cpu", "--json", "--out", Path(folder, "a.ply")]
        started = time.perf_counter()
        report = json.loads(subprocess.check_output(command))
        ours = time.perf_counter() - started
    lattice = np.stack(np.meshgrid(*[np.linspace(-1, 1, n + 1, dtype="f4") for n in report["cells"]]), axis=-1)
    random, points = np.random.default_rng(0), lattice.reshape(-1, 3)
    weights = [jnp.asarray(random.normal(0, (2 / shape[0]) ** 0.5, shape), "f4") for shape in SHAPES]
    chunk = min([1 << 10, 1 << 12, 1 << 15], key=lambda size: jax_seconds(weights, points[: 1 << 17], size))
    theirs, radii = jax_seconds(weights, points, chunk), np.linalg.norm(lattice, axis=-1)
    started = time.perf_counter()
    marching_cubes(radii, 0.9)
    theirs += time.perf_counter() - started
    print(
        f"{len(points)} points: raybatch {ours:.1f} s, JAX {jax.__version__} {theirs:.1f} s; {theirs / ours:.2f} times"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
