"""The jobs that train a run."""

import json
import math
import shutil
from collections.abc import Mapping
from typing import Any

import jax

from surefoot.app.cluster.meeting import require_alike
from surefoot.core import fences, kept_modules, messages, trust
from surefoot.core.errors import InputError, require
from surefoot.core.files import Record, has_changed, read_records, write_atomically
from surefoot.core.options import override
from surefoot.core.run_directory import RunDirectory
from surefoot.core.user_code import file_of
from surefoot.training import hosts
from surefoot.training.checkpoints import newest_whole_checkpoint
from surefoot.training.config import RunConfig, new_config, side_effects
from surefoot.training.init_from import with_inherited
from surefoot.training.lookup import TaskLike, lasting_name
from surefoot.training.loop import Training
from surefoot.training.setup import learner_on, make_evaluator
from surefoot.training.stored_config import (
    kept_file_options,
    open_config,
    portable_options,
    save_config,
    version_changes,
)
from surefoot.worker.delivery import export_run, require_exportable
from surefoot.worker.devices import devices_for
from surefoot.worker.runtime import StopRequests, notice, phase, prepare, warn

_DECIDES_SCORES = ("task.", "evaluation.episodes", "evaluation.seed")


def train(
    directory: RunDirectory, task: TaskLike, options: Mapping[str, Any], devices: int | None = None
) -> Record:
    """Returns, as `resume` does, the first host's `path`, and whether to make a `video`."""
    if not hosts.is_main_process():
        config = new_config(task, with_inherited(task, options))
        return _train(directory, lasting_name(task), config, devices)
    try:
        if directory.config.exists():  # an earlier attempt got this far
            name, config = open_config(directory, None if isinstance(task, str) else task)
        else:
            options = with_inherited(task, options)
            name, config = lasting_name(task), new_config(task, options, notice)
            if also := side_effects(task, options, config):
                changes = ", ".join(f"{option} to {value}" for option, value in also.items())
                notice(f"Your options also set {changes}.")
            save_config(directory, name, config)
            if config.teacher:  # whose own run may still be training
                config = override(config, {"teacher": kept_file_options(directory)["teacher"]})
        return _train(directory, name, config, devices)
    except InputError:
        if not directory.best.exists():
            _discard(directory)
        raise


def resume(
    directory: RunDirectory,
    task: TaskLike | None,
    options: Mapping[str, Any],
    devices: int | None = None,
) -> Record:
    name, config = open_config(directory, task)
    file = file_of(name)
    copy = directory.task_source
    if has_changed(file, copy):
        notice(f"{file} has changed. This run keeps to its own copy, {copy}.")
    for file in kept_modules.changed_originals(directory):
        notice(f"{file} has changed. This run keeps to its own copy, in {directory.modules}.")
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
    is_rescored = _note_edits(directory, config)
    return _train(directory, name, override(config, options), devices, is_rescored=is_rescored)


def _train(
    directory: RunDirectory,
    name: str,
    requested: RunConfig,
    asked: int | None,
    *,
    is_rescored: bool = False,
) -> Record:
    path = _compare_with_other_hosts(directory, name, requested)
    devices = devices_for(requested, asked)
    config = prepare(requested, len(devices))
    learner = learner_on(config, devices)
    evaluator = make_evaluator(config, may_share_cores=True)
    require_exportable(evaluator.env, learner)
    for text in (
        *learner.env._warnings(),
        *config.learner._warnings(config.steps, learner.env.worlds),
    ):
        warn(text)

    if hosts.is_main_process():
        kept_modules.keep(directory, kept_modules.own_modules())
        trust.remember(directory)

    def report(step: int, metrics: dict[str, float]) -> None:
        messages.send("progress", step=step, steps=config.steps, metrics=metrics)

    requests = StopRequests()
    phase("compiling")
    callbacks = requests.callbacks(report)
    training = Training(directory, config, learner, evaluator, callbacks, requested=requested)
    if (done := training.now.step) >= config.steps:
        notice(f"This run has taken {done:,} steps. To go on, give --steps a higher number.")
    elif done:
        notice(f"Resuming at step {done:,} of {config.steps:,}.")
        if is_rescored:
            training.forget_evaluations()
    if hosts.is_main_process():
        save_config(directory, name, requested)
        trust.remember(directory)
        if done < config.steps:
            fences.remove([directory.score])
    requests.run(training)
    phase("evaluating")
    score = {name: value for name, value in training.final_score().items() if math.isfinite(value)}
    if hosts.is_main_process():
        write_atomically(directory.score, f"{json.dumps(score, indent=2)}\n".encode())
        export_run(directory, name, config)
        if directory.robot.exists():
            # Not at the top, where every run would wait for ONNX Runtime and Matplotlib.
            from surefoot.worker.robots import warn_of_the_original

            warn_of_the_original(directory, config.task)
    hosts.any_host(True)  # the others stay until then, since a restart would need them
    can_film = evaluator.env._can_be_filmed
    if config.video and not can_film and config.factory.engines:
        notice("There will be no video, since the environment's model has no camera.")
    return {"path": path, "video": config.video and can_film}


def _note_edits(directory: RunDirectory, config: RunConfig) -> bool:
    """Say what differs from the last checkpoint's options. Returns whether scores are affected."""
    found = newest_whole_checkpoint(directory) if hosts.is_main_process() else None
    then, now = found[1].get("options", {}) if found else {}, portable_options(config)
    edited = [name for name in now if then.get(name, now[name]) != now[name]]
    if edited:
        changes = ", ".join(f"{name} from {then[name]} to {now[name]}" for name in edited)
        notice(f"{directory.config} has changed since the last checkpoint: {changes}.")
    if is_rescored := any(name.startswith(_DECIDES_SCORES) for name in edited):
        notice("Earlier returns no longer compare, so the best policy is chosen anew from here.")
    return hosts.any_host(is_rescored)[0]


def _compare_with_other_hosts(directory: RunDirectory, name: str, config: RunConfig) -> str:
    """Returns where the first one keeps the run."""
    facts = {option: str(value) for option, value in portable_options(config).items()}
    facts |= {"the task": name.rpartition(":")[2], "the device": jax.default_backend()}
    cards = hosts.all_gather({"facts": facts, "path": str(directory.path)})
    require_alike([card["facts"] for card in cards])
    return cards[0]["path"]


def _discard(directory: RunDirectory) -> None:
    """Take back a run that was refused, so that the corrected command can use the same --out."""
    fences.remove([directory.config, directory.task_source, directory.robot, directory.metrics])
    for folder in (directory.tensorboard, directory.files, directory.modules):
        shutil.rmtree(folder, ignore_errors=True)
