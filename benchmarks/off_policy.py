"""Trains the cartpole and the arm with SAC and TQC, and scores them as their own scripts do."""

import itertools
import tempfile
from pathlib import Path

import reach
import tyro
from measuring import evaluate, report, report_setting, train


def main(seeds: tuple[int, ...] = (0, 1)) -> None:
    report_setting()
    for task, algo, seed in itertools.product(
        ("CartpoleBalance", "Fr3Reach"), ("sac", "tqc"), seeds
    ):
        with tempfile.TemporaryDirectory() as run:
            cost = train(task, seed, Path(run), "--algo", algo)
            if task == "Fr3Reach":
                score = reach.score(Path(run, "policy.onnx"))
            else:
                score = {"mean_return": round(evaluate(Path(run))["return_mean"], 1)}
        report(task=task, algo=algo, seed=seed, **cost, **score)


if __name__ == "__main__":
    tyro.cli(main)
