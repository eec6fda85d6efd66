"""Goes from a folder of runs to a page of a paper with two columns."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from conftest import DEMO, command, program

METHODS = ["NeRF", "mip {v2}", "A & B", "ours_full"]
SCENES = ["chair", "drums", "ficus", "hot dog", "lego", "materials", "mic", "ship"]
PAPER = r"""\documentclass[twocolumn]{article}\usepackage[textwidth=6.875in,textheight=8.875in]{geometry}
\usepackage{booktabs,graphicx}\begin{document}Text.
\begin{table}\centering\input{summary}\caption{Means.}\end{table}
\begin{table*}\centering\input{table}\caption{Scenes.}\end{table*}
\begin{figure*}\includegraphics[width=\textwidth]{figure}\caption{Renders.}\end{figure*}\end{document}"""


def raybatch(*words, code=0):
    done = subprocess.run([command("")[0], *words, "--json"], capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def test_four_methods_on_eight_scenes_fit_a_paper(browser):
    for scene in SCENES:
        shutil.copytree(DEMO, f"data/{scene}", ignore=shutil.ignore_patterns("*.safetensors"))
        for method in METHODS:
            Path(f"runs/{method}/{scene}").mkdir(parents=True)
            Path(f"runs/{method}/{scene}/model.safetensors").symlink_to(DEMO / "model.safetensors")
    Path("runs/NeRF/mic/model.safetensors").unlink()
    flags = ["--out", "results", "--device", "cpu", "--downscale", "8", "--views", "0"]
    for status in ("scored", "current"):
        runs = raybatch("eval", "--model", "runs/{label}/{scene}", "--data", "data/{scene}", *flags, code=1)["runs"]
        assert sorted(run["status"] for run in runs) == sorted([status] * 31 + ["failed"])

    page = browser.new_page()
    page.goto(Path("results/index.html").absolute().as_uri())
    assert "NeRF on mic" in page.inner_text("#failures")
    page.locator("tr", has_text="mip {v2}").first.locator("a").nth(3).click()
    assert page.inner_text("h1") == "mip {v2} on hot dog"
    page.close()

    raybatch("table", "results", "--out", "table.tex")
    raybatch("table", "results", "--summary", "--out", "summary.tex")
    figure = raybatch("figure", "results", "--out", "figure.pdf")
    assert len(figure["views"]) == 8 and all(view["crop"]["width"] < 50 for view in figure["views"])
    Path("paper.tex").write_text(PAPER)
    done = subprocess.run([program("pdflatex"), "-halt-on-error", "paper"], capture_output=True, text=True, check=False)
    assert done.returncode == 0 and not re.search("Overfull|too large|warning:", done.stdout), done.stdout
