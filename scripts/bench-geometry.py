"""Measures normals and meshes against the true surface of the toy in examples/bricks.

    cargo run --release --example bricks -- DATA
    python scripts/bench-geometry.py RAYBATCH MODEL DATA [FLAGS OF MESH ...]

It needs the raybatch package, scikit-image, SciPy and trimesh.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

import raybatch

N_SAMPLES = 200_000


def vectors(path: Path) -> np.ndarray:
    return np.fromfile(path, "<f4").reshape(-1, 3)


def measure_normals(renderer: raybatch.Renderer, data: Path) -> None:
    frames = [renderer.render(camera, density_normals=True) for camera in raybatch.cameras(data)]
    truth = vectors(data / "normals.f32").reshape(len(frames), *frames[0]["normals"].shape)
    is_toy = truth.any(axis=-1)
    # A pixel is on a face if every true normal within two pixels is within 30 degrees of its own.
    around = [np.roll(truth, (y, x), axis=(1, 2)) for y in range(-2, 3) for x in range(-2, 3)]
    is_face = np.min([(truth * other).sum(axis=-1) for other in around], axis=0) > np.cos(np.pi / 6)
    print(f"{is_face.sum() / is_toy.sum():.0%} of the toy's pixels are on a face, away from its edges")
    for kind in ("normals", "density_normals"):
        cosines = (np.stack([frame[kind] for frame in frames]) * truth).sum(axis=-1)
        of_all, of_faces = (np.degrees(np.arccos(np.median(cosines[mask]))) for mask in (is_toy, is_face))
        print(f"{kind:16} median error {of_all:.1f} degrees, and {of_faces:.1f} on faces")


def dense_marching_cubes(renderer: raybatch.Renderer, report: dict) -> trimesh.Trimesh:
    """Meshes the density at every point of the lattice that `mesh` chose, at its level."""
    low, high = np.reshape(report["box"], (2, 3))
    axes = [np.linspace(low[axis], high[axis], report["cells"][axis] + 1) for axis in range(3)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    density = np.stack([renderer.query(plane.reshape(-1, 3))["density"].reshape(plane.shape[:2]) for plane in points])
    vertices, faces, *_ = marching_cubes(density, report["level"], spacing=(high - low) / report["cells"])
    return trimesh.Trimesh(low + vertices, faces, process=False)


def measure_meshes(meshes: dict[str, trimesh.Trimesh], data: Path) -> None:
    """Accuracy is the distance to the whole true surface, and completeness that from the part which cameras see."""
    seen = vectors(data / "from-above.f32")
    whole = KDTree(np.concatenate([seen, vectors(data / "from-below.f32")]), balanced_tree=False)
    for name, mesh in meshes.items():
        points = trimesh.sample.sample_surface(mesh, 10 * N_SAMPLES, seed=0)[0]
        accuracy = whole.query(points[:N_SAMPLES], workers=-1)[0].mean()
        completeness = KDTree(points, balanced_tree=False).query(seen[:: len(seen) // N_SAMPLES], workers=-1)[0].mean()
        chamfer = (accuracy + completeness) / 2
        print(f"{name:16} Chamfer {chamfer:.5f}, accuracy {accuracy:.5f}, completeness {completeness:.5f}")


def main(binary: str, model: str, data: str, *flags: str) -> None:
    renderer, meshes = raybatch.Renderer(model), {}
    measure_normals(renderer, Path(data))
    with tempfile.TemporaryDirectory() as folder:
        for method in ("depth", "density"):
            out = Path(folder) / "mesh.ply"
            command = [binary, "mesh", model, "--data", data, "--method", method, "--out", out, "--json", *flags]
            report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            meshes[method] = trimesh.load_mesh(out, process=False)
    meshes["scikit-image"] = dense_marching_cubes(renderer, report)
    measure_meshes(meshes, Path(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
