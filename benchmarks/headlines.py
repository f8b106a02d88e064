"""The README's figures. A job appears there once its benchmark has been measured."""

from collections.abc import Iterator

from benchmarks.harness import results
from benchmarks.harness.benchmark import Benchmark, Row
from benchmarks.harness.tables import markdown, medians, rows_of
from benchmarks.policies.own_robots import own_robots
from benchmarks.policies.picking import picking
from benchmarks.policies.stairs import stairs
from benchmarks.policies.tracking import tracking
from benchmarks.policies.walking import walking
from benchmarks.speed.throughput import beside_playground
from benchmarks.speed.time_to_walk import time_to_walk


def headlines() -> str:
    jobs = [{"job": job, "time": time, "result": result} for job, time, result in _jobs()]
    return markdown(jobs) if jobs else "These figures are not measured yet."


def _jobs() -> Iterator[tuple[str, str, str]]:
    if rows := _rows(time_to_walk):
        row = medians(rows)
        walks = f"It walks after {row['walking']:.0f} s" if "walking" in row else "A seed failed"
        yield "`Go1Walk`", _minutes(row["exit"]), walks
    for row in _rows(walking, job="G1Walk"):
        yield "`G1Walk`, a humanoid", _minutes(row["seconds"]), _falls(row["falls"])
    if rows := _rows(own_robots):
        job = f"`Walk --robot`, on {len(rows)} makers' own files"
        falls = _falls(sum(row["falls"] for row in rows), 20 * len(rows))
        yield job, f"Up to {_minutes(max(row['seconds'] for row in rows))}", falls
    if rows := _rows(stairs, task="Go1WalkStairs"):
        row = medians(rows)
        crossed = f"{row['crossed_at_0.15']:.0f} of 20 episodes cross steps of 0.15 m"
        yield "`Go1WalkStairs`", _minutes(row["seconds"]), crossed
    for row in _rows(tracking, clip="g1_hands_up"):
        yield "`G1Track`, waving", _minutes(row["seconds"]), _falls(row["falls"])
    for row in _rows(picking, task="PandaPick"):
        picked = f"{100 * row['success_in_exam']:.0f} of 100 picks succeed"
        yield "`PandaPick`", _minutes(row["seconds"]), picked
    for row in _rows(beside_playground, task="Go1JoystickFlatTerrain", trainer="Surefoot"):
        speed = f"{row['times_as_fast']} times MuJoCo Playground's steps a second"
        yield "Playground's Go1 joystick task", "", speed


def _rows(benchmark: Benchmark, **wanted: str) -> list[Row]:
    return [row for row in rows_of(results.read(benchmark)) if wanted.items() <= row.items()]


def _minutes(seconds: float) -> str:
    return f"{seconds / 60:.1f} min"


def _falls(falls: int, episodes: int = 20) -> str:
    return f"{falls} of {episodes} episodes fall"
