"""The kinematics of a chain of joints, in JAX code that an exported policy can hold."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike


class ChainPose(NamedTuple):
    """The kinematics of a `Chain` at given joint positions, in the world's frame."""

    position: jax.Array
    """The position of the site."""
    frame: jax.Array
    """The site's axes, as columns."""
    jacobian: jax.Array
    """For each joint, a row with the site's linear and then angular velocity."""
    gravity_torques: jax.Array
    """The joint torques that hold the chain still, beyond the model's own `gravcomp`."""


class Chain:
    """The forward kinematics of a chain of hinges and slides, in JAX code that can be exported.

    Calling a chain with its joints' positions returns a `ChainPose`.

    Args:
        model: The compiled scene, in which the chain has a fixed base.
        joints: The names of the joints, in order from the base.
        site: The name of the site at the end of the chain.
    """

    def __init__(self, model: mujoco.MjModel, joints: tuple[str, ...], site: str) -> None:
        data, ids = mujoco.MjData(model), [model.joint(name).id for name in joints]
        mujoco.mj_kinematics(model, data)
        self._zero = np.float32(model.qpos0[model.jnt_qposadr[ids]])
        self._turns = model.jnt_type[ids] == mujoco.mjtJoint.mjJNT_HINGE
        axes, anchors = data.xaxis[ids], data.xanchor[ids]
        # Each joint's twist in that pose, as a matrix whose exponential is its motion.
        twists = np.zeros((len(ids), 4, 4), np.float32)
        twists[:, :3, :3] = self._turns[:, None, None] * np.cross(np.eye(3), axes[:, None])
        twists[:, :3, 3] = np.where(self._turns[:, None], np.cross(anchors, axes), axes)
        self._twists, self._squares = twists, twists @ twists

        # What each joint carries before the next one: its mass times its centre, and its mass.
        moments, owners = np.zeros((len(ids) + 1, 4)), np.full(model.nbody, -1)
        for body in range(1, model.nbody):
            own = np.flatnonzero(model.jnt_bodyid[ids] == body)
            owners[body] = own[-1] if len(own) else owners[model.body_parentid[body]]
            mass = model.body_mass[body] * (1 - model.body_gravcomp[body])
            moments[owners[body]] += mass * np.append(data.xipos[body], 1)
        carried = np.pad(axes, ((0, 0), (0, 1))), np.c_[anchors, np.ones(len(ids))], moments[:-1]
        self._carried = np.stack(carried, axis=2, dtype=np.float32)
        self._masses = np.float32(np.cumsum(moments[-2::-1, 3])[::-1, None])
        self._site = np.eye(4, dtype=np.float32)
        self._site[:3] = np.c_[data.site(site).xmat.reshape(3, 3), data.site(site).xpos]
        self._gravity = np.float32(model.opt.gravity)

    def __call__(self, positions: ArrayLike) -> ChainPose:
        moved = (jnp.asarray(positions) - self._zero)[:, None, None]
        first = jnp.where(self._turns[:, None, None], jnp.sin(moved), moved)
        own = np.eye(4, dtype=np.float32) + first * self._twists
        motions = [*(own + (1 - jnp.cos(moved)) * self._squares)]
        for index in range(1, len(motions)):
            motions[index] = motions[index - 1] @ motions[index]
        site = (motions[-1] @ self._site)[:3]
        axes, anchors, moments = jnp.moveaxis((jnp.stack(motions) @ self._carried)[:, :3], 2, 0)

        turns, beyond = self._turns[:, None], np.triu(np.ones((len(motions),) * 2, np.float32))
        linear = jnp.where(turns, jnp.cross(axes, site[:, 3] - anchors), axes)
        levers = beyond @ moments - self._masses * anchors
        rises = jnp.where(turns, jnp.cross(axes, levers), self._masses * axes)
        jacobian = jnp.concatenate([linear, turns * axes], axis=1)
        return ChainPose(site[:, 3], site[:, :3], jacobian, -rises @ self._gravity)


def solve_positive_definite(matrix: jax.Array, vector: jax.Array) -> jax.Array:
    """Solve `matrix @ x = vector` for a small positive definite matrix, by elimination.

    Unlike JAX's own solvers, this function can be exported to ONNX and needs no cuSolver.
    """
    rows = jnp.concatenate([matrix, vector[:, None]], axis=1)
    for index, unit in enumerate(np.eye(len(vector), dtype=np.float32)):
        pivot = rows[index] / rows[index, index]
        rows -= (rows[:, index] - unit)[:, None] * pivot
    return rows[:, -1]
