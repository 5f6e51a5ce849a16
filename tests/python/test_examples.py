"""The examples in the README, the manual and the notebook run as they stand."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def blocks(page):
    found = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert found
    return "\n".join(found)


def test_the_readme_and_the_manual_that_goes_on_from_it():
    names = {}
    exec(blocks("README.md"), names)
    assert names["record"].test.error < 0.15 and names["record"].measures["distance"].value > 0
    exec(blocks("docs/ranking.md"), names)
    assert len(names["records"]) == 12
    exec(blocks("docs/live.md"), names)
    exec(blocks("docs/python.md"), names)


def test_boosting_is_told_from_a_network():
    exec(blocks("docs/predictors.md"), names := {})
    assert names["found"].pairs[0].upper < 0


@pytest.mark.parametrize("module", ["_networks", "_matrices", "_studies", "_compare"])
def test_the_docstrings(module):
    result = doctest.testmod(import_module(f"gengap.{module}"))
    assert result.attempted and not result.failed


def test_the_notebook():
    notebook = nbformat.read(ROOT / "examples/pytorch.ipynb", 4)
    NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert sum("<svg" in page for page in pages) >= 2


def test_the_fine_tuning_notebook_on_a_few_made_up_posts():
    notebook = nbformat.read(ROOT / "examples/fine_tuning.ipynb", 4)
    notebook.cells[1].source = """
examples = [(f"my {it} is {age}", it == "bike") for it in ("car", "bike") for age in range(8)]
examples, epochs = [(text, int(label)) for text, label in examples], 2
"""
    NotebookClient(notebook, timeout=300).execute()
    assert "The sharper minimum is at" in notebook.cells[-2].outputs[0]["text"]
