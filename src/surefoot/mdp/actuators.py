"""Models of real motors: their gains, their falling torque at speed, and their latency."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from surefoot.core.options import require_positive, require_within
from surefoot.mdp.body import Joints
from surefoot.mdp.world import World
from surefoot.sim.robots.legged import LeggedRobot


@dataclasses.dataclass(frozen=True, kw_only=True)
class Motors:
    """A model of real motors: their gains, lost commands, zero offsets and torque at speed."""

    drop_rate: float = 0.0
    """The share of commands that never arrive, so that the one before stays in force."""
    no_load_speed: float | None = None
    """The speed at which a motor's torque limit has fallen linearly to zero, in rad/s."""
    zero_offset: float = 0.0
    """Each episode, each joint's zero is off by up to this, in rad."""
    kp: float | None = None
    """Every motor's stiffness, in N m/rad, in training and in the export. None is the robot's."""
    kd: float | None = None
    """Every motor's damping, in N m s/rad. None is the robot's."""
    max_kp: float | None = None
    """Caps the robot's stiffness gains, in training and in the export."""
    max_kd: float | None = None
    """Caps the robot's damping gains, in training and in the export."""

    def __post_init__(self) -> None:
        require_within(self, "task.motors.", 0, 0.9, "drop_rate")
        require_within(self, "task.motors.", 0, math.inf, "zero_offset")
        require_positive(self, "task.motors.", "no_load_speed", "kp", "kd", "max_kp", "max_kd")

    def with_gains(self, robot: LeggedRobot) -> LeggedRobot:
        """Return the robot with `kp` and `kd` applied, capped by `max_kp` and `max_kd`."""
        return dataclasses.replace(
            robot,
            kp=tuple(min(self.kp or own, self.max_kp or math.inf) for own in robot.kp),
            kd=tuple(min(self.kd or own, self.max_kd or math.inf) for own in robot.kd),
        )

    def connect(self, world: World, body: Joints, latency: ArrayLike, most_steps: float) -> World:
        """Return the world with the memory that `send` needs. Call this method in `reset`.

        Args:
            world: The world at the start of an episode.
            body: The joints that the motors drive.
            latency: The delay of this episode's commands, in s.
            most_steps: The longest delay that any episode can have, in control steps.
        """
        steps_late = math.ceil(most_steps - 1e-9)
        if steps_late > 1 or self.drop_rate:
            world = world.remember(sent=jnp.tile(body.commands(world), (max(steps_late, 1), 1)))
        return world.remember(latency=latency)

    def send(
        self, world: World, body: Joints, target: jax.Array, key: jax.Array, substeps: int
    ) -> World:
        """Return the world with commands that are delayed, dropped and limited as on a robot.

        Call this method in `act`. After the physics step, set `target` with `body.with_commands`,
        so that the next call finds the previous command there.

        Args:
            world: A world that went through `connect`.
            body: The joints that the motors drive.
            target: The new command for each joint.
            key: A JAX random key, which decides whether the command is lost.
            substeps: The number of physics steps in one control step.
        """
        earlier = world.memory.get("sent", body.commands(world)[None])
        if self.drop_rate:
            lost = jax.random.uniform(key) < world.level * self.drop_rate
            target = jnp.where(lost, earlier[0], target)
        targets = jnp.concatenate([target[None], earlier])
        if "sent" in world.memory:
            world = world.remember(sent=targets[:-1])
        controls = delayed(targets, world.memory["latency"] / world.model.opt.timestep, substeps)
        if "position" in body.modes:
            controls -= world.memory.get("bias", {}).get("joint_pos", 0)
            controls = self.within_reach(
                controls, body, body.joint_pos(world), body.joint_vel(world), world.level
            )
        return body.with_commands(world, controls)

    def within_reach(
        self,
        controls: jax.Array,
        body: Joints,
        position: jax.Array,
        speed: jax.Array,
        level: jax.Array | float,
    ) -> jax.Array:
        """Clip commands so that they ask for no more torque than the motors have at speed.

        Args:
            controls: The command for each joint.
            body: The joints that the motors drive.
            position: The joints' positions.
            speed: The joints' velocities.
            level: The strength of the loss of torque, from 0 to 1. Usually `world.level`.
        """
        if self.no_load_speed is None:
            return controls
        is_servo = body.modes == "position"
        gain = np.where(is_servo, body.kp, body.kd)
        idle = is_servo * position + body.kd * speed / gain  # the target that gives no torque
        share, reach = level * speed / self.no_load_speed, body.torque_limits / gain
        low, high = (idle + sign * reach * jnp.clip(1 - sign * share, 0, 1) for sign in (-1, 1))
        return jnp.clip(controls, low, high)


def delayed(targets: jax.Array, late: jax.Array, substeps: int) -> jax.Array:
    """Return the motor targets in force in each substep, when targets arrive late.

    The substep in which a target arrives blends the old and the new target by their shares of time.

    Args:
        targets: The targets of this and earlier control steps, newest first, as (steps, joints).
        late: The delay in substeps, which may be fractional.
        substeps: The number of physics steps in one control step.

    Returns:
        An array of shape (substeps, joints).
    """
    sent_ago = np.arange(1, substeps + 1)[:, None] + substeps * np.arange(len(targets) - 1)
    arrived = jnp.clip(sent_ago - late, 0, 1)
    return targets[-1] + (arrived[..., None] * (targets[:-1] - targets[1:])).sum(1)
