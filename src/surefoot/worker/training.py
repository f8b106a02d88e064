"""The jobs that train a run."""

import shutil
from collections.abc import Mapping
from typing import Any

from surefoot.base import messages
from surefoot.base.errors import InputError, require
from surefoot.base.files import read_records
from surefoot.base.layout import RunDirectory
from surefoot.base.options import override
from surefoot.envs.brax.env import BraxEnv
from surefoot.envs.task_env import TaskEnv
from surefoot.recipes.lookup import TaskLike, lasting_name, task_file
from surefoot.runs.assembly import make_env, make_evaluator, make_learner
from surefoot.runs.config import RunConfig, new_config, open_config, save_config, version_changes
from surefoot.runs.loop import Training
from surefoot.worker.delivery import export_best, require_exportable
from surefoot.worker.runtime import StopRequests, notice, phase, prepare


def train(directory: RunDirectory, task: TaskLike, options: Mapping[str, Any]) -> bool:
    """Returns, as `resume` does, whether the run wants a video."""
    try:
        if directory.config.exists():  # an earlier attempt got this far
            name, config = open_config(directory, None if isinstance(task, str) else task)
        else:
            name, config = lasting_name(task), new_config(task, options, notice)
            save_config(directory, name, config)
        return _train(directory, name, config)
    except InputError:
        if not directory.best.exists():
            _discard(directory)
        raise


def resume(directory: RunDirectory, task: TaskLike | None, options: Mapping[str, Any]) -> bool:
    name, config = open_config(directory, task)
    file = task_file(name)
    copy = directory.task_source
    if file and file.is_file() and copy.is_file() and file.read_bytes() != copy.read_bytes():
        notice(f"{file} has changed. This run keeps to its own copy, {copy}.")
    if changes := version_changes(directory):
        notice(f"Changed since this run began, so it will not continue bit for bit: {changes}.")
    lines = read_records(directory.metrics)
    done = lines[-1]["step"] if lines else 0
    if (steps := options.get("steps")) is not None:
        require(
            override(config, options).steps >= min(done, config.steps),
            f"--steps is the run's total, and it has already taken {done:,}, so it cannot be "
            f"{steps:,}.",
        )
    return _train(directory, name, override(config, options))


def _train(directory: RunDirectory, name: str, requested: RunConfig) -> bool:
    config = prepare(requested)
    env = make_env(config, config.learner.worlds, config.learner.time_limit)
    learner, evaluator = make_learner(config, env), make_evaluator(config)
    require_exportable(env, learner)

    def report(step: int, metrics: dict[str, float]) -> None:
        messages.send("progress", step=step, steps=config.steps, metrics=metrics)

    requests = StopRequests()
    phase("compiling")
    training = Training(directory, config, learner, evaluator, requests.callbacks(report))
    if (done := training.now.step) >= config.steps:
        notice(f"This run has taken {done:,} steps. To go on, give --steps a higher number.")
    elif done:
        notice(f"Resuming at step {done:,} of {config.steps:,}.")
    if (warmup := getattr(config.learner, "warmup_steps", 0)) >= config.steps:
        text = f"Learning starts after {warmup:,} steps (learner.warmup_steps). Raise --steps."
        messages.send("warning", text=text)
    save_config(directory, name, requested)
    requests.run(training)
    export_best(directory, name, config)
    if config.video and isinstance(env, BraxEnv) and not env.cameras:
        notice("There will be no video, since the environment's model has no camera.")
    return config.video and bool(
        env.cameras if isinstance(env, BraxEnv) else isinstance(env, TaskEnv)
    )


def _discard(directory: RunDirectory) -> None:
    """Take back a run that was refused, so that the corrected command can use the same --out."""
    for file in (directory.config, directory.task_source, directory.robot, directory.metrics):
        file.unlink(missing_ok=True)
    shutil.rmtree(directory.tensorboard, ignore_errors=True)
