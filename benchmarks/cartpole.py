"""Trains the cartpole tasks with their defaults, and scores them on 128 new episodes."""

import tempfile
from pathlib import Path

import tyro
from measuring import evaluate, report, report_setting, train


def main(balance_seeds: int = 10, swingup_seeds: int = 2, playground_seeds: int = 0) -> None:
    report_setting()
    tasks = "CartpoleBalance", "CartpoleSwingup", "playground:CartpoleBalance"
    for task, seeds in zip(tasks, (balance_seeds, swingup_seeds, playground_seeds), strict=True):
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as run:
                cost = train(task, seed, Path(run))
                score = round(evaluate(Path(run))["return_mean"], 1)
            report(task=task, seed=seed, **cost, mean_return=score)


if __name__ == "__main__":
    tyro.cli(main)
