"""These tests read the text files back with other programs, to check that users' names stay text."""

import csv
import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import command, program
from markdown_it import MarkdownIt
from PIL import Image

LABEL = "=<b>A&B</b> _x_ 5% | \"q\" 'r' $y$ \\z{} [#1]"
SCENE = "λ≥1 *s* ~^ &amp; `t` --"
VIEW = "=<i>&_v_%|\"'"


def raybatch(*words, code=0):
    done = subprocess.run([command("")[0], *words], capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stderr
    return done.stdout


def markdown_texts(text):
    """Gives the text of each heading, cell and paragraph that holds no markup."""
    inline = [token.children for token in MarkdownIt("commonmark").enable("table").parse(text) if token.children]
    return [parts[0].content for parts in inline if len(parts) == 1 and parts[0].type == "text"]


@pytest.fixture(autouse=True)
def runs(sandbox):
    for folder, level in (("a", 10), ("b", 20), ("truth", 0)):
        Path(folder).mkdir()
        for name in (VIEW, "plain"):
            Image.fromarray(np.full((16, 16), level + len(name), np.uint8)).save(f"{folder}/{name}.png")
    flags = ["truth", "--device", "cpu", "--scene-name", SCENE]
    raybatch("compare", "a", *flags, "--out", "first", "--label", "[first]")
    raybatch(
        "compare", "b", *flags, "--out", "out", "--label", LABEL, "--baseline", "first", "--junit", "j.xml", code=3
    )


def test_names_stay_text_in_a_runs_files():
    assert {f"{LABEL} on {SCENE}", VIEW} <= set(markdown_texts(Path("out/scores.md").read_text()))
    assert f"'{VIEW}" in [row[0] for row in csv.reader(Path("out/scores.csv").read_text().splitlines())]
    case = ElementTree.parse("j.xml").find("testsuite/testcase")
    assert case.get("classname") == f"{LABEL} on {SCENE}" and f"view {VIEW} fell" in case.find("failure").text


def test_names_stay_text_in_tables_and_figures():
    assert {LABEL, SCENE} <= set(markdown_texts(raybatch("table", "first", "out")))
    rows = list(csv.reader(raybatch("table", "first", "out", "--format", "csv").splitlines()))
    assert rows[0][2] == SCENE and rows[2][1] == f"'{LABEL}"
    assert json.loads(raybatch("table", "first", "out", "--json"))["blocks"][0]["rows"][1]["label"] == LABEL

    raybatch("figure", "first", "out", "--view", VIEW, "--out", "figure.svg")
    texts = [text.text for text in ElementTree.parse("figure.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert {LABEL, SCENE} <= set(texts)
    raybatch("figure", "first", "out", "--out", "figure.pdf")
    in_pdf = subprocess.run(
        [program("pdftotext"), "-raw", "figure.pdf", "-"], capture_output=True, text=True, check=True
    )
    assert in_pdf.stderr == "" and "".join(LABEL.split()) in "".join(in_pdf.stdout.split())


def test_the_flags_that_a_figure_prints_give_it_again():
    views = [f"--view={SCENE}:{name}" for name in ("plain", VIEW)]
    printed = raybatch("figure", "first", "out", *views, f"--inset={SCENE}:plain:1,2,5,6", "--out", "first.png")
    again = f"{command('')[0]} figure first out --out again.png {printed.split(':', 1)[1].strip()}"
    subprocess.run(again, shell=True, check=True, capture_output=True)
    assert Path("again.png").read_bytes() == Path("first.png").read_bytes() and printed.count("--inset") == 3


@pytest.mark.parametrize("document", ["table.tex", "paper.tex"])
def test_the_latex_table_compiles_by_itself_and_in_a_paper(document):
    raybatch("table", "out", "first", "--against", LABEL, "--out", "table.tex")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        r"\begin{table}\input{table}\end{table}\typeout{the paper went on}\end{document}"
    )
    done = subprocess.run(
        [program("pdflatex"), "-halt-on-error", document], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "(1 page" in done.stdout, done.stdout
    assert ("the paper went on" in done.stdout) == (document == "paper.tex")
    assert r"=\textless{}b\textgreater{}A\&B" in Path("table.tex").read_text()
