"""The jobs of a study: checking it, and training one trial."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from surefoot.core import kept_modules, messages, trust
from surefoot.core.errors import Diverged, InputError, require
from surefoot.core.files import Record, read_records
from surefoot.core.options import flatten, override, spelt_as
from surefoot.core.run_directory import RunDirectory
from surefoot.core.user_code import file_of
from surefoot.mdp.task import Task
from surefoot.training.config import RunConfig, new_config
from surefoot.training.init_from import with_inherited
from surefoot.training.lookup import TaskLike, lasting_name
from surefoot.training.loop import Budget, Training
from surefoot.training.setup import learner_on, make_env, make_evaluator
from surefoot.training.stored_config import save_config, with_own_source
from surefoot.worker.runtime import StopRequests, phase, prepare


def plan(
    task: TaskLike, options: Mapping[str, Any], extremes: Mapping[str, Sequence[Any]]
) -> Record:
    """Refuse what no trial could run, and answer as `describe` does."""
    from surefoot.worker.delivery import require_exportable  # ONNX, which no trial needs

    description = describe(task, options, extremes)
    config = prepare(new_config(task, with_inherited(task, options)))
    learner = learner_on(config)
    require_exportable(learner.env, learner)
    return _with_modules(description)


def _with_modules(description: Record) -> Record:
    """Only now has the task imported all that it needs."""
    modules = kept_modules.own_modules()
    sources = sorted((name, content) for name, (_, content) in modules.items())
    digest = {"task's modules": hashlib.sha256(repr(sources).encode()).hexdigest()}
    files = {name: file for name, (file, _) in modules.items()}
    return description | {"identity": description["identity"] | digest, "modules": files}


def describe(
    task: TaskLike, options: Mapping[str, Any], extremes: Mapping[str, Sequence[Any]]
) -> Record:
    """What a study's `Definition` is made from, as JSON holds it."""
    name, config = lasting_name(task), new_config(task, with_inherited(task, options))
    resolved, examples, essential = flatten(config), {}, []
    for typed, values in extremes.items():
        option = spelt_as(typed, resolved)
        usual = resolved[option]
        require(
            not isinstance(usual, tuple) or all(isinstance(each, list | tuple) for each in values),
            f"{option} takes several values, so each of its choices is a list, as in "
            f"[{json.dumps(usual, default=os.fspath)}].",
        )
        try:
            variants = [_variant(config, {typed: value}, extremes) for value in values]
            if option.startswith("task.") and {*map(_interface, variants)} != {_interface(config)}:
                essential.append(option)
        except InputError as error:
            raise InputError(f"In the search space, at {option}: {error}") from None
        examples[option] = flatten(variants[0])[option]

    file, identity = file_of(name), {"task": name.rpartition(":")[2]}
    if file:
        identity["task file"] = hashlib.sha256(file.read_bytes()).hexdigest()
    implied = ["task's modules"]
    if isinstance(task, Task):
        identity |= flatten(task, "task.")
        defaults = flatten(type(task)(), "task.")
        implied += [option for option in defaults if defaults[option] == identity[option]]
    answer: Record = {"task": name, "file": file, "identity": identity, "options": resolved}
    answer |= {"examples": examples, "essential": essential, "implied": implied, "modules": {}}
    return json.loads(json.dumps(answer, default=os.fspath))


def trial(
    directory: RunDirectory,
    task: TaskLike,
    options: Mapping[str, Any],
    judged_with: Mapping[str, Any],
    seconds: float | None,
    evaluations: int,
) -> Record:
    """Returns the best `score` and the `steps` taken, or why the trial `diverged`."""
    name = lasting_name(task)
    task = with_own_source(directory, name) or task
    requested = new_config(task, with_inherited(task, options))
    config = prepare(requested)
    learner, evaluator = learner_on(config), make_evaluator(override(config, judged_with))
    budget = Budget(config.steps, config.steps / evaluations)
    if seconds:
        budget = Budget(seconds, seconds / evaluations, "seconds")

    def report(step: int, metrics: dict[str, float]) -> None:
        messages.send("progress", step=step)

    def report_score(number: int, score: float) -> None:
        # The last is not worth pruning for, and the one after the first update says nothing.
        if 0 < number < evaluations:
            messages.send("evaluation", number=number, score=score)

    requests = StopRequests()
    callbacks = dataclasses.replace(requests.callbacks(report), on_evaluation=report_score)
    phase("compiling")
    training = Training(directory, config, learner, evaluator, callbacks, budget, requested)
    save_config(directory, name, requested)
    trust.remember(directory)
    try:
        requests.run(training)
    except Diverged as error:
        return {"diverged": str(error)}
    if read_records(directory.metrics)[-1]["train/skipped"]:
        return {"diverged": "Its last update gave weights that are not finite."}
    if seconds:
        save_config(directory, name, dataclasses.replace(requested, steps=training.now.step))
    return {"score": training.now.history.best_return, "steps": training.now.step}


def _variant(
    config: RunConfig, change: Mapping[str, Any], extremes: Mapping[str, Sequence[Any]]
) -> RunConfig:
    """A value that the defaults rule out passes if another searched option can make it work."""
    try:
        return override(config, change)
    except InputError:
        for other in extremes.keys() - change.keys():
            for value in extremes[other]:
                with contextlib.suppress(InputError):
                    return override(config, {**change, other: value})
        raise


def _interface(config: RunConfig) -> str:
    """What a policy takes for granted: the sizes that it sees, and what its actions stand for."""
    env = make_env(config, 1)
    scale = env.actions.offset.tolist(), env.actions.scale.tolist()
    return repr((env.actor_terms, env.spec.image, scale, env.control_dt))
