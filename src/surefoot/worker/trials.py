"""The jobs of a study: checking it, and training one trial."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from surefoot.base import messages
from surefoot.base.errors import Diverged, InputError, require
from surefoot.base.files import Record, read_records
from surefoot.base.layout import RunDirectory
from surefoot.base.options import flatten, override, spelt_as
from surefoot.recipes.lookup import TaskLike, lasting_name
from surefoot.runs.assembly import make_env, make_evaluator, make_learner
from surefoot.runs.budget import Budget
from surefoot.runs.config import RunConfig, new_config, save_config
from surefoot.runs.loop import Training
from surefoot.worker.runtime import StopRequests, phase, prepare


def plan(
    task: TaskLike, options: Mapping[str, Any], extremes: Mapping[str, Sequence[Any]]
) -> Record:
    """Refuse what no trial could run. Returns the task's lasting name and all its options."""
    from surefoot.worker.delivery import require_exportable  # ONNX, which no trial needs

    resolved = check_options(task, options, extremes)
    config = prepare(new_config(task, options))
    env = make_env(config, config.learner.worlds, config.learner.time_limit)
    require_exportable(env, make_learner(config, env))
    return {"task": lasting_name(task), "options": resolved}


def check_options(
    task: TaskLike, options: Mapping[str, Any], extremes: Mapping[str, Sequence[Any]]
) -> Record:
    """Returns all of a run's options, as JSON holds them."""
    config = new_config(task, options)
    resolved = json.loads(json.dumps(flatten(config), default=os.fspath))
    for name, values in extremes.items():
        usual = resolved[spelt_as(name, resolved)]
        require(
            not isinstance(usual, list) or all(isinstance(each, list | tuple) for each in values),
            f"{name} takes several values, so each of its choices is a list, as in [{usual}].",
        )
        for value in values:
            try:
                _require_possible(config, {name: value}, extremes)
            except InputError as error:
                raise InputError(f"In the search space, at {name}: {error}") from None
    return resolved


def trial(
    directory: RunDirectory,
    task: TaskLike,
    options: Mapping[str, Any],
    seconds: float | None,
    evaluations: int,
) -> Record:
    """Returns the best `score` and the `steps` taken, or why the trial `diverged`."""
    name, requested = lasting_name(task), new_config(task, options)
    config = prepare(requested)
    env = make_env(config, config.learner.worlds, config.learner.time_limit)
    learner, evaluator = make_learner(config, env), make_evaluator(config)
    budget = Budget(config.steps, config.steps / evaluations)
    if seconds:
        budget = Budget(seconds, seconds / evaluations, "seconds")

    def report(step: int, metrics: dict[str, float]) -> None:
        messages.send("progress", step=step)
        number = min(budget.evaluations(training.now), evaluations)
        # The last is not worth pruning for, and the one after the first update says nothing.
        if "eval/return" in metrics and 0 < number < evaluations:
            messages.send("evaluation", number=number, score=metrics["eval/return"])

    requests = StopRequests()
    phase("compiling")
    training = Training(directory, config, learner, evaluator, requests.callbacks(report), budget)
    save_config(directory, name, requested)
    try:
        requests.run(training)
    except Diverged as error:
        return {"diverged": str(error)}
    if read_records(directory.metrics)[-1]["train/skipped"]:
        return {"diverged": "Its last update gave weights that are not finite."}
    if seconds:
        save_config(directory, name, dataclasses.replace(requested, steps=training.now.step))
    return {"score": training.now.standing.best_return, "steps": training.now.step}


def _require_possible(
    config: RunConfig, change: Mapping[str, Any], extremes: Mapping[str, Sequence[Any]]
) -> None:
    """A value that the defaults rule out passes if another searched option can make it work."""
    try:
        override(config, change)
    except InputError:
        for other in extremes.keys() - change.keys():
            for value in extremes[other]:
                with contextlib.suppress(InputError):
                    override(config, {**change, other: value})
                    return
        raise
