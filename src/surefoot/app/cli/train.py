"""`surefoot train`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from surefoot.app.api.choices import given
from surefoot.app.api.functions import resume, train
from surefoot.app.api.seeds import train_seeds
from surefoot.app.api.showing import play
from surefoot.app.cli.parsing import parse_with_nested
from surefoot.app.cli.shared import (
    Algorithm,
    Clip,
    ClusterFlags,
    Count,
    GraphMode,
    GuardFlags,
    NoVideo,
    Physics,
    Project,
    Robot,
    clip_options,
    print_note,
    print_result,
    print_results,
    robot_option,
)
from surefoot.app.cluster.config import Cluster
from surefoot.app.compat import playground, rl_zoo
from surefoot.app.jobs import DEFAULT_GUARD
from surefoot.core.errors import InputError, require
from surefoot.core.option_files import read_config_file
from surefoot.core.run_directory import RunDirectory
from surefoot.core.text import printable

_RUN_OPTIONS = (
    "algo",
    "physics",
    "steps",
    "seed",
    "precision",
    "portable",
    "contact_room",
    "graph_mode",
    "video",
)


@dataclasses.dataclass(frozen=True)
class Train:
    """Train a policy, and export the best one.

    For the task's and the learner's options, name the task: surefoot train Go1Walk --help

    The flags of MuJoCo Playground's train-jax-ppo and of RL Zoo's train.py work too.
    """

    name: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="TASK")] = None
    """A name from `surefoot tasks`, gym:ID, playground:NAME, or my_file.py:MyTask."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A TOML file of options, such as a study's best.toml. It may name the task. Flags win."""
    algo: Algorithm = "ppo"
    """The learning algorithm."""
    robot: Robot = None
    """For Walk, Track and Pick: MJCF, URDF, xacro or menagerie:NAME. With legs, also a sheet."""
    clip: Clip = None
    """For G1Track and Track: a CSV file, or an npz file of mjlab, BeyondMimic or holosoma."""
    fps: float | None = None
    """The clip's frames a second, which a CSV file does not say."""
    physics: Physics = "auto"
    """auto is the first that can: native or mjx on a CPU, and warp, mjx or native on a GPU."""
    steps: Count = None
    """Steps to train for. None means the task's own budget."""
    seed: int = 0
    """Seeds the weights, the worlds and the exploration."""
    seeds: Annotated[tuple[int, ...] | None, tyro.conf.arg(metavar="N [N ...]")] = None
    """Train with each of these in turn, into OUT/seed-N, with one report of the spread."""
    init_from: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """Start from that run's best weights and normalizers, under this command's options."""
    teacher: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """For --algo distill: the run whose best policy this one learns to imitate."""
    out: Path | None = None
    """The run directory. None means a new one under ./runs."""
    precision: Literal["highest", "high", "default"] = "highest"
    """Of the networks' matrix products. On NVIDIA cards, all but highest are TF32."""
    portable: bool = False
    """Keep mjx away from cuSolver from the start. The guard does so by itself when needed."""
    contact_room: float = 1.0
    """Scales warp's buffers. The guard raises this by itself when they overflow."""
    graph_mode: GraphMode = "staged"
    """How warp records its CUDA graph. staged does so once, on buffers of its own."""
    video: NoVideo = True
    """Leave out rollout.mp4 at the end."""
    wandb: Project = None
    """A Weights & Biases project to log to."""
    cluster: ClusterFlags = dataclasses.field(default_factory=Cluster)
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    defaults: dict[str, Any] = {}
    if rl_zoo.is_in_use(arguments):
        arguments, defaults = rl_zoo.translate(arguments, print_note)
    arguments, theirs = playground.take_flags(arguments)
    flags, nested = parse_with_nested(Train, "train", arguments)
    task, options = read_config_file(flags.config) if flags.config else (None, {})
    typed = {
        word.partition("=")[0].lstrip("-").replace("-", "_")
        for word in arguments
        if word[:2] == "--"
    }
    options |= {name: getattr(flags, name) for name in _RUN_OPTIONS if {name, f"no_{name}"} & typed}
    job = playground.translate(theirs, flags.name or task, flags.out, print_note)
    options = defaults | job.options | given(**options) | nested | robot_option(flags.robot)
    options |= clip_options(flags.clip, flags.fps)
    flags = dataclasses.replace(flags, wandb=flags.wandb or job.wandb)
    if job.earlier_run:
        require(
            not (flags.seeds or flags.init_from),
            "--load_checkpoint_path continues a run, so leave out --seeds and --init-from.",
        )
        return _go_back_to(job.earlier_run, job.play_only, options, flags)
    if not job.task:
        raise InputError("Name a task, as in: surefoot train Go1Walk. `surefoot tasks` lists them.")
    given_too: dict[str, Any] = {"out": job.out, "options": options, "init_from": flags.init_from}
    given_too |= given(teacher=flags.teacher)
    if flags.seeds is None:
        print_result(train(job.task, **given_too | _surroundings(flags)))
    else:
        if "seed" not in typed:
            options.pop("seed", None)  # a file's
        print_results(train_seeds(job.task, flags.seeds, **given_too | _surroundings(flags)))
    return 0


def _go_back_to(run: Path, play_only: bool, options: dict[str, Any], flags: Train) -> int:
    usable = ("seed",) if play_only else ("steps", "physics", "video")
    for name in options.keys() - set(usable):
        print_note(f"--{name} is ignored: {run} keeps its own settings.")
    chosen = {name: options[name] for name in usable if name in options}
    if play_only:
        print(printable(str(play(run, video=RunDirectory(run).video, guard=flags.guard, **chosen))))
    else:
        print_result(resume(run, **_surroundings(flags), **chosen))
    return 0


def _surroundings(flags: Train) -> dict[str, Any]:
    return {"wandb": flags.wandb, "cluster": flags.cluster, "guard": flags.guard}
