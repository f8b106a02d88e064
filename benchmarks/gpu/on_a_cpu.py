"""What a CPU can show of training on a GPU: that the engine, the loop and the recipes learn."""

import os
import shutil
from pathlib import Path

import surefoot
from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import evaluate, kept, trained
from benchmarks.harness.exams import walking_scores
from benchmarks.harness.results import versions
from benchmarks.harness.watching import watch
from surefoot.training.config import new_config, recipe_for, widened

SECONDS_BEFORE_THE_STOP = 120


def on_warp(seed: int) -> Path:
    """The GPU's engine and loop, with the CPU's few worlds. It is stopped once, and resumed."""
    shutil.rmtree(out := kept(f"warp-{seed}"), ignore_errors=True)
    flags = ["Go1Walk", "--physics", "warp", "--seed", seed, "--no-video"]
    watch(flags, out, os.environ, SECONDS_BEFORE_THE_STOP)
    return surefoot.resume(out, quiet=True).path


def with_gpu_recipe(task: str, seed: int) -> Path:
    """The GPU's worlds, batches and budget, on the native engine."""
    usual = new_config(task, {})
    config = widened(usual, recipe_for(usual.factory, "ppo"), usual, set())
    options = {f"learner.{name}": vars(config.learner)[name] for name in ("worlds", "minibatches")}
    options |= {"steps": config.steps, "evaluation.every": config.evaluation.every}
    flags = [f"--{name}={value}" for name, value in options.items()]
    return trained(task, seed, "--physics=native", "--no-video", *flags).path


@benchmark(job=["CartpoleBalance", "Fr3Reach", "warp"], seed=[0])
def on_a_cpu(job: str, seed: int) -> Row:
    run = surefoot.Run(on_warp(seed) if job == "warp" else with_gpu_recipe(job, seed))
    returns = [line["eval/return"] for line in run.metrics if "eval/return" in line]
    row = {
        "steps": run.metrics[-1]["step"],
        "incidents": len(run.incidents),
        "first_return": round(returns[0], 1),
        "return": round(evaluate(run.path)["return_mean"], 1),
    }
    if job == "warp":
        row |= walking_scores(run.path / "policy.onnx") | {"peers": versions("warp-lang")}
    return row
