"""The stored results: a file for each benchmark, with a line for each case and its setting."""

import datetime
import functools
import importlib.metadata
import platform
import re
import shutil
import subprocess
from pathlib import Path

from benchmarks.harness.benchmark import Benchmark, Case, Row
from surefoot.core import machine
from surefoot.core.files import Record, encode_record, read_records, write_atomically

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks/results"


def git(*words: object) -> str:
    return subprocess.check_output(["git", "-C", ROOT, *words], text=True).strip()


def fresh_clone(folder: Path) -> Path:
    """Of what is committed, in place of whatever the folder held."""
    shutil.rmtree(folder, ignore_errors=True)
    git("clone", "--quiet", ROOT, folder)
    return folder


@functools.cache
def source() -> str:
    """Git's hash of `src`. Unlike the commit's, it stays the same when only the docs change."""
    return git("rev-parse", "--short=12", "HEAD:src")


def read(benchmark: Benchmark) -> list[Record]:
    """The results of the benchmark's cases, in their order."""
    stored = read_records(_file(benchmark))
    return [result for case in benchmark.cases for result in stored if result["case"] == case]


def setting() -> Record:
    """What is being measured, and where."""
    return {
        "commit": git("rev-parse", "--short", "HEAD"),
        "source": source(),
        "date": datetime.date.today().isoformat(),
        "machine": {"processor": _processor(), "cores": machine.cores()},
        "versions": {"Python": platform.python_version(), **versions("jax", "mujoco")},
    }


def store(benchmark: Benchmark, case: Case, rows: list[Row], about: Record) -> None:
    """Replace the case's result. The earlier one lives on in git's history."""
    result = {
        "case": case,
        "rows": [{key: row[key] for key in row if key != "peers"} for row in rows],
        "peers": {name: own for row in rows for name, own in row.get("peers", {}).items()},
        **about,
    }
    others = [each for each in read(benchmark) if each["case"] != case]
    write_atomically(_file(benchmark), b"".join(map(encode_record, [*others, result])))


def versions(*packages: str) -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in packages}


def _file(benchmark: Benchmark) -> Path:
    return RESULTS / f"{benchmark.name}.jsonl"


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return named[1] if named else platform.processor() or platform.machine()
