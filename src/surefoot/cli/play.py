"""`surefoot play`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from surefoot.api.functions import play
from surefoot.base.text import printable
from surefoot.cli.parsing import parse
from surefoot.cli.shared import Directory, GuardFlags
from surefoot.deliver.video.config import RendererName, VideoConfig
from surefoot.worker.client import DEFAULT_GUARD


@dataclasses.dataclass(frozen=True)
class Play:
    """Film a run's best policy."""

    directory: Directory
    """The run directory."""
    video: Annotated[Path, tyro.conf.arg(metavar="FILE")]
    """The .mp4 or .gif file to write."""
    seconds: float | None = None
    """How long to film, unless the episode fails. None means one episode, and at most 6 s."""
    size: tuple[int, int] = VideoConfig.size
    """Width and height."""
    camera: str = VideoConfig.camera
    """One of the model's cameras. Every scene has this one."""
    seed: int = 0
    """Picks the episode."""
    renderer: RendererName = "auto"
    """auto is MuJoCo's OpenGL renderer where that works and is not slow, and otherwise jax."""
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    flags = dict(vars(parse(Play, "play", arguments)))
    print(printable(str(play(flags.pop("directory"), **flags))))
    return 0
