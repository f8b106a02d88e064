"""The ground under a legged robot: flat, bumps, or terrain."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.core.options import require_within
from surefoot.mdp.height_scan import HeightScan
from surefoot.mdp.terrain import Terrain

# Each level is a strip along y. Around them all is room for a whole episode's walk.
_STRIP, _MARGIN = 6.0, 15.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ground:
    """The ground under a legged robot: a flat floor, random bumps in a height field, or terrain."""

    roughness: float = 0.0
    """From the lowest to the highest point of the hardest level, in m. 0 is a flat floor."""
    levels: int = 6
    """Levels of bumps, evenly spaced up to the roughness. Each episode starts on one level."""
    spacing: float = 0.25
    """The distance between bumps, in m."""
    obstacles: bool = True
    """Measure heights also from the fixed shapes that a task adds to the scene, such as stairs."""
    terrain: Terrain = dataclasses.field(default_factory=Terrain)
    scan: HeightScan = dataclasses.field(default_factory=HeightScan)

    def __post_init__(self) -> None:
        require_within(self, "task.ground.", 0, 1, "roughness")
        require_within(self, "task.ground.", 1, 20, "levels")
        require_within(self, "task.ground.", 0.05, 5, "spacing")
        require(
            not (self.roughness and self.terrain.kinds),
            "The ground has either bumps or terrain. Set task.ground.roughness to 0, and add noise "
            "to task.ground.terrain.kinds.",
        )

    @property
    def is_flat(self) -> bool:
        """Whether the ground has neither bumps nor terrain."""
        return not (self.roughness or self.terrain.kinds)

    def shape(self, spec: mujoco.MjSpec, floor: mujoco.MjsGeom) -> None:
        """Turn a scene's floor into the bumps, or build the terrain on that floor."""
        if self.roughness:
            rows, columns = self._heights.shape
            size = (*self._half_sizes, self.roughness, 1)
            spec.add_hfield(
                name="ground", nrow=rows, ncol=columns, size=size, userdata=self._heights.ravel()
            )
            floor.type, floor.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, "ground"
        self.terrain.add_to(spec, floor)

    def own_geoms(self, model: mujoco.MjModel) -> list[int]:
        """Return the ids of the geoms that `height` describes: bumps, or a plane and terrain."""
        if self.roughness:
            is_field = model.geom_type == mujoco.mjtGeom.mjGEOM_HFIELD
            fields = np.flatnonzero(is_field).tolist()
            return [
                geom for geom in fields if model.hfield(model.geom_dataid[geom]).name == "ground"
            ]
        is_plane = (model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE) & (model.geom_bodyid == 0)
        is_level = (model.geom_pos[:, 2] == 0) & ~model.geom_quat[:, 1:3].any(1)
        return np.flatnonzero(is_plane & is_level).tolist() + self.terrain.own_geoms(model)

    def start(self, draw: jax.Array, level: jax.Array | float) -> jax.Array:
        """Return a start position (x, y) on the bumps, where each level is a strip of ground.

        Args:
            draw: Two uniform draws from 0 to 1.
            level: A curriculum's level. 0 allows only the easiest strip, and 1 allows every strip.
        """
        along = _STRIP * (draw[0] * (1 + level * (self.levels - 1)) - self.levels / 2)
        return jnp.stack([along, _STRIP * (draw[1] - 0.5)])

    def height(self, points: jax.Array) -> jax.Array:
        """Return the z of the ground at each point of (..., 2) or (..., 3).

        As in MuJoCo, a cell of the height field is two triangles that meet on its diagonal.
        """
        if self.terrain.kinds:
            return self.terrain.height(points)
        if not self.roughness:
            return jnp.zeros(points.shape[:-1])
        heights = jnp.asarray(self.roughness * self._heights)
        place = (points[..., :2] + self._half_sizes) / self.spacing
        cell = jnp.clip(jnp.floor(place), 0, np.array(heights.shape[::-1]) - 2)
        column, row = jnp.moveaxis(cell.astype(jnp.int32), -1, 0)
        x, y = jnp.moveaxis(jnp.clip(place - cell, 0, 1), -1, 0)
        first, last = heights[row, column], heights[row + 1, column + 1]
        between = heights[row + (x <= y), column + (x > y)]
        return first + jnp.maximum(x, y) * (between - first) + jnp.minimum(x, y) * (last - between)

    @functools.cached_property
    def _half_sizes(self) -> np.ndarray:
        cells = np.ceil((_MARGIN + _STRIP * np.array([self.levels, 1]) / 2) / self.spacing)
        return (cells * self.spacing).astype(np.float32)

    @functools.cached_property
    def _heights(self) -> np.ndarray:
        """From 0 to 1, with a row for each y. Always the same, so that runs need not store them."""
        columns, rows = np.rint(2 * self._half_sizes / self.spacing).astype(int) + 1
        x = np.linspace(-1, 1, columns) * self._half_sizes[0]
        level = np.clip(np.floor(x / _STRIP + self.levels / 2), 0, self.levels - 1) + 1
        # The legacy generator, whose stream NumPy promises never to change.
        heights = np.random.RandomState(0).random_sample((rows, columns)) * level / self.levels
        heights[0, 0], heights[0, -1] = 0, 1  # or MuJoCo would stretch them to this range
        return heights.astype(np.float32)
