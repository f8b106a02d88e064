"""The public functions that train, resume, evaluate and export, each in a supervised process."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.app.api.choices import checked, chosen_options, folder_name, given
from surefoot.app.api.display import Display, PlainDisplay
from surefoot.app.api.foreign_code import announce_code
from surefoot.app.api.launch import launch
from surefoot.app.api.progress import Progress
from surefoot.app.api.run import Location, Run, open_run
from surefoot.app.api.showing import film_if_possible
from surefoot.app.api.tracking import tracked
from surefoot.app.cluster.config import Cluster
from surefoot.app.cluster.meeting import refusals_shared
from surefoot.app.cluster.slurm import with_slurm
from surefoot.core.errors import InputError, require
from surefoot.core.options import convert
from surefoot.core.run_directory import CheckpointName, RunDirectory
from surefoot.guard.options import Guard

if TYPE_CHECKING:
    from surefoot.rl.algorithms.distillation import DistillConfig
    from surefoot.rl.algorithms.ppo import PPOConfig
    from surefoot.rl.algorithms.sac import SACConfig
    from surefoot.sim.engines import EngineName
    from surefoot.sim.engines.engine import GraphMode
    from surefoot.training.lookup import TaskLike


def train(
    task: TaskLike,
    *,
    algo: str | PPOConfig | SACConfig | DistillConfig | None = None,
    physics: EngineName = "auto",
    steps: int | None = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
    init_from: Location | None = None,
    teacher: Location | None = None,
    video: bool = True,
    wandb: str | None = None,
    cluster: Cluster | None = None,
    guard: Guard | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    quiet: bool = False,
) -> Run:
    """Train a policy in a supervised process, and export the best policy as policy.onnx.

    Args:
        task: A built-in name, "gym:ID", "playground:NAME", "my_file.py:MyTask", a `Task` class or
            instance, or the class of a Playground or Brax environment.
        algo: "ppo", "sac", "tqc" or "distill", with the task's tuned settings, or a config such as
            `PPOConfig` that replaces those settings. The default is PPO, or the algorithm of
            `init_from`, or distillation if there is a `teacher`.
        physics: The physics engine: "native", "mjx" or "warp". "auto" picks one that suits the
            device and the task.
        steps: The budget in environment steps, over all worlds. The default is the task's own.
        seed: The random seed of the training.
        out: The run directory. The default is a new directory under ./runs.
        options: Any options by their dotted names, as in `{"task.push_speed": 1.0}`.
        init_from: A run whose best weights, normalizers and curricula the new run starts from.
        teacher: A run whose best policy the new policy learns to imitate.
        video: Whether to film the policy at the end, as rollout.mp4.
        wandb: A Weights & Biases project to log to, as PROJECT or ENTITY/PROJECT.
        cluster: The devices and hosts. The default is every GPU, and every task of a SLURM step.
        guard: The timeouts and the restart limit of the supervised process.
        on_progress: A callback that gets a `Progress` after each update and each change of phase.
            If the callback raises, the run saves a checkpoint and stops, and the exception
            propagates.
        quiet: Whether to hide the progress, and show only warnings.

    Returns:
        The finished run.
    """
    chosen = chosen_options(algo, options, physics=physics, steps=steps, seed=seed, video=video)
    if teacher := teacher or convert("teacher", chosen.get("teacher"), str | None):
        chosen["teacher"] = os.fspath(open_run(teacher).path.absolute())
    if init_from is not None:
        chosen["init_from"] = os.fspath(open_run(init_from).path.absolute())
    if convert("init_from", chosen.get("init_from"), str | None):
        _announce_code_of_source(open_run(chosen["init_from"])._directory)
    cluster = _settled(cluster, out, repr((task, chosen)), quiet)
    start = functools.partial(
        launch,
        "training.train",
        arguments={"task": task, "options": chosen, "devices": cluster.devices},
        cluster=cluster,
        guard=guard,
        quiet=quiet,
        on_progress=on_progress,
    )
    with refusals_shared(cluster):
        if cluster.host:
            return Run._on_another_host(start(RunDirectory(out or "."))["path"])
        directory = RunDirectory(new_run_path(task) if out is None else out)
        directory.require_unused()
        try:
            with directory.sole_writer(Display().warning) as lock:
                directory.require_unused()  # another writer may have come and gone
                with tracked(directory, wandb) as on_update:
                    wants_video = start(directory, lock=lock, on_update=on_update)["video"]
                run = Run(directory.path, task=None if isinstance(task, str) else task)
                if wants_video:
                    film_if_possible(run, quiet)
        finally:
            _remove_if_never_used(directory)
    return run


def resume(
    run: Location,
    *,
    steps: int | None = None,
    physics: EngineName | None = None,
    contact_room: float | None = None,
    graph_mode: GraphMode | None = None,
    video: bool = True,
    wandb: str | None = None,
    task: TaskLike | None = None,
    no_code: bool = False,
    cluster: Cluster | None = None,
    guard: Guard | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    quiet: bool = False,
) -> Run:
    """Continue a run from its last checkpoint.

    Args:
        run: A `Run`, or the path of a run directory.
        steps: A new total budget, counted from the start of the run.
        physics: A physics engine to use in place of the run's own.
        contact_room: A new scale for the warp engine's contact buffers.
        graph_mode: A new way for the warp engine to record its CUDA graph.
        video: Whether to film a new rollout.mp4 at the end. A run that began with `video=False` is
            not filmed.
        wandb: A Weights & Biases project to log to, as PROJECT or ENTITY/PROJECT.
        task: The task's class, if the class was defined in a notebook or a script.
        no_code: Whether to refuse a run that would execute Python code of its own.
        cluster: The devices and hosts, which may differ from those that the run began with.
        guard: The timeouts and the restart limit of the supervised process.
        on_progress: A callback that gets a `Progress`, as for `train`.
        quiet: Whether to hide the progress, and show only warnings.

    Returns:
        The finished run.
    """
    run = open_run(run, task)
    announce_code(run._directory, no_code=no_code)
    cluster = _settled(cluster, run.path, "", quiet)
    options = given(steps=steps, physics=physics, contact_room=contact_room, graph_mode=graph_mode)
    start = functools.partial(
        launch,
        "training.resume",
        run._directory,
        {"task": run._task, "options": options, "devices": cluster.devices},
        cluster=cluster,
        guard=guard,
        quiet=quiet,
        on_progress=on_progress,
    )
    with refusals_shared(cluster):
        if cluster.host:
            start()
            return run
        with run._directory.sole_writer(Display().warning) as lock:
            with tracked(run._directory, wandb) as on_update:
                wants_video = start(lock=lock, on_update=on_update)["video"]
            if video and wants_video:
                film_if_possible(run, quiet)
    return Run(run.path, task=run._task)


def evaluate(
    run: Location,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    physics: EngineName | None = None,
    checkpoint: CheckpointName = "best",
    options: Mapping[str, Any] | None = None,
    task: TaskLike | None = None,
    no_code: bool = False,
    guard: Guard | None = None,
    quiet: bool = False,
) -> dict[str, float]:
    """Score a run's policy on a batch of episodes.

    Args:
        run: A `Run`, or the path of a run directory.
        episodes: The number of episodes. The default is the run's `evaluation.episodes`.
        seed: The seed that picks the episodes. The default is the run's `evaluation.seed`, which
            gives the episodes on which the best policy was chosen.
        physics: The physics engine to evaluate on.
        checkpoint: "best" for the best policy, or "last" for the policy of the newest checkpoint.
        options: Changes to the task's options, as in `{"task.push_speed": 3.0}`.
        task: The task's class, if the class was defined in a notebook or a script.
        no_code: Whether to refuse a run that would execute Python code of its own.
        guard: The timeouts and the restart limit of the supervised process.
        quiet: Whether to hide the progress, and show only warnings.

    Returns:
        The scores by name, with `return_mean`, `return_std`, `episodes` and the task's measures.
    """
    run = open_run(run, task)
    announce_code(run._directory, no_code=no_code)
    for name in options or ():
        require(
            name.lower().startswith("task."), f"eval takes only the task's options, not {name}."
        )
    options = dict(options or {}) | given(
        **{"evaluation.episodes": episodes, "evaluation.seed": seed}, physics=physics
    )
    arguments = {"task": run._task, "options": options, "checkpoint": checked(checkpoint)}
    return launch("delivery.evaluate", run._directory, arguments, guard=guard, quiet=quiet)


def export(
    run: Location,
    *,
    checkpoint: CheckpointName = "best",
    task: TaskLike | None = None,
    no_code: bool = False,
    guard: Guard | None = None,
) -> Path:
    """Write a run's policy as an ONNX file in the run directory.

    Args:
        run: A `Run`, or the path of a run directory.
        checkpoint: "best" writes the best policy as policy.onnx. "last" writes the policy of the
            newest checkpoint as policy-last.onnx.
        task: The task's class, if the class was defined in a notebook or a script.
        no_code: Whether to refuse a run that would execute Python code of its own.
        guard: The timeouts and the restart limit of the supervised process.

    Returns:
        The path of the ONNX file.
    """
    run, checkpoint = open_run(run, task), checked(checkpoint)
    announce_code(run._directory, no_code=no_code)
    arguments = {"task": run._task, "checkpoint": checkpoint}
    with run._directory.sole_writer() as lock:
        launch("delivery.export", run._directory, arguments, guard=guard, quiet=True, lock=lock)
    return run._directory.exported(checkpoint)


def _announce_code_of_source(source: RunDirectory) -> None:
    """Its networks are taken over, and a run of format 1 is opened for its inputs' names."""
    stored = source.read_config()
    options = {**stored.get("options", {}), **stored.get("files", {})}
    if "fallbacks" in stored or any(v for name, v in options.items() if name.endswith("network")):
        announce_code(source)


def _settled(
    cluster: Cluster | None, out: str | os.PathLike[str] | None, job: str, quiet: bool
) -> Cluster:
    directory = None if out is None else os.fspath(Path(out).absolute())
    # Two copies of one object print alike, but for its address.
    job = re.sub(r" at 0x\w+", "", job)
    display = Display() if quiet else PlainDisplay()
    return with_slurm(cluster or Cluster(), directory, job, display.notice)


def new_run_path(task: TaskLike) -> Path:
    """Claims the name by making the directory, so that runs started together get their own."""
    stem = folder_name(task) + time.strftime("-%Y%m%d-%H%M%S")
    for count in itertools.count(1):
        path = Path("runs", stem if count == 1 else f"{stem}-{count}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError:
            break  # `sole_writer` will say why
        break
    return path


def _remove_if_never_used(directory: RunDirectory) -> None:
    with contextlib.suppress(OSError, InputError):
        if list(directory.path.iterdir()) == [directory.lock]:
            with directory.sole_writer():
                directory.lock.unlink()
            directory.path.rmdir()
