import re
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest


@pytest.mark.slow
def test_the_tutorial_runs_and_its_puck_gets_home(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/tutorial.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=tmp_path)
    assert float(re.search(r"Mean distance: ([\d.]+) m", str(notebook.cells))[1]) < 0.1
