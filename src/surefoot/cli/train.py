"""`surefoot train`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import tyro

from surefoot.api.choices import given
from surefoot.api.functions import train
from surefoot.base.errors import InputError
from surefoot.base.option_files import read_config_file
from surefoot.cli.nested import parse_with_nested
from surefoot.cli.shared import (
    Algorithm,
    Count,
    GuardFlags,
    Physics,
    Robot,
    print_result,
    robot_option,
)
from surefoot.worker.client import DEFAULT_GUARD

_RUN_OPTIONS = ("algo", "physics", "steps", "seed", "precision", "portable", "video")


@dataclasses.dataclass(frozen=True)
class Train:
    """Train a policy, and export the best one.

    For the task's and the learner's options, name the task: surefoot train Go1Walk --help
    """

    name: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="TASK")] = None
    """A name from `surefoot tasks`, gym:ID, or my_file.py:MyTask."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A TOML file of options, such as a study's best.toml. It may name the task. Flags win."""
    algo: Algorithm = "ppo"
    """The learning algorithm."""
    robot: Robot = None
    """For the task Walk: MJCF, URDF, menagerie:NAME, or a sheet from `surefoot inspect`."""
    physics: Physics = "auto"
    """The engine. auto is native on a CPU, and mjx on an accelerator."""
    steps: Count = None
    """Steps to train for. None means the task's own budget."""
    seed: int = 0
    """Seeds the weights, the worlds and the exploration."""
    out: Path | None = None
    """The run directory. None means a new one under ./runs."""
    precision: Literal["highest", "high", "default"] = "highest"
    """Of matrix products. On NVIDIA cards, all but highest trade accuracy for speed."""
    portable: bool = False
    """Keep mjx away from cuSolver from the start. The guard does so by itself when needed."""
    video: bool = True
    """End the run with rollout.mp4."""
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    flags, nested = parse_with_nested(Train, "train", arguments)
    task, options = read_config_file(flags.config) if flags.config else (None, {})
    typed = {word.partition("=")[0].replace("_", "-") for word in arguments}
    options |= {
        name: getattr(flags, name) for name in _RUN_OPTIONS if {f"--{name}", f"--no-{name}"} & typed
    }
    nested |= robot_option(flags.robot)
    if not (task := flags.name or task):
        raise InputError("Name a task, as in: surefoot train Go1Walk. `surefoot tasks` lists them.")
    print_result(train(task, out=flags.out, options=given(**options) | nested, guard=flags.guard))
    return 0
