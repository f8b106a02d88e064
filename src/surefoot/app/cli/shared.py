"""Arguments and output that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from surefoot.app.api.choices import given
from surefoot.app.api.run import Run
from surefoot.app.cluster.config import Cluster
from surefoot.core.options import convert
from surefoot.core.run_directory import SeedsDirectory
from surefoot.core.text import mean_and_spread, printable
from surefoot.guard.options import Guard

Directory = Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DIR")]
GuardFlags = Annotated[Guard, tyro.conf.OmitArgPrefixes]
ClusterFlags = Annotated[Cluster, tyro.conf.OmitArgPrefixes]
Robot = Annotated[str | None, tyro.conf.arg(metavar="FILE|menagerie:NAME")]
Clip = Annotated[Path | None, tyro.conf.arg(metavar="FILE")]
Terrain = Annotated[str | None, tyro.conf.arg(metavar="KIND")]
Project = Annotated[str | None, tyro.conf.arg(metavar="[ENTITY/]PROJECT")]
NoCode = Annotated[
    bool, tyro.conf.arg(help="Never execute Python code that the run holds or names.")
]
# The flag is --no-video, for which "default: True" would say the opposite.
NoVideo = Annotated[bool, tyro.conf.arg(help_behavior_hint="")]
Algorithm = Literal["ppo", "sac", "tqc", "distill"]
GraphMode = Literal["staged", "staged-ex", "warp", "none"]
Physics = Literal["auto", "native", "mjx", "warp"]


# A whole number that may be typed as 5e6 or 5M.
Count = Annotated[
    int | None,
    tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="N",
        instance_from_str=lambda words: convert("it", words[0], int),
        is_instance=lambda value: value is None or isinstance(value, int),
        str_from_instance=lambda value: [str(value)],
    ),
]


def robot_option(robot: str | None) -> dict[str, str]:
    """--robot as the option that it stands for, which works from any directory."""
    if robot is None:
        return {}
    return {"task.robot_file": str(Path(robot).absolute()) if Path(robot).exists() else robot}


def clip_options(clip: Path | None, fps: float | None) -> dict[str, Any]:
    """Likewise for --clip and --fps."""
    file = {} if clip is None else {"task.clip_file": str(clip.expanduser().absolute())}
    return file | given(**{"task.fps": fps})


def print_note(text: str) -> None:
    print(f"Note: {printable(text)}", file=sys.stderr)


def print_result(run: Run) -> None:
    if (score := run.score) and "return_mean" in score:
        print(
            f"Best policy: step {score['step']:,}. Its return on {score['episodes']:,} fresh "
            f"episodes: {score['return_mean']:.4g}."
        )
    print(printable(os.fspath(run._directory.policy)))


def print_results(runs: list[Run]) -> None:
    """Of `--seeds`."""
    returns = {run.path.name: (run.score or {}).get("return_mean") for run in runs}
    scored = {name: value for name, value in returns.items() if value is not None}
    for name, value in scored.items():
        print(f"{name:<16}{value:.4g}")
    print(f"Return on fresh episodes: {mean_and_spread(list(scored.values()))}.")
    print(printable(os.fspath(SeedsDirectory(runs[0].path.parent).report)))
