"""The replay on disk. Each checkpoint adds only the steps that are new, so saving stays cheap."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core import fences
from surefoot.jax_utils.trees import named_leaves
from surefoot.rl.replay import Replay, Steps
from surefoot.training import hosts, tensor_files

_STEPS_PER_FILE, _FRAME_BYTES_PER_FILE = 2**16, 2**25
_NAME = re.compile(r"replay-(\d+)-(\d+)\.safetensors")


@dataclasses.dataclass(frozen=True)
class Piece:
    """The moments from `start` to before `stop`. `steps` may run on past them."""

    start: int
    stop: int
    steps: Steps

    def write(self, folder: Path) -> None:
        steps = jax.tree.map(lambda array: array[: self.stop - self.start], self.steps)
        tensor_files.save(
            folder / f"replay-{self.start:012d}-{self.stop:012d}.safetensors", steps, {}
        )


def copy_out(replay: Replay, since: int) -> list[Piece]:
    """Copies of the moments after `since`, which the next update will leave alone."""
    now, worlds = int(replay.now), replay.steps.reward.shape[1]
    size = min(replay.length, max(1, _STEPS_PER_FILE // worlds))
    if (frames := replay.steps.frame) is not None:
        size = min(size, max(1, _FRAME_BYTES_PER_FILE * replay.length // frames.size))
    # One earlier, since resuming may have marked that moment as the end of its episodes.
    first = max(0, since - 1, now - replay.length)
    return [
        Piece(
            start,
            min(start + size, now),
            hosts.to_host(_window(replay.steps, np.int32(start), size)),
        )
        for start in range(first, now, size)
    ]


def remove_before(folder: Path, moment: int) -> None:
    fences.remove([path for path, _, stop in _files(folder) if stop <= moment])


def load_replay(
    folder: Path, template: Replay, now: int, on_damage: Callable[[str], None]
) -> Replay:
    """The replay as it was at `now`. Steps whose file is lost are marked as unusable."""
    length, worlds = template.steps.reward.shape
    steps = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), template.steps)
    oldest, found = max(0, now - length), np.zeros(length, bool)
    for path, start, stop in _files(folder):
        if stop > now:  # from a future that is about to be made again
            fences.remove([path])
        elif stop > oldest:
            try:
                stored, _ = tensor_files.load(path)
            except tensor_files.DamagedFileError:
                continue
            places = np.arange(max(start, oldest), stop) % length
            for name, ring in named_leaves(steps).items():
                rows = stored[name][-len(places) :]
                ring[places] = rows[:, np.arange(worlds) % rows.shape[1]]
            found[places] = True
    if lost := (now - oldest - int(found.sum())) * worlds:
        on_damage(f"{lost:,} steps of the replay in {folder} are damaged or missing.")
    return dataclasses.replace(template, steps=steps, now=np.asarray(now, np.int32))  # type: ignore[arg-type]


def _files(folder: Path) -> Iterator[tuple[Path, int, int]]:
    """Oldest first."""
    for path in sorted(folder.iterdir()):
        if name := _NAME.fullmatch(path.name):
            yield path, int(name[1]), int(name[2])


@functools.partial(jax.jit, static_argnames="size")
def _window(steps: Steps, start: jax.Array, size: int) -> Steps:
    return jax.tree.map(lambda ring: ring[(start + jnp.arange(size)) % len(ring)], steps)
