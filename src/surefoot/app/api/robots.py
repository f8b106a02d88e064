"""`surefoot inspect` and `surefoot check`, for Python."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.app.api.choices import on_terrain
from surefoot.app.api.foreign_code import announce_code
from surefoot.app.api.launch import launch
from surefoot.app.api.run import Run
from surefoot.core import trust
from surefoot.core.errors import InputError, require
from surefoot.core.run_directory import RunDirectory
from surefoot.guard.options import Guard
from surefoot.viz.video.config import VideoConfig

if TYPE_CHECKING:
    from surefoot.training.lookup import TaskLike

_MOST_EPISODES = 1000


def inspect(
    robot: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] = ".",
    guard: Guard | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Work out how a robot is to walk, draw it, and write a sheet for corrections.

    Returns `findings`, each with what, found and why, and the paths of the `sheet` and the `image`.

    Args:
        robot: MJCF, URDF, "menagerie:NAME", or a robot sheet.
        out: The directory for the two files.
    """
    arguments = {"robot": os.fspath(robot), "out": Path(out)}
    return launch("robots.inspect", None, arguments, guard=guard, quiet=quiet)


def inspect_clip(
    clip: str | os.PathLike[str],
    *,
    fps: float | None = None,
    robot: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] = ".",
    seconds: float = 20.0,
    guard: Guard | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Read a motion clip as training would, film it, and find the frames that are flawed.

    Returns its `frames`, `fps` and `seconds`, the `notes` on how it was read and mended, the path
    of the `video`, and `findings`, each with what, frames, worst and frames_after_mending.

    Args:
        fps: The frame rate, for a file that does not say it.
        robot: As for `inspect`. By default, the Unitree G1.
        out: The directory for the video.
        seconds: How much of the clip the video shows at most. With 0, there is none.
    """
    video = VideoConfig(Path(out, f"{Path(clip).stem}-clip.mp4"), seconds) if seconds else None
    arguments = {"clip": os.fspath(clip), "robot": robot and os.fspath(robot), "fps": fps}
    return launch("clips.inspect", None, arguments | {"video": video}, guard=guard, quiet=quiet)


def check(
    policy: str | os.PathLike[str] | Run,
    *,
    robot: str | os.PathLike[str] | None = None,
    episodes: int = 8,
    terrain: str | None = None,
    height: float | None = None,
    task: TaskLike | None = None,
    no_code: bool = False,
    guard: Guard | None = None,
    quiet: bool = False,
) -> list[dict[str, Any]]:
    """Try an exported walking policy in plain MuJoCo, and return a row for each condition.

    Args:
        policy: A run, or an ONNX file.
        robot: As for `inspect`. By default, the one that the run was given.
        episodes: For each condition.
        terrain: A kind, such as "stairs_up". The rows then say how many crossed it at each height.
        height: One height for that terrain, in m, in place of four up to its hardest.
        no_code: Execute none of the run's Python code, which a task's own sensors need.
    """
    require(0 < episodes <= _MOST_EPISODES, f"episodes must be from 1 to 1,000, not {episodes}.")
    if isinstance(policy, Run):
        task, policy = task or policy._task, policy.path
    arguments: dict[str, Any] = {
        "policy": Path(policy),
        "robot": robot and os.fspath(robot),
        "task": task,
    }
    run = RunDirectory(policy if Path(policy).is_dir() else Path(policy).parent)
    try:
        may_open = not (trust.code_of(run) and no_code)
    except InputError:  # a file may lie anywhere, and needs no run
        may_open = False
    if may_open:
        announce_code(run)
    arguments |= {"episodes": episodes} | on_terrain(terrain, height)
    return launch("robots.check", run if may_open else None, arguments, guard=guard, quiet=quiet)
