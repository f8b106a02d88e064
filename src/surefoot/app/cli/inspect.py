"""`surefoot inspect`."""

import dataclasses
import itertools
import shlex
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import tyro

from surefoot.app.api.robots import inspect, inspect_clip
from surefoot.app.cli.parsing import parse
from surefoot.app.cli.shared import Clip, GuardFlags
from surefoot.app.jobs import DEFAULT_GUARD
from surefoot.core.errors import InputError, require
from surefoot.core.text import printable

_MOST_SPANS = 8


@dataclasses.dataclass(frozen=True)
class Inspect:
    """Show what Surefoot makes of a legged robot, and write a sheet in which to correct it.

    With --clip, show a motion clip instead: a video, and the frames that are flawed.
    """

    robot: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="ROBOT")] = None
    """MJCF, URDF, xacro, menagerie:NAME, or a robot sheet. A clip is the G1's by default."""
    clip: Clip = None
    """A CSV file, or an npz file of mjlab, BeyondMimic or holosoma."""
    fps: float | None = None
    """The clip's frames a second, which a CSV file does not say."""
    seconds: float = 20.0
    """How much of the clip its video shows at most. With 0, there is none."""
    out: Path = Path()
    """The directory for the sheet and the picture, or for the video."""
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    flags = parse(Inspect, "inspect", arguments)
    print(
        printable(
            "\n".join(_of_the_clip(flags, flags.clip) if flags.clip else _of_the_robot(flags))
        )
    )
    return 0


def _of_the_robot(flags: Inspect) -> Iterator[str]:
    if flags.robot is None:
        raise InputError("Name a robot's file, or a clip with --clip.")
    require(
        flags.fps is None and Path(flags.robot).suffix.lower() not in (".csv", ".npz"),
        "To see a motion clip, name it with --clip.",
    )
    result = inspect(flags.robot, out=flags.out, guard=flags.guard)
    for row in result["findings"]:
        yield f"{row['what']:<17}{row['found']}"
        yield _indented(row["why"])
    yield f"\nPicture: {result['image']}"
    yield f"Correct anything in {result['sheet']}, and then:"
    yield f"  surefoot train Walk --robot {shlex.quote(result['sheet'])}"


def _of_the_clip(flags: Inspect, clip: Path) -> Iterator[str]:
    result = inspect_clip(
        clip,
        fps=flags.fps,
        robot=flags.robot,
        out=flags.out,
        seconds=flags.seconds,
        guard=flags.guard,
    )
    length = "{seconds:.1f} s: {frames:,} frames, counted from 0, at {fps:g} a second"
    yield f"{'Length':<17}{length.format(**result)}"
    for row in result["findings"]:
        frames, left = row["frames"], row["frames_after_mending"]
        yield f"{row['what']:<17}" + (f"frames {_spans(frames)}" if frames else "never")
        said = [f"At worst: {row['worst']}."] * bool(frames)
        if left != frames:
            said.append(f"After mending: {f'frames {_spans(left)}' if left else 'never'}.")
        yield from [_indented(" ".join(said))] * bool(said)
    yield ""
    yield from (textwrap.fill(note, 95) for note in result["notes"])
    if result["video"]:
        yield f"Video, after mending: {result['video']}"
    task = ["Track", "--robot", flags.robot] if flags.robot else ["G1Track"]
    rate = [] if flags.fps is None else ["--fps", f"{flags.fps:g}"]
    yield f"To learn it:\n  {shlex.join(['surefoot', 'train', *task, '--clip', str(clip), *rate])}"


def _spans(frames: list[int]) -> str:
    """As in "3-9, 12"."""
    groups = itertools.groupby(enumerate(frames), lambda pair: pair[1] - pair[0])
    runs = [[frame for _, frame in group] for _, group in groups]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    more = len(words) - _MOST_SPANS
    return ", ".join(words[:_MOST_SPANS]) + f" and {more} more stretches" * (more > 0)


def _indented(text: str) -> str:
    return textwrap.indent(textwrap.fill(text, 76), " " * 19)
