"""Several runs that differ only in their seeds, in one directory with one report."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.app.api.choices import given
from surefoot.app.api.display import Display, PlainDisplay
from surefoot.app.api.foreign_code import announce_code
from surefoot.app.api.functions import new_run_path, resume, train
from surefoot.app.api.launch import Terminated
from surefoot.app.api.run import Run
from surefoot.app.api.showing import report
from surefoot.app.cluster.config import Cluster
from surefoot.core.errors import InputError, require
from surefoot.core.files import has_changed, write_atomically
from surefoot.core.kept_modules import changed_originals
from surefoot.core.options import convert, flatten
from surefoot.core.run_directory import FORMAT_VERSION, RunDirectory, SeedsDirectory
from surefoot.core.user_code import file_of

if TYPE_CHECKING:
    from surefoot.training.lookup import TaskLike

_MOST_SEEDS = 100


def train_seeds(
    task: TaskLike,
    seeds: Sequence[int],
    *,
    out: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> list[Run]:
    """Train with each seed in turn, into OUT/seed-N, and compare the runs in OUT/report.html.

    After an interruption, the same call continues where the training stopped.

    Args:
        task: Any task that `train` takes.
        seeds: From 1 to 100 different seeds.
        out: The directory for all the runs. The default is a new directory under ./runs.
        options: Options by their dotted names, as for `train`.
        **arguments: Any other arguments of `train`, except `seed`.

    Returns:
        The finished run of each seed.
    """
    seeds = [convert("Each seed", seed, int) for seed in seeds]
    require(
        0 < len(seeds) == len(set(seeds)) <= _MOST_SEEDS and 0 <= min(seeds) <= max(seeds) < 2**32,
        f"Give from 1 to {_MOST_SEEDS} different seeds from 0 to 2^32 - 1, not {seeds}.",
    )
    require("seed" not in {**(options or {}), **arguments}, "Give --seeds or --seed, not both.")
    directory = SeedsDirectory(new_run_path(task) if out is None else out)
    name = task if isinstance(task, str) else getattr(task, "__name__", type(task).__name__)
    choices = {n: arguments.get(n) for n in ("algo", "physics", "steps", "init_from")}
    choices |= given(teacher=arguments.get("teacher"))
    instance = None if isinstance(task, str | type) else flatten(task)
    request = json.loads(json.dumps([name, instance, options, choices], default=str))
    if directory.exists():
        require(
            directory.read().get("request") == request,
            f"{directory.path} holds seeds of another command. Choose another --out.",
        )
    else:
        RunDirectory(directory.path).require_unused()
    record = {"format_version": FORMAT_VERSION, "seeds": seeds, "request": request}

    def start(seed: int, run: Path) -> Run:
        return train(task, seed=seed, out=run, options=options, **arguments)

    going_on = {n: v for n, v in arguments.items() if n not in choices}
    with RunDirectory(directory.path).sole_writer():
        write_atomically(directory.file, json.dumps(record, indent=2).encode())
        try:
            return _finish(directory, start, None if isinstance(task, str) else task, going_on)
        finally:
            if not directory.started():  # so that the corrected command can use the same --out
                directory.file.unlink()


def resume_seeds(directory: SeedsDirectory, **arguments: Any) -> list[Run]:
    """Finish the runs that began, and start the others with the same settings."""
    require(directory.started(), f"No run began in {directory.path}. Give its command again.")
    announce_code(directory.started()[0], no_code=arguments.pop("no_code", False))
    stored = directory.started()[0].read_config()

    def start(seed: int, run: Path) -> Run:
        options = stored["options"] | {"seed": seed}
        return train(stored["task"], out=run, options=options, **arguments)

    with RunDirectory(directory.path).sole_writer():
        return _finish(directory, start, None, arguments)


def _finish(
    directory: SeedsDirectory,
    start: Callable[[int, Path], Run],
    task: TaskLike | None,
    arguments: Mapping[str, Any],
) -> list[Run]:
    cluster = arguments.get("cluster") or Cluster()
    is_in_a_slurm_step = os.environ.get("SLURM_STEP_NUM_TASKS", "1") != "1"
    require(
        not cluster._is_shared and (cluster.hosts == 1 or not is_in_a_slurm_step),
        "--seeds trains on one host. On several, give each run its own command with --seed.",
    )
    runs, display = [], Display() if arguments.get("quiet") else PlainDisplay()
    for number, (seed, run) in enumerate(places := directory.runs().items(), 1):
        display.notice(f"Seed {seed} ({number} of {len(places)})")
        try:
            if not run.config.exists():
                for earlier in directory.started()[:1]:
                    _require_unedited(earlier)
                start(seed, run.path)
            elif not (run.score.exists() and run.policy.exists()):
                resume(run.path, task=task, **arguments)
        except (KeyboardInterrupt, Terminated) as stop:
            place = shlex.quote(str(directory.path))
            stop.args = (f"Stopped in seed {seed}. To finish all seeds: surefoot resume {place}",)
            raise
        runs.append(Run(run.path, task=task))
        report(*runs, out=directory.report)
    return runs


def _require_unedited(run: RunDirectory) -> None:
    """A new seed reads the user's files anew, and must get the same task as this run did."""
    stored = run.read_config()
    pairs = [(file_of(stored["task"]), run.task_source)]
    for option, copy in stored.get("files", {}).items():
        original = str(stored["options"][option])
        if copy != run.robot.name:  # which is no copy
            pairs.append(
                (
                    file_of(original) or Path(original),
                    file_of(f"{run.path}/{copy}") or run.path / copy,
                )
            )
    edited = [original for original, copy in pairs if has_changed(original, copy)]
    for file in (*edited, *changed_originals(run)):
        raise InputError(
            f"{file} has changed since {run.path} began, so the other seeds would train another "
            "task. Undo that change, and continue with `surefoot resume`."
        )
