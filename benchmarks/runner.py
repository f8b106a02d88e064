"""The runner. It measures the cases that have no result for today's source, one at a time."""

import multiprocessing
import sys
import time
from pathlib import Path

import surefoot
from benchmarks.catalogue import BENCHMARKS
from benchmarks.harness import results
from benchmarks.harness.benchmark import Benchmark, Case
from benchmarks.harness.exams import require_references
from benchmarks.publishing import publish
from surefoot.core.errors import unknown_name


def main(
    names: tuple[str, ...] = (), /, *, status: bool = False, only_missing: bool = False
) -> None:
    """Measure the manual's figures, and write them into its tables.

    Each case is stored as it ends, so you can stop at any time. The same command then goes on.

    Args:
        names: Questions, benchmarks or cases, as in: speed policies/picking/PandaPick. By default
            all of them.
        status: List the cases and whether each is measured, and measure nothing.
        only_missing: Leave results of an earlier source as they are.
    """
    cases = chosen(names)
    if status:
        for benchmark, case in cases:
            print(f"{state_of(benchmark, case):<10}{benchmark.name_of(case)}")
        return
    require_references()
    require_committed_code()
    wanted = ("missing",) if only_missing else ("missing", "outdated")
    due = [(benchmark, case) for benchmark, case in cases if state_of(benchmark, case) in wanted]
    if failed := [benchmark.name_of(case) for benchmark, case in due if not run(benchmark, case)]:
        sys.exit(f"These failed, and stored no result: {', '.join(failed)}")


def chosen(names: tuple[str, ...]) -> list[tuple[Benchmark, Case]]:
    every = {
        each.name_of(case): (each, case) for each in BENCHMARKS.values() for case in each.cases
    }
    found = {} if names else every
    for name in names:
        matches = {key: every[key] for key in every if f"{key}/".startswith(f"{name.strip('/')}/")}
        if not matches:
            sys.exit(str(unknown_name("benchmark", name, BENCHMARKS)))
        found |= matches
    return list(found.values())


def state_of(benchmark: Benchmark, case: Case) -> str:
    for result in results.read(benchmark):
        if result["case"] == case:
            return "measured" if result["source"] == results.source() else "outdated"
    return "missing"


def require_committed_code() -> None:
    """A result names a commit, so that commit must be what ran."""
    if not Path(surefoot.__file__).is_relative_to(results.ROOT / "src"):
        sys.exit(f"This Python has the Surefoot in {surefoot.__path__[0]}. Run: make benchmarks")
    if changed := results.git("status", "--short", "src", "benchmarks", ":!benchmarks/results"):
        sys.exit(f"Commit these first, so that each result can name its code:\n{changed}")


def run(benchmark: Benchmark, case: Case) -> bool:
    """In a new process, which no earlier case has warmed or left threads in."""
    print(f"{time.strftime('%X')}  {benchmark.name_of(case)}", flush=True)
    process = multiprocessing.get_context("spawn").Process(
        target=measure, args=(benchmark.name, case)
    )
    process.start()
    process.join()
    publish()
    return process.exitcode == 0


def measure(name: str, case: Case) -> None:
    require_committed_code()  # again, since hours may have passed
    benchmark, setting, started = BENCHMARKS[name], results.setting(), time.monotonic()
    found = benchmark.measure(**case)
    rows = found if isinstance(found, list) else [found]
    results.store(benchmark, case, rows, setting | {"seconds": round(time.monotonic() - started)})
    print(*rows, sep="\n")
