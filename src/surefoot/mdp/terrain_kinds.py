"""The kinds of terrain. Each builds one square tile out of blocks, which every engine collides."""

import abc
import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from surefoot.core.errors import require

# A kind builds within this distance of its tile's middle, along x and y, in m.
REACH = 2.6
# The side of the cells in which heights are looked up. An edge on their grid is exact.
CELL = 0.025


class Block(NamedTuple):
    """A box of terrain, described by its top face. The box reaches down into the floor."""

    top: tuple[float, float, float]
    """The centre of the top face, relative to the middle of the tile, in m."""
    size: tuple[float, float]
    """The length along x and the width along y, in m."""
    angles: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The roll, pitch and yaw, in rad."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class TerrainKind(abc.ABC):
    """The base class of the kinds of terrain. A kind builds square tiles out of blocks.

    To add a kind, extend this class and make the kind a field of your own subclass of `Terrain`.
    """

    share: float = 1.0
    """How often an episode starts on this kind, beside the others' shares."""
    height: float = 0.1
    """The height of the hardest level, in m."""

    sides: ClassVar[int] = 4
    """From how many sides the tile can be entered: 4, or 2 for along x alone."""
    outward: ClassVar[float] = 0.5
    """The share of courses that lead from the tile's middle to its edge, and not the other way."""

    @abc.abstractmethod
    def blocks(self, height: float, rng: np.random.RandomState) -> Iterable[Block]:
        """Return the blocks of one tile, which must lie within 2.6 m of its middle in x and y.

        Args:
            height: The height of the tile's level, in m.
            rng: A generator with a fixed seed, so that every run builds the same terrain.
        """


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flat(TerrainKind):
    """A level floor."""

    def blocks(self, height: float, rng: np.random.RandomState) -> Iterable[Block]:
        return ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class StairsUp(TerrainKind):
    """A pyramid of six steps, which the robot climbs from the foot to the top."""

    share: float = 4.0
    """How often an episode starts on this kind, beside the others' shares."""
    height: float = 0.2
    """The rise of each step at the hardest level, in m."""
    tread: tuple[float, float] = (0.25, 0.4)
    """The least and the greatest depth of a step, in m. Each side of a pyramid has its own."""

    outward = 0.0

    def __post_init__(self) -> None:
        require(
            0.1 <= self.tread[0] <= self.tread[1] <= 0.45,
            f"A stair's tread must be a low and a high value from 0.1 to 0.45 m, not {self.tread}.",
        )

    def blocks(self, height: float, rng: np.random.RandomState) -> Iterator[Block]:
        treads = _snapped(rng.uniform(*self.tread, (2, 2)))
        for step in range(6):
            behind, ahead = REACH - step * treads
            (x, y), (length, width) = (ahead - behind) / 2, ahead + behind
            yield Block((x, y, (step + 1) * height), (length, width))


@dataclasses.dataclass(frozen=True, kw_only=True)
class StairsDown(StairsUp):
    """A pyramid of six steps, which the robot descends from the top to the foot."""

    share: float = 2.0
    """How often an episode starts on this kind, beside the others' shares."""

    outward = 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slopes(TerrainKind):
    """A ramp up, a landing and a ramp down."""

    height: float = 0.4
    """What the hardest level rises in each metre, in m."""

    sides = 2

    def blocks(self, height: float, rng: np.random.RandomState) -> Iterator[Block]:
        landing, run = 0.6, REACH - 0.6
        yield Block((0, 0, run * height), (2 * landing, 2 * REACH))
        for side in -1, 1:
            top = side * (landing + run / 2), 0, run * height / 2
            length, pitch = run * math.hypot(1, height), side * math.atan(height)
            yield Block(top, (length, 2 * REACH), (0, pitch, 0))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Boxes(TerrainKind):
    """Ten boxes of random sizes, scattered over the tile."""

    height: float = 0.16
    """The height of the tallest boxes at the hardest level, in m."""

    def blocks(self, height: float, rng: np.random.RandomState) -> Iterator[Block]:
        for _ in range(10):
            halves = _snapped(rng.uniform(0.3, 0.9, 2))
            x, y = _snapped(rng.uniform(-1, 1, 2) * (REACH - halves))
            yield Block((x, y, height * rng.uniform(0.4, 1)), (2 * halves[0], 2 * halves[1]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Noise(TerrainKind):
    """Uneven paving: slabs that each lean and stand a little differently."""

    height: float = 0.14
    """From the lowest to the highest point of the hardest level, in m."""

    def blocks(self, height: float, rng: np.random.RandomState) -> Iterator[Block]:
        side = REACH / 2
        for row, column in np.ndindex(4, 4):
            roll, pitch = np.arctan(rng.uniform(-1, 1, 2) * height / side / 4)
            top = side * (row - 1.5), side * (column - 1.5), height * rng.uniform(0.25, 0.75)
            yield Block(top, (side, side), (roll, pitch, 0))


def _snapped(lengths: np.ndarray) -> np.ndarray:
    return CELL * np.round(lengths / CELL)
