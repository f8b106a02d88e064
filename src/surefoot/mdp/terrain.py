"""Terrain in levels: a grid of tiles, courses across them, and each world's way up the levels."""

import dataclasses
import functools
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from surefoot.core.errors import require, unknown_name
from surefoot.core.options import require_positive, require_within
from surefoot.mdp.curriculum import WorldCurriculum
from surefoot.mdp.math import uniforms
from surefoot.mdp.terrain_kinds import (
    CELL,
    REACH,
    Block,
    Boxes,
    Flat,
    Noise,
    Slopes,
    StairsDown,
    StairsUp,
    TerrainKind,
)
from surefoot.mdp.world import World
from surefoot.sim.engines.engine import rule_out

# A tile's side, in cells and in m. Its border is a level place on which to start.
_CELLS = 280
_TILE = _CELLS * CELL
_EDGE = REACH + 0.55
# A course begins or ends up to this far to either side of the way to the tile's middle.
_ASIDE = 1.2
# A goal counts as reached within this distance.
ARRIVAL = 0.4
_MOST_BLOCKS = 255  # on one tile, whose cells each hold a byte
_OF_A_CONTACT = ("condim", "friction", "solref", "solimp", "margin")
_OF_A_GEOM = (*_OF_A_CONTACT, "contype", "conaffinity", "priority")
_SHADES = ((0.74, 0.66, 0.55, 1), (0.64, 0.56, 0.46, 1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Terrain:
    """Stairs, slopes, boxes and uneven paving, in levels of difficulty."""

    kinds: tuple[str, ...] = ()
    """The kinds in use: any of flat, stairs_up, stairs_down, slopes, boxes and noise, or all."""
    levels: int = 10
    """The number of levels of difficulty, evenly spaced up to each kind's height."""
    first_level: int = 0
    """The level on which every world begins its training, counted from 0."""
    flat: Flat = dataclasses.field(default_factory=Flat)
    stairs_up: StairsUp = dataclasses.field(default_factory=StairsUp)
    stairs_down: StairsDown = dataclasses.field(default_factory=StairsDown)
    slopes: Slopes = dataclasses.field(default_factory=Slopes)
    boxes: Boxes = dataclasses.field(default_factory=Boxes)
    noise: Noise = dataclasses.field(default_factory=Noise)

    def __post_init__(self) -> None:
        require_within(self, "The terrain's ", 1, 20, "levels")
        require_within(self, "The terrain's ", 0, self.levels - 1, "first_level")
        for name, kind in self.in_use.items():
            require_positive(kind, f"The terrain's {name}.", "share", "height")
            require_within(kind, f"The terrain's {name}.", 0, 1, "height")

    @functools.cached_property
    def in_use(self) -> dict[str, TerrainKind]:
        """The chosen kinds by name, in the order of the fields."""
        known, chosen = self._known, set(map(_as_field, self.kinds))
        for name in sorted(chosen - {*known, "all"}):
            raise unknown_name("kind of terrain", name, [*known, "all"], list_all=True)
        return {name: kind for name, kind in known.items() if {name, "all"} & chosen}

    def kind(self, name: str) -> tuple[str, TerrainKind]:
        """Return a kind's field name and its settings, whether or not the kind is in use."""
        known, own = self._known, _as_field(name)
        require(own != "all", f"Name one kind of terrain, of {', '.join(known)}.")
        if own not in known:
            raise unknown_name("kind of terrain", name, known, list_all=True)
        return own, known[own]

    def one_tile(self, kind: str, height: float | None = None) -> Self:
        """Return a terrain with only one kind, at one level.

        Args:
            kind: The name of the kind.
            height: The height of the level, in m. The default is 60% of the hardest level's.
        """
        name, own = self.kind(kind)
        lowered = dataclasses.replace(own, height=0.6 * own.height if height is None else height)
        changes: dict[str, Any] = {"kinds": (name,), "levels": 1, "first_level": 0, name: lowered}
        return dataclasses.replace(self, **changes)

    def add_to(self, spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
        """Add the terrain's blocks to a scene.

        Args:
            spec: The scene.
            floor: A level floor at z = 0. The blocks collide with whatever the floor collides with.
        """
        pairs = [pair for pair in spec.pairs if floor.name in (pair.geomname1, pair.geomname2)]
        for tile, blocks in self._blocks.items():
            for index, block in enumerate(blocks):
                quat, frame = _orientation(block)
                depth = 0.1 + block.top[2] + max(block.size) * math.sin(math.acos(frame[2, 2]))
                geom = spec.worldbody.add_geom(
                    name="terrain/{}/{}/{}".format(*tile, index),
                    type=mujoco.mjtGeom.mjGEOM_BOX,
                    pos=np.pad(self._middle(*tile), (0, 1))
                    + np.array(block.top, float)
                    - depth / 2 * frame[:, 2],
                    quat=quat,
                    size=np.array([*block.size, depth]) / 2,
                    rgba=_SHADES[index % 2],
                    **{name: getattr(floor, name) for name in _OF_A_GEOM},
                )
                for pair in pairs:
                    part = pair.geomname2 if pair.geomname1 == floor.name else pair.geomname1
                    alike = {name: getattr(pair, name) for name in _OF_A_CONTACT}
                    spec.add_pair(geomname1=part, geomname2=geom.name, **alike)
        if self.to_cross and math.isnan(spec.stat.extent):
            # Or it would be the whole grid's, and cameras would see nothing that is near.
            spec.stat.extent, spec.stat.center = 2.0, (0, 0, 0.3)
        if self.to_cross:
            rule_out(spec, "mjx", "it would test every link against every block of the terrain")

    def own_geoms(self, model: mujoco.MjModel) -> list[int]:
        """Return the ids of the terrain's geoms in a compiled scene."""
        return [g for g in range(model.ngeom) if model.geom(g).name.startswith("terrain/")]

    def height(self, points: ArrayLike) -> jax.Array:
        """Return the z of the ground at each point of (..., 2) or (..., 3)."""
        owners, planes = self._tables
        place = jnp.asarray(points)[..., :2] + _TILE * np.array(self._grid, np.float32) / 2
        # The cells at the rim are bare floor, and stand for all that lies outside.
        cell = jnp.clip(jnp.floor(place / CELL), 0, np.array(owners.shape) - 1).astype(jnp.int32)
        x, y = jnp.moveaxis(cell, -1, 0)
        plane = jnp.asarray(planes)[x // _CELLS, y // _CELLS, jnp.asarray(owners)[x, y]]
        within = place - _TILE * (cell // _CELLS + 0.5)
        return jnp.maximum(0, (plane[..., :2] * within).sum(-1) + plane[..., 2])

    # Courses. A task keeps one in `world.memory["course"]`.

    def begin_course(self, world: World, key: jax.Array, longest: ArrayLike = math.inf) -> World:
        """Draw a course at the world's level, and store it in `world.memory["course"]`.

        The course is at most `longest` m long. `draw_course` describes its content.
        """
        return world.remember(
            course=self.draw_course(key, world.curriculum.get("terrain"), longest)
        )

    def draw_course(
        self, key: jax.Array, levels: dict[str, Any] | None = None, longest: ArrayLike = math.inf
    ) -> dict[str, Any]:
        """Draw a course: a kind of terrain, and a path between a tile's edge and its middle.

        Args:
            key: A JAX random key.
            levels: The level reached on each kind, by name. With None, the level is random.
            longest: The greatest length of the course, in m.

        Returns:
            A dict with `start` and `goal` as (x, y), `kind` and `level` as numbers, and the flag
                `crossed`.
        """
        kinds = list(self.in_use.values())
        draws = uniforms(key, kind=(0, 1), level=(0, 1), way=(0, 1), side=(0, 1), aside=(-1, 1))
        shares = np.cumsum([kind.share for kind in kinds])
        kind = (draws["kind"] * shares[-1] >= shares[:-1]).sum()
        reached = levels or dict.fromkeys(self.in_use, self.levels)
        own = jnp.array([reached[name] for name in self.in_use])[kind]
        level = jnp.floor(jnp.where(own < self.levels, own, draws["level"] * self.levels))

        sides, outward = jnp.array([(each.sides, each.outward) for each in kinds])[kind]
        turn = jnp.exp(2j * np.pi * jnp.floor(draws["side"] * sides) / sides)
        edge = turn * (-_EDGE + 1j * _ASIDE * draws["aside"])
        middle = self._middle(kind, level)
        ends = jnp.stack([middle + jnp.stack([edge.real, edge.imag]), middle])
        start, goal = jnp.where(draws["way"] < outward, ends[::-1], ends)
        goal = start + (goal - start) * jnp.minimum(1, longest / jnp.abs(edge))
        return {"kind": kind, "level": level, "start": start, "goal": goal, "crossed": False}

    def follow_course(self, world: World, position: jax.Array) -> World:
        """Return the world with its course marked as crossed if `position` is at the goal."""
        course = world.memory["course"]
        arrived = jnp.linalg.norm(position[:2] - course["goal"]) < ARRIVAL
        return world.remember(course=course | {"crossed": course["crossed"] | arrived})

    def measures(self, world: World, ended: jax.Array) -> dict[str, tuple[jax.Array, jax.Array]]:
        """Return the share of episodes that crossed each kind with blocks, for `Task.measure`.

        Args:
            world: A world that has a course.
            ended: Whether the episode ends at this step.
        """
        course = world.memory["course"]
        return {
            f"crossed/{name}": (course["crossed"], ended & (course["kind"] == index))
            for name, index in self.to_cross.items()
        }

    def curriculum(self) -> WorldCurriculum:
        """Return the curriculum of levels, which a task must declare under the name "terrain".

        A world goes up a level on a kind that it crosses, and otherwise down a level. Above the
        hardest level, as in evaluations, each episode is on a random level.
        """

        def update(levels: dict[str, jax.Array], world: World) -> dict[str, jax.Array]:
            course = world.memory["course"]
            change = jnp.where(course["crossed"], 1, -1)
            return levels | {
                name: jnp.clip(levels[name] + change * (course["kind"] == index), 0, self.levels)
                for name, index in self.to_cross.items()
            }

        start, final = (dict.fromkeys(self.in_use, n) for n in (self.first_level, self.levels))
        return WorldCurriculum(start=start, final=final, update=update)

    def has_obstacles(self, world: World) -> jax.Array:
        """Return whether the world's course is on a kind that has blocks."""
        return jnp.isin(world.memory["course"]["kind"], np.array([*self.to_cross.values()], int))

    @property
    def _known(self) -> dict[str, TerrainKind]:
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: kind for name, kind in fields.items() if isinstance(kind, TerrainKind)}

    @property
    def _grid(self) -> tuple[int, int]:
        return len(self.in_use), self.levels

    def _middle(self, kind: Any, level: Any) -> Any:
        across, along = _TILE * np.eye(2, dtype=np.float32)
        return (kind + (1 - self._grid[0]) / 2) * across + (level + (1 - self.levels) / 2) * along

    @functools.cached_property
    def to_cross(self) -> dict[str, int]:
        """The index in `in_use` of each kind that has blocks, by name."""
        return {name: index for index, name in enumerate(self.in_use) if self._blocks[index, 0]}

    @functools.cached_property
    def _blocks(self) -> dict[tuple[int, int], list[Block]]:
        """By kind and level. They are always the same, so that runs need not store them."""
        tiles = {}
        for index, (name, kind) in enumerate(self.in_use.items()):
            # The legacy generator, whose stream NumPy promises never to change.
            rng = np.random.RandomState(list(name.encode()))
            for level in range(self.levels):
                blocks = list(kind.blocks(kind.height * (level + 1) / self.levels, rng))
                _require_buildable(name, blocks)
                tiles[index, level] = blocks
        return tiles

    @functools.cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of the block on top in each cell, and each block's plane. 0 is the floor."""
        owners = np.zeros((self._grid[0], _CELLS, self._grid[1], _CELLS), np.uint8)
        planes = np.zeros((*self._grid, 1 + max(map(len, self._blocks.values())), 3), np.float32)
        middles = CELL * (np.arange(_CELLS, dtype=np.float32) + 0.5 - _CELLS / 2)
        for (kind, level), blocks in self._blocks.items():
            highest = np.zeros((_CELLS, _CELLS), np.float32)
            for number, block in enumerate(blocks, 1):
                frame = _orientation(block)[1].astype(np.float32)
                slope = -frame[:2, 2] / frame[2, 2]
                x, y = middles[:, None] - block.top[0], middles - block.top[1]
                rise = slope[0] * x + slope[1] * y
                on_top = block.top[2] + rise > highest
                for axis, side in zip(frame.T, block.size, strict=False):
                    on_top &= np.abs(axis[0] * x + axis[1] * y + axis[2] * rise) <= side / 2
                highest = np.where(on_top, block.top[2] + rise, highest)
                owners[kind, :, level][on_top] = number
                planes[kind, level, number] = *slope, block.top[2] - slope @ block.top[:2]
        return owners.reshape(self._grid[0] * _CELLS, -1), planes


def _as_field(name: str) -> str:
    return name.lower().replace("-", "_")


def _orientation(block: Block) -> tuple[np.ndarray, np.ndarray]:
    quat, frame = np.zeros(4), np.zeros(9)
    mujoco.mju_euler2Quat(quat, np.array(block.angles, float), "XYZ")
    mujoco.mju_quat2Mat(frame, quat)
    return quat, frame.reshape(3, 3)


def _require_buildable(name: str, blocks: list[Block]) -> None:
    require(
        len(blocks) <= _MOST_BLOCKS and all(isinstance(block, Block) for block in blocks),
        f"The terrain {name!r} must give up to {_MOST_BLOCKS} of `Block` for each tile.",
    )
    for block in blocks:
        frame = _orientation(block)[1]
        furthest = np.abs(block.top[:2]) + np.abs(frame[:2, :2]) @ block.size / 2
        require(
            min(block.size) > 0 and block.top[2] > 0 and frame[2, 2] > 0.5,
            f"The terrain {name!r} has {block}. A block needs a size, a top above the floor, and "
            "a lean of under 60 degrees.",
        )
        require(
            furthest.max() <= REACH + 2 * CELL,
            f"The terrain {name!r} has {block}, which reaches {furthest.max():.2f} m from the "
            f"tile's middle. Keep it within {REACH} m.",
        )
