"""`surefoot play`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from surefoot.app.api.showing import ViewerName, play
from surefoot.app.cli.parsing import parse
from surefoot.app.cli.shared import Directory, GuardFlags, NoCode, Terrain
from surefoot.app.jobs import DEFAULT_GUARD
from surefoot.core.run_directory import CheckpointName
from surefoot.core.text import printable
from surefoot.viz.video.config import RendererName, VideoConfig


@dataclasses.dataclass(frozen=True)
class Play:
    """Steer a run's policy in a viewer, or film it."""

    directory: Directory
    """The run directory."""
    video: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """An .mp4 or .gif file to write, in place of the viewer."""
    seconds: float | None = None
    """How long to film, unless the episode fails. None means one episode, and at most 6 s."""
    size: tuple[int, int] = VideoConfig.size
    """Width and height."""
    camera: str = VideoConfig.camera
    """One of the model's cameras. Every scene has this one."""
    seed: int = 0
    """Picks the episode."""
    terrain: Terrain = None
    """Put a walking robot on flat, stairs_up, stairs_down, slopes, boxes or noise."""
    height: float | None = None
    """Of that terrain, such as each step's rise, in m. None is 60% of the hardest."""
    renderer: RendererName = "auto"
    """auto is MuJoCo's OpenGL renderer where that works and is not slow, and otherwise jax."""
    viewer: ViewerName = "auto"
    """auto is desktop where a window can be opened, and otherwise browser."""
    port: int = 0
    """The browser's, on loopback. 0 is the first free one from 8080."""
    checkpoint: CheckpointName = "best"
    """last is the policy of the newest checkpoint."""
    no_code: NoCode = False
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    flags = dict(vars(parse(Play, "play", arguments)))
    if video := play(flags.pop("directory"), **flags):
        print(printable(str(video)))
    return 0
