"""Trains the pixel tasks with their defaults, and scores them on new episodes, seeing and blind."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tyro
from measuring import HELD_OUT_SEED, evaluate, report, report_setting, train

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
        return {"error_cm": round(100 * measures["settled_error"], 1)}
    return {"return": round(mean_return, 1)}


def blind(run: Path) -> dict[str, float]:
    directory = RunDirectory(run)
    _, config = open_config(directory)
    result = Blinded(make_env(config, 32), HELD_OUT_SEED)(open_policy(directory, config)[1])
    return summary(result.mean, result.measures)


def main(
    cartpole_seeds: int = 3, reach_seeds: int = 1, algo: str = "ppo", keep: Path | None = None
) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        keep: A directory for the runs. By default they are deleted.
    """
    report_setting()
    for task, seeds in (("CartpoleBalancePixels", cartpole_seeds), ("Fr3ReachPixels", reach_seeds)):
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as scratch:
                run = Path(keep or scratch, f"{task}-{seed}")
                cost, scores = train(task, seed, run, "--algo", algo), evaluate(run)
                seeing = summary(scores["return_mean"], scores)
                report(task=task, algo=algo, seed=seed, **cost, seeing=seeing, blind=blind(run))


if __name__ == "__main__":
    tyro.cli(main)
