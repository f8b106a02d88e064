"""Domain randomization for legged robots."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.core.options import require_range, require_within
from surefoot.mdp.body import Body
from surefoot.mdp.math import uniforms
from surefoot.mdp.task import Terms
from surefoot.mdp.world import World


@dataclasses.dataclass(frozen=True, kw_only=True)
class Randomization:
    """The domain randomization of a legged robot, which is drawn anew for each episode."""

    friction: tuple[float, float] = (0.4, 1.2)
    """The lowest and highest friction coefficient of the feet."""
    mass: float = 0.1
    """Each link's mass changes by up to this share."""
    payload: tuple[float, float] = (-0.05, 0.25)
    """The least and most mass added to the base, as a share of the robot's."""
    centre_of_mass: float = 0.02
    """The base's centre of mass moves by up to this along each axis, in m."""
    gains: float = 0.1
    """Each motor's kp and kd change by up to this share."""
    guessed_rotors: float = 3.0
    """A rotor inertia that Surefoot had to guess is up to so many times larger or smaller."""
    guessed_limits: float = 0.4
    """A torque limit that Surefoot had to guess is lower by up to this share."""
    gyro_bias: float = 0.0
    """The gyro is off by up to this on each axis, in rad/s."""
    tilt_bias: float = 0.0
    """The direction of gravity is off by up to this about each level axis, in rad."""

    def __post_init__(self) -> None:
        prefix = "task.randomization."
        require_within(self, prefix, 0, 0.9, "mass", "gains", "guessed_limits")
        require_within(self, prefix, 1, 100, "guessed_rotors")
        require_within(self, prefix, 0, math.inf, "centre_of_mass", "gyro_bias", "tilt_bias")
        for name, least in (("friction", 0), ("payload", -0.2)):
            require_range(prefix + name, *getattr(self, name), above=least)

    def draw(self, key: jax.Array, model: mujoco.MjModel, body: Body) -> Terms:
        """Draw one episode's model fields, for `Task.randomize` to return."""
        links, motors = np.ones(model.nbody), np.ones(model.nu)
        draws = uniforms(
            key,
            friction=self.friction,
            payload=self.payload,
            mass=(links - self.mass, 1 + self.mass),
            shift=(np.full(3, -self.centre_of_mass), self.centre_of_mass),
            kp=(motors - self.gains, 1 + self.gains),
            kd=(motors - self.gains, 1 + self.gains),
        )
        gain, bias = jnp.asarray(model.actuator_gainprm), jnp.asarray(model.actuator_biasprm)
        takes_speed = np.zeros(model.nu, bool)  # then its gain is its kd
        takes_speed[body.motor_index] = body.modes == "velocity"
        gain_draw = jnp.where(takes_speed, draws["kd"], draws["kp"])
        friction = jnp.asarray(model.geom_friction)
        masses = draws["mass"] * model.body_mass
        return self._guesses(key, model, body) | {
            "geom_friction": friction.at[body.foot_geoms, 0].set(draws["friction"]),
            "body_mass": masses.at[body.trunk].add(draws["payload"] * body.mass),
            "body_ipos": jnp.asarray(model.body_ipos).at[body.trunk].add(draws["shift"]),
            "actuator_gainprm": gain.at[:, 0].mul(gain_draw),
            "actuator_biasprm": bias.at[:, 1].mul(draws["kp"]).at[:, 2].mul(draws["kd"]),
        }

    def _guesses(self, key: jax.Array, model: mujoco.MjModel, body: Body) -> Terms:
        dofs, motors = body.guessed_rotor_dofs, body.guessed_limit_motors
        if not (len(dofs) or len(motors)):
            return {}
        # One draw for all joints, since a guess is wrong in the same way for motors of one kind.
        draws = uniforms(
            jax.random.fold_in(key, 1), rotor=(-1, 1), limit=(1 - self.guessed_limits, 1)
        )
        drawn = {}
        if len(dofs):
            factor = self.guessed_rotors ** draws["rotor"]
            drawn["dof_armature"] = jnp.asarray(model.dof_armature).at[dofs].mul(factor)
        if len(motors):
            limits = jnp.asarray(model.actuator_forcerange)
            drawn["actuator_forcerange"] = limits.at[motors].mul(draws["limit"])
        return drawn


def eased(world: World) -> World:
    """Return the world with its randomized parameters moved towards the model's own values.

    Each parameter's deviation is scaled by `world.level`, so randomization grows with the
    curriculum named "level". Outside training, the world is unchanged.
    """
    if not (world.follows_curriculum and "level" in world.curriculum):
        return world
    drawn = world.parameters
    usual = {name: np.float32(getattr(world.model, name)) for name in drawn if "." not in name}
    scaled = {name: usual[name] + world.level * (drawn[name] - usual[name]) for name in usual}
    return dataclasses.replace(world, parameters=drawn | scaled)
