"""trimesh reads each format back, and the density's normals reach the API and the figure."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
import trimesh
from conftest import DEMO, TINY, command

import raybatch


@pytest.mark.parametrize("kind", ["obj", "glb"])
def test_each_format_holds_the_same_watertight_mesh(run, kind):
    reports = [run(f"mesh @demo --resolution 64 --out toy.{end}") for end in ("ply", kind)]
    ply, other = (trimesh.load_mesh(report["file"]) for report in reports)
    for mesh in (ply, other):
        assert (len(mesh.vertices), len(mesh.faces)) == (reports[0]["n_vertices"], reports[0]["n_faces"])
        assert mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0.3
        assert np.median((mesh.vertex_normals[mesh.faces[:, 0]] * mesh.face_normals).sum(axis=1)) > 0.8
    np.testing.assert_allclose(other.triangles, ply.triangles, atol=1e-6)
    colours = [mesh.visual.vertex_colors[mesh.faces, :3] / 255 for mesh in (ply, other)]
    assert colours[0].std() > 0.1
    # glTF's colours are linear, and sRGB is close to this power.
    np.testing.assert_allclose(colours[1], colours[0] ** (2.2 if kind == "glb" else 1), atol=0.015)


def test_the_vertices_of_a_smooth_field_lie_on_its_level(run):
    report = run("mesh @tiny/models/mip-flax --data @tiny/spheres --resolution 96 --out spheres.ply")
    mesh = trimesh.load_mesh("spheres.ply")
    query = raybatch.Renderer(TINY / "models/mip-flax", "cpu").query
    values = query(mesh.vertices)
    slopes = np.linalg.norm(values["gradient"], axis=1)
    cell = np.ptp(np.reshape(report["box"], (2, 3)), axis=0).max() / 96
    assert np.quantile(abs(values["density"] - report["level"]) / slopes, 0.9) < 0.1 * cell
    # The field has octaves that are finer than a cell, so the normals follow its differences across one.
    steps = [[query(mesh.vertices + side * cell * axis)["density"] for axis in np.eye(3)] for side in (-0.5, 0.5)]
    falls = np.subtract(*steps).T
    assert np.median((falls * mesh.vertex_normals).sum(axis=1) / np.linalg.norm(falls, axis=1)) > 0.98


def test_density_normals_reach_the_api_the_page_and_the_figure(run):
    run("eval --model @demo --data @demo --views 0 --downscale 8 --outputs rgb,density_normals --raw npy")
    renderer, camera = raybatch.Renderer(DEMO, "cpu"), raybatch.cameras(DEMO, downscale=8)[0]
    frame = renderer.render(camera, density_normals=True)
    np.testing.assert_array_equal(frame["density_normals"], np.load("out/density_normals/r_0.npy"))
    assert np.median((frame["density_normals"] * frame["normals"]).sum(axis=2)[frame["opacity"] > 0.99]) > 0.7
    assert "density_normals" not in renderer.render(camera)
    assert "density_normals/*.png" in Path("out/report.html").read_text(encoding="utf-8")
    subprocess.run([command("")[0], "figure", "out", "--rows", "density_normals", "--out", "figure.svg"], check=True)
    assert "density normals" in Path("figure.svg").read_text(encoding="utf-8")
