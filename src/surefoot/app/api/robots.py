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
    """Infer a legged robot's walking setup from its model, and write a sheet for corrections.

    Args:
        robot: An MJCF or URDF file, "menagerie:NAME", or a robot sheet.
        out: The directory for the sheet and for an image of the standing robot.
        guard: The timeouts and the restart limit of the supervised process.
        quiet: Whether to hide the progress, and show only warnings.

    Returns:
        A dict with the paths of the `sheet` and the `image`, and a list of `findings`. Each finding
            has the keys `what`, `found` and `why`.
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
    """Read a motion clip as training would, film the clip, and find its flawed frames.

    Args:
        clip: A CSV file, or an npz file of mjlab, BeyondMimic or holosoma.
        fps: The frame rate, for a file that does not state one.
        robot: The robot, in any form that `inspect` takes. The default is the Unitree G1.
        out: The directory for the video.
        seconds: The longest that the video may last. With 0, no video is made.
        guard: The timeouts and the restart limit of the supervised process.
        quiet: Whether to hide the progress, and show only warnings.

    Returns:
        A dict with the clip's `frames`, `fps` and `seconds`, the `notes` on how the clip was read
            and repaired, the path of the `video`, and a list of `findings`. Each finding has the
            keys `what`, `frames`, `worst` and `frames_after_mending`.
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
    """Test an exported walking policy in plain MuJoCo, under a series of conditions.

    Args:
        policy: A `Run`, a run directory, or an ONNX file.
        robot: The robot to test on, in any form that `inspect` takes. The default is the file that
            the run was given, or else the model that the run trained on.
        episodes: The number of episodes for each condition.
        terrain: A kind of terrain, such as "stairs_up". The rows then say how many episodes crossed
            the terrain at each height.
        height: One height for that terrain, in m. The default is four heights up to the hardest.
        task: The task's class, if the class was defined in a notebook or a script.
        no_code: Whether to execute none of the run's Python code. A task's own sensors need that
            code.
        guard: The timeouts and the restart limit of the supervised process.
        quiet: Whether to hide the progress, and show only warnings.

    Returns:
        A row of results for each condition, or for each height of the terrain.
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
