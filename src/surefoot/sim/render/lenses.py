"""Generates rays from MuJoCo's cameras."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.core.errors import require, unknown_name
from surefoot.sim.engines.engine import Fields
from surefoot.sim.render.rays import Rays, Vector


class Camera(NamedTuple):
    """One camera in one world. It looks along its -z, with x to the right and y up."""

    position: jax.Array
    frame: jax.Array
    corner: jax.Array
    """The image's top left, on a plane at depth 1."""
    pixel: jax.Array
    """A pixel's width and height on that plane."""
    is_orthographic: jax.Array | None
    """1 for an orthographic camera. None if no camera is orthographic."""

    def rays(self, column: jax.Array, row: jax.Array) -> Rays:
        """The rays through these pixels, scaled so that distance along a ray equals depth."""
        right, up, back = (Vector.of(axis) for axis in self.frame.T)
        x, y = self.corner[0] + column * self.pixel[0], self.corner[1] - row * self.pixel[1]
        origin, offset = Vector.of(self.position), right * x + up * y
        if self.is_orthographic is None:
            return Rays(origin, offset - back)
        return Rays(
            origin + offset * self.is_orthographic, offset * (1 - self.is_orthographic) - back
        )

    def width(self, depth: jax.Array) -> jax.Array:
        """A pixel's, at this depth."""
        is_flat = False if self.is_orthographic is None else self.is_orthographic > 0
        return self.pixel[1] * jnp.where(is_flat, 1, depth)

    def sides(self, first: jax.Array, last: jax.Array, axis: int) -> list[tuple[Vector, Vector]]:
        """Two planes, as a point and an inward normal, around a band of columns (0) or rows (1)."""
        across, back = Vector.of(self.frame[:, axis]), Vector.of(self.frame[:, 2])
        is_orthographic, way = (
            0.0 if self.is_orthographic is None else self.is_orthographic,
            (1, -1)[axis],
        )
        planes = []
        for place, inward in ((first, way), (last, -way)):
            offset = self.corner[axis] + way * place * self.pixel[axis]
            point = Vector.of(self.position) + across * (offset * is_orthographic)
            planes.append((point, (across + back * (offset * (1 - is_orthographic))) * inward))
        return planes


class Cameras:
    def __init__(
        self, model: mujoco.MjModel, names: Sequence[str], width: int, height: int
    ) -> None:
        require(names, "Name at least one camera.")
        self._ids = np.array([camera_id(model, name) for name in names])
        for name, camera in zip(names, self._ids, strict=True):
            require(
                model.cam_projection[camera] != mujoco.mjtProjection.mjPROJ_FISHEYE
                and not model.cam_distortion[camera].any(),
                f"The camera {name!r} is a fisheye or has distortion, which Surefoot's renderer "
                "does not draw. Make it a pinhole camera.",
            )
        self._size = np.array([width, height], np.float32)
        orthographic = mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC
        self._is_orthographic = model.cam_projection[self._ids] == orthographic
        self._sensor = model.cam_sensorsize[self._ids]

    def place(self, data: Fields, appearance: Fields) -> Camera:
        """The cameras of one world, stacked."""
        ids, fovy = self._ids, appearance["cam_fovy"][self._ids]
        height = jnp.where(self._is_orthographic, fovy, 2 * jnp.tan(jnp.radians(fovy) / 2))
        focal, principal = jnp.split(appearance["cam_intrinsic"][ids], 2, axis=1)
        calibrated = self._sensor[:, 1:] > 0
        span = jnp.where(
            calibrated, self._sensor / focal, height[:, None] * self._size / self._size[1]
        )
        centre = jnp.where(calibrated, principal / focal * np.array([1, -1], np.float32), 0)
        return Camera(
            position=data["cam_xpos"][ids],
            frame=data["cam_xmat"].reshape(-1, 3, 3)[ids],
            corner=centre + span * np.array([-0.5, 0.5], np.float32),
            pixel=span / self._size,
            is_orthographic=jnp.asarray(self._is_orthographic, jnp.float32)
            if self._is_orthographic.any()
            else None,
        )


def camera_id(model: mujoco.MjModel, name: str) -> int:
    names = [model.camera(index).name for index in range(model.ncam)]
    if not name or name not in names:
        raise unknown_name("camera", name, filter(None, names), list_all=True)
    return names.index(name)
