"""How soon Go1Walk starts, walks, and is fit for a robot, by the outside exam."""

import tempfile
from pathlib import Path

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import cold_cache
from benchmarks.harness.exams import examine, walking_scores
from benchmarks.harness.watching import Watched, watch

FIT = {"falls": 0, "speed_error": 0.077, "turn_error": 0.062, "power": 42, "jitter": 2.2}
FIT |= {"hard_falls": 1}


def walks(score: dict) -> bool:
    return score["falls"] == 0 and score["speed_error"] <= 0.15


def is_fit(score: dict) -> bool:
    return all(score[name] <= most for name, most in FIT.items())


def first_walk(seen: Watched) -> float | None:
    """When the first best policy that walks was on disk."""
    file = seen.run.path / "then.onnx"
    return next((at for at in seen.policies if walks(examine(seen.export(at, file)))), None)


@benchmark(seed=range(3), median=True)
def time_to_walk(seed: int) -> Row:
    with tempfile.TemporaryDirectory() as scratch, cold_cache() as environment:
        flags = ["Go1Walk", "--seed", seed]
        seen = watch(flags, Path(scratch, "cold"), environment)
        warm = watch(flags, Path(scratch, "warm"), environment, seconds=0)
        score = walking_scores(seen.run.policy)
        return {
            "first_update": seen.first_update,
            "first_update_warm": warm.first_update,
            "walking": first_walk(seen),
            "exported": seen.exported,
            "exit": seen.ended,
            **score,
            "fit": is_fit(score),
        }
