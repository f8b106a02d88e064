"""Trains the pixel tasks with their defaults, and scores them on new episodes, seeing and blind."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import HELD_OUT_SEED, evaluate, trained
from surefoot.core.run_directory import RunDirectory
from surefoot.training.evaluation import Evaluator
from surefoot.training.setup import make_env, open_policy
from surefoot.training.stored_config import open_config


class Acting(NamedTuple):
    act: Callable
    blank_memory: Callable

    def __call__(self, seen):
        return self.act(seen, self.blank_memory(seen))[0]


class Blinded(Evaluator):
    def play_episodes(self, policy, seed):
        def act(seen, memory):
            return policy.act(seen | {"pixels": 0 * seen["pixels"]}, memory)

        return super().play_episodes(Acting(act, policy.blank_memory), seed)


def summary(mean_return: float, measures: dict[str, float]) -> dict[str, float]:
    if "settled_error" in measures:
        return {"error in cm": round(100 * measures["settled_error"], 1)}
    return {"return": round(mean_return, 1)}


def blind(run: Path) -> dict[str, float]:
    directory = RunDirectory(run)
    _, config = open_config(directory)
    result = Blinded(make_env(config, 32), HELD_OUT_SEED)(open_policy(directory, config)[1])
    return summary(result.mean, result.measures)


@benchmark(
    job=["CartpoleBalancePixels", "CartpoleBalancePixels --algo sac", "Fr3ReachPixels"], seed=[0]
)
def pixels(job: str, seed: int) -> Row:
    task, *flags = job.split()
    run = trained(task, seed, *flags)
    scores = evaluate(run.path)
    return {
        "seconds": run.seconds,
        "gigabytes": run.gigabytes,
        "seeing": summary(scores["return_mean"], scores),
        "blind": blind(run.path),
    }
