"""`surefoot tune`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro

from surefoot.app.cli.parsing import parse_with_nested
from surefoot.app.cli.shared import (
    Algorithm,
    Clip,
    Count,
    GuardFlags,
    Physics,
    Robot,
    clip_options,
    print_note,
    robot_option,
)
from surefoot.app.compat import rl_zoo
from surefoot.app.jobs import DEFAULT_GUARD
from surefoot.app.tuning.config import StudyConfig
from surefoot.core.errors import require
from surefoot.core.text import printable, without_password

_USUAL_SEARCH = StudyConfig()


@dataclasses.dataclass(frozen=True)
class Tune:
    """Search for the best settings. The same command continues the study, or joins it.

    RL Zoo's flags work too. Options such as --learner.worlds are the same in every trial.
    """

    name: Annotated[str, tyro.conf.Positional, tyro.conf.arg(metavar="TASK")]
    """A name from `surefoot tasks`, gym:ID, playground:NAME, or my_file.py:MyTask."""
    algo: Algorithm = "ppo"
    """The learning algorithm."""
    steps: Count = None
    """Each trial's budget. None means the task's own."""
    seconds: float | None = None
    """A budget in time instead, which leaves out compiling and evaluating."""
    evaluations: int = 4
    """How often each trial is judged."""
    space: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """A TOML file of ranges and choices. None means the algorithm's usual ones."""
    robot: Robot = None
    """For Walk, Track and Pick: MJCF, URDF, xacro or menagerie:NAME. With legs, also a sheet."""
    clip: Clip = None
    """For G1Track and Track: a CSV file, or an npz file of mjlab, BeyondMimic or holosoma."""
    fps: float | None = None
    """The clip's frames a second, which a CSV file does not say."""
    teacher: Annotated[Path | None, tyro.conf.arg(metavar="RUN")] = None
    """For --algo distill: the run whose best policy every trial learns to imitate."""
    physics: Physics = "auto"
    """auto is the first that can: native or mjx on a CPU, and warp, mjx or native on a GPU."""
    seed: int = 0
    """Seeds the search, and every trial's training."""
    out: Path | None = None
    """The study's directory. None means ./studies/STUDY_NAME."""
    search: Annotated[StudyConfig, tyro.conf.OmitArgPrefixes] = _USUAL_SEARCH
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    notes: list[str] = []
    words, defaults = rl_zoo.translate(arguments, notes.append)
    # A parser repeats the words that it refuses, so it first gets them without any password.
    parse_with_nested(Tune, "tune", [*map(_masked, words)])
    flags, nested = parse_with_nested(Tune, "tune", words)
    require("://" not in flags.name, "A URL is no task. Put --storage before it, and name a task.")
    for note in notes:
        print_note(note)

    from surefoot.app.api.tune import tune  # Optuna, which --help need not wait for

    settings: dict[str, Any] = vars(flags) | vars(flags.search)
    del settings["search"]
    nested |= robot_option(settings.pop("robot"))
    nested |= clip_options(settings.pop("clip"), settings.pop("fps"))
    if teacher := settings.pop("teacher"):
        nested["teacher"] = str(teacher.absolute())
    print(
        printable(
            str(tune(settings.pop("name"), options=nested, defaults=defaults, **settings).path)
        )
    )
    return 0


def _masked(word: str) -> str:
    flag, equals, value = word.partition("=")
    return (
        flag + equals + without_password(value) if flag.startswith("--") else without_password(word)
    )
