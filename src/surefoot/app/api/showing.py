"""Looking at runs: live, in a video, and in a report."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from surefoot.app.api.choices import checked, on_terrain
from surefoot.app.api.display import Display
from surefoot.app.api.foreign_code import announce_code
from surefoot.app.api.launch import Terminated, launch
from surefoot.app.api.run import Location, Run, open_run
from surefoot.app.api.tracking import refresh_report
from surefoot.app.report.page import report_page
from surefoot.core.deployment_log import DeploymentLog
from surefoot.core.errors import InputError, SurefootError, require
from surefoot.core.files import write_atomically
from surefoot.core.options import convert, override
from surefoot.core.run_directory import CheckpointName, SeedsDirectory
from surefoot.guard.options import Guard
from surefoot.viz.video.config import RendererName, VideoConfig

if TYPE_CHECKING:
    from surefoot.training.lookup import TaskLike

ViewerName = Literal["auto", "desktop", "browser"]

_ONE_TRY = Guard(compile_timeout=300.0, stall_timeout=300.0, max_restarts=0)
_MOST_RUNS = 100


def play(
    run: Location,
    *,
    video: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    size: tuple[int, int] = VideoConfig.size,
    camera: str = VideoConfig.camera,
    seed: int = 0,
    terrain: str | None = None,
    height: float | None = None,
    renderer: RendererName = "auto",
    viewer: ViewerName = "auto",
    port: int = 0,
    checkpoint: CheckpointName = "best",
    task: TaskLike | None = None,
    no_code: bool = False,
    guard: Guard | None = None,
    quiet: bool = False,
) -> Path | None:
    """Steer a run's policy in a live viewer, or film the policy.

    Args:
        run: A `Run`, or the path of a run directory.
        video: An .mp4 or .gif file to write in place of opening a viewer. `seconds`, `size`,
            `camera` and `renderer` apply only to a video.
        seconds: The length of the video. The default is one episode of at most 6 s, unless the task
            declares another length. A failure ends the video early.
        size: The width and height of the video, in pixels.
        camera: The name of one of the model's cameras. Every scene has "overview".
        seed: The seed that picks the episode.
        terrain: A kind of terrain to put a walking robot on, such as "stairs_up".
        height: The height of that terrain, in m. The default is 60% of the hardest level's.
        renderer: "opengl" or "jax". "auto" picks OpenGL where OpenGL works and is not slow.
        viewer: "desktop" or "browser". "auto" picks the desktop where a window can be opened.
        port: The browser viewer's port, on loopback. 0 picks the first free port from 8080.
        checkpoint: "best" for the best policy, or "last" for the policy of the newest checkpoint.
        task: The task's class, if the class was defined in a notebook or a script.
        no_code: Whether to refuse a run that would execute Python code of its own.
        guard: The timeouts and the restart limit of the supervised process.
        quiet: Whether to hide the progress, and show only warnings.

    Returns:
        The path of the video, or None after live play.
    """
    run = open_run(run, task)
    announce_code(run._directory, no_code=no_code)
    shown = {"task": run._task, "checkpoint": checked(checkpoint)} | on_terrain(terrain, height)
    if video is None:
        filming = (seconds, size, camera, renderer)
        require(
            filming == (None, VideoConfig.size, VideoConfig.camera, "auto"),
            "--seconds, --size, --camera and --renderer are for a video. Add --video FILE.",
        )
        _play_live(run, shown, seed, convert("viewer", viewer, ViewerName), port, guard, quiet)
        return None
    require(
        (viewer, port) == ("auto", 0), "--viewer and --port are for live play. Leave out --video."
    )
    config = override(VideoConfig(Path(video), seconds, size, camera, seed), {"renderer": renderer})
    arguments = shown | {"video": config}
    launch("watching.film", run._directory, arguments, guard=guard, quiet=quiet)
    return Path(video)


def report(*runs: Location, out: str | os.PathLike[str] | None = None) -> Path:
    """Write a self-contained HTML report on some runs, or on one deployment.

    Args:
        *runs: Up to 100 runs or run directories, or one directory of `train_seeds`, or the log
            directory of one deployment.
        out: The HTML file. The default is report.html in the given directory, or ./comparison.html
            for several runs.

    Returns:
        The path of the report.
    """
    logs = [DeploymentLog(run) for run in runs if not isinstance(run, Run)]
    for log in logs:
        require(
            log.exists() or not any(log.path.glob(f"*/{log.events.name}")),
            f"{log.path} holds a log for each of several deployments. Name one of its folders.",
        )
    if any(log.exists() for log in logs):
        require(len(runs) == 1, "A deployment has a page to itself. Name only its directory.")
        return _write_page(Path(out or logs[0].report), lambda: _deployment_page(logs[0]))
    if len(runs) == 1 and not isinstance(runs[0], Run) and SeedsDirectory(runs[0]).exists():
        seeds = SeedsDirectory(runs[0])
        runs, out = tuple(run.path for run in seeds.started()), out or seeds.report
    require(0 < len(runs) <= _MOST_RUNS, f"Name from 1 to {_MOST_RUNS} runs, not {len(runs):,}.")
    directories = [open_run(run)._directory for run in runs]
    file = Path(out or (directories[0].report if len(runs) == 1 else "comparison.html"))
    return _write_page(file, lambda: report_page(directories))


def _deployment_page(log: DeploymentLog) -> bytes:
    from surefoot.app.report.deployment import deployment_page  # with NumPy, which is slow to load
    from surefoot.deploy.unitree.models import MODELS

    simulated = []
    if log.read_events()[0]["robot"] in MODELS:
        require(log.policy.is_file(), f"{log.policy} is missing. Copy the deployed policy there.")
        simulated = launch("deployments.replay", None, {"log": log}, guard=_ONE_TRY, quiet=True)
    return deployment_page(log, simulated)


def _write_page(file: Path, page: Callable[[], bytes]) -> Path:
    require(file.suffix.lower() in (".html", ".htm"), f"{file} is no page. End its name in .html.")
    try:
        write_atomically(file, page())
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Name another --out.") from None
    return file


def film_if_possible(run: Run, quiet: bool) -> None:
    """In a process of its own, after the policy is safe, so that nothing here can cost the run."""
    try:
        play(run, video=run._directory.video, guard=_ONE_TRY, quiet=quiet)
        refresh_report(run._directory)
    except (KeyboardInterrupt, Terminated) as stop:
        stop.args = (f"Stopped while filming. The run is complete, in {run.path}.",)
        raise
    except SurefootError as error:
        Display().warning(f"The run is complete, but filming it failed. {error}")


def _play_live(
    run: Run,
    shown: dict[str, Any],
    seed: int,
    viewer: ViewerName,
    port: int,
    guard: Guard | None,
    quiet: bool,
) -> None:
    require(0 <= port < 2**16, f"--port must be from 0 to 65535, not {port}.")
    require(seed >= 0, f"seed must be at least 0, not {seed}.")
    # On a Mac, a window needs MuJoCo's own launcher for Python.
    has_screen = sys.platform == "linux" and any(map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY")))
    require(
        has_screen or viewer != "desktop",
        "A window needs a Linux desktop, and there is none here. Use --viewer browser.",
    )

    def start(port: int | None, guard: Guard | None) -> None:
        arguments = shown | {"seed": seed, "port": port}
        launch("watching.play", run._directory, arguments, guard=guard, quiet=quiet)

    if has_screen and (viewer == "desktop" or (viewer == "auto" and not port)):
        try:
            return start(None, _ONE_TRY)
        except (InputError, Terminated):
            raise
        except SurefootError:
            if viewer == "desktop":
                raise
            Display().warning("The window failed, for the reason above. Trying a browser.")
    return start(port, guard)
