"""The runner, its stored results and their tables."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.harness.results import ROOT
from benchmarks.harness.tables import markdown, medians
from surefoot.core.files import read_records

CATALOGUE = """
import os, signal
from pathlib import Path
from benchmarks.harness.benchmark import benchmark

@benchmark(side=[2, 3, 4], median=True)
def squares(side):
    with open("calls", "a") as calls:
        calls.write(str(side))
    if Path(f"kill-at-{side}").exists():
        os.killpg(0, signal.SIGKILL)
    assert not Path(f"fail-at-{side}").exists()
    return {"area": side**2, "peers": {"ruler": "1.5"}}

BENCHMARKS = {squares.name: squares}
"""


class Project:
    """The real runner in a repository of its own, with one quick benchmark."""

    def __init__(self, folder):
        self.folder = folder
        ignored = shutil.ignore_patterns("results")
        shutil.copytree(ROOT / "benchmarks", folder / "benchmarks", ignore=ignored)
        shutil.copy(ROOT / ".gitignore", folder)
        shutil.copytree(ROOT / "src", folder / "src")
        (folder / "benchmarks/catalogue.py").write_text(CATALOGUE)
        (folder / "benchmarks/headlines.py").write_text("headlines = None")
        (folder / "README.md").write_text("<!-- catalogue/squares -->\n<!-- end -->\n")
        (folder / "robots").mkdir()
        self.git("init")
        self.commit()

    def git(self, *words):
        git = ["git", "-C", self.folder, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        return subprocess.check_output([*git, *words], text=True).strip()

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--no-gpg-sign", "-m", "Test")

    def run(self, *arguments):
        (self.folder / "calls").write_text("")
        result = subprocess.run(
            [sys.executable, "-m", "benchmarks", *arguments],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": "src", "SUREFOOT_REFERENCES": "."},
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        self.measured = (self.folder / "calls").read_text()
        return result


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_a_killed_runner_goes_on_and_its_table_comes_from_the_results(project, tmp_path):
    (tmp_path / "kill-at-3").touch()
    assert project.run().returncode < 0
    assert "Not measured yet: 3, 4." in (tmp_path / "README.md").read_text()
    (tmp_path / "kill-at-3").unlink()
    assert project.run().returncode == 0
    assert project.measured == "34"

    first, *_ = read_records(tmp_path / "benchmarks/results/catalogue/squares.jsonl")
    assert (first["case"], first["rows"]) == ({"side": 2}, [{"area": 4}])
    assert first["machine"]["cores"] == 2
    page = (tmp_path / "README.md").read_text()
    assert "| 2 | 4 |\n| 3 | 9 |\n| 4 | 16 |\n| Median | 9 |\n" in page
    assert f"commit `{project.git('rev-parse', '--short', 'HEAD')}`" in page
    assert "The peers were ruler 1.5." in page


def test_a_table_says_which_case_ran_on_another_machine(project, tmp_path):
    project.run("catalogue/squares/2")
    stored = tmp_path / "benchmarks/results/catalogue/squares.jsonl"
    (result,) = read_records(stored)
    result["machine"]["processor"] = "Abacus"
    stored.write_text(json.dumps(result) + "\n")
    project.run()
    usual, exception = (tmp_path / "README.md").read_text().split("The exception is 2, measured")
    assert "Abacus" not in usual
    assert "Abacus" in exception


def test_only_a_committed_change_of_the_source_outdates_a_result(project, tmp_path):
    assert project.run("catalogue/squares/3").returncode == 0
    project.commit()
    assert project.run("--status").stdout.split()[::2] == ["missing", "measured", "missing"]

    (tmp_path / "src/new.py").touch()
    assert "Commit these first" in project.run().stderr
    assert project.measured == ""
    project.commit()
    project.run("--only-missing")
    assert project.measured == "24"
    project.run()
    assert project.measured == "3"


def test_a_case_that_fails_stores_nothing_and_stops_no_other(project, tmp_path):
    (tmp_path / "fail-at-2").touch()
    result = project.run()
    assert result.returncode == 1
    assert "stored no result: catalogue/squares/2" in result.stderr
    assert project.run("--status").stdout.split()[::2] == ["missing", "measured", "measured"]
    assert "catalogue/squares" in project.run("catalogue/sqares").stderr


def test_an_event_that_one_seed_never_reached_has_no_median():
    rows = [{"walking": 30, "exit": 100, "fit": True}, {"walking": None, "exit": 110, "fit": False}]
    assert medians(rows) == {"exit": 105}


def test_a_median_is_written_like_its_column():
    rows = [{"steps": 1000, "falls": 0, "ratio": 1.0}, {"steps": 3000, "falls": 1, "ratio": 3.0}]
    assert markdown([medians(rows)]).splitlines()[2] == "| 2,000 | 0.5 | 2.0 |"


def test_a_cell_cannot_break_its_table():
    assert markdown([{"failure": "a | b\nc"}]).splitlines()[2] == r"| a \| b c |"
