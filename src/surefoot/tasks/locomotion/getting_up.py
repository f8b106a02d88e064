"""A robot that has fallen gets back on its feet."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms, World
from surefoot.tasks.locomotion import recipes
from surefoot.tasks.locomotion.go1 import GO1

# To roll off its back, a leg must reach nearly anywhere. For each hip, thigh and knee, in rad.
_REACH = (0.9, 2.4, 1.0) * 4
_DROP_HEIGHT = 0.62  # which no foot can reach down from
# For this long the motors hold the pose that the robot fell in, so it cannot turn in the air.
_FALLING_SECONDS = 0.5
# Standing means at least this cosine of the tilt, and this share of the standing height.
_UPRIGHT, _TALL = 0.95, 0.8


@dataclasses.dataclass(frozen=True, kw_only=True)
class GetUpWeights:
    """Each term's weight. Penalties are negative."""

    upright: float = 4.0
    """Having its back to the sky."""
    height: float = 2.0
    """Rising to the standing height, once upright."""
    pose: float = 6.0
    """Being near the default pose, once upright."""
    still: float = 1.0
    """Keeping still, once standing."""
    power: float = -0.15
    """Mechanical power, in W for each N of the robot's weight."""
    action_rate: float = -0.05
    """Changes of the joint targets."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Go1GetUp(mdp.RobotTask):
    """A Unitree Go1 falls in any pose and any orientation, and stands up again."""

    episode_length: int = 250
    """Control steps before an episode times out."""
    deadline: float = 4.0
    """It succeeds if it stands from so many seconds after it was dropped, to the episode's end."""
    max_latency: float = 0.02
    """Each episode's motors obey up to this late, in s."""
    thrift_steps: int = 4_000_000
    """The penalties grow over so many steps, since a thrifty beginner would just lie still."""
    randomization: mdp.Randomization = dataclasses.field(default_factory=mdp.Randomization)
    rewards: GetUpWeights = dataclasses.field(default_factory=GetUpWeights)

    fields = ("actuator_force",)

    def __post_init__(self) -> None:
        super().__post_init__()
        mdp.require_positive(self, "task.", "thrift_steps")
        mdp.require_within(self, "task.", 0, self.control_dt, "max_latency")
        mdp.require_within(self, "task.", 0, self.episode_length * self.control_dt, "deadline")

    @functools.cached_property
    def body(self) -> mdp.Body:
        return mdp.Body(GO1, self.joint_actions, self.model)

    def build_scene(self) -> mujoco.MjSpec:
        return mdp.legged_scene(GO1, mdp.Ground(), timestep=0.02 / 3, whole_body=True)

    def declare_actions(self) -> mdp.JointActions:
        # A symmetric policy that lies squarely on its back could not choose a side to roll to.
        return dataclasses.replace(mdp.legged_actions(GO1), scale=_REACH, mirror=None)

    def declare_sensors(self) -> dict[str, mdp.Sensor]:
        return mdp.onboard_sensors(self.body, mdp.Motors(), self.randomization)

    def declare_recipes(self) -> dict[str, mdp.Recipe]:
        ppo = recipes.QUADRUPED_PPO.changed(
            7_000_000, horizon=24, discount=0.985, entropy_bonus=0.003, smoothness=0.02
        )
        return {"ppo": ppo}

    def declare_curricula(self) -> dict[str, mdp.Curriculum]:
        return {"thrift": mdp.ramp(self.thrift_steps)}

    def randomize(self, key: jax.Array) -> Terms:
        return self.randomization.draw(key, self.model, self.body)

    def reset(self, world: World, key: jax.Array) -> World:
        body, (bias_key, turn_key, key) = self.body, jax.random.split(key, 3)
        limits = tuple(body.joint_limits.T)
        draws = mdp.uniforms(key, pose=limits, spin=(np.full(3, -2), 2), latency=(0, 1))
        quat = jax.random.normal(turn_key, (4,))
        world = body.placed(
            super().reset(world, bias_key),
            pose=jnp.r_[0, 0, _DROP_HEIGHT, quat / jnp.linalg.norm(quat)],
            twist=jnp.r_[0, 0, 0, draws["spin"]],
            joint_pos=draws["pose"],
        )
        return body.with_commands(world, draws["pose"]).remember(
            latency=self.max_latency * draws["latency"],
            target_change=jnp.zeros_like(draws["pose"]),
            was_down=False,
        )

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        before, memory = self.body.commands(world), world.memory["controller"]
        is_falling = world.step * self.control_dt < _FALLING_SECONDS
        memory = self.next_controller_memory(memory, jnp.where(is_falling, 0, action))
        target = jnp.where(is_falling, before, self.controller_commands(memory))
        world = world.remember(controller=memory, target_change=target - before)
        late = world.memory["latency"] / self.model.opt.timestep
        controls = mdp.delayed(jnp.stack([target, before]), late, self.substeps)
        return self.body.with_commands(world, controls)

    def reward(self, world: World, action: jax.Array) -> Terms:
        body, thrift = self.body, world.curriculum["thrift"]
        cosine = jnp.clip(-body.gravity(world)[2], -1, 1)
        level = ((1 + cosine) / 2) ** 8
        offsets = body.joint_pos(world) - body.default_pose
        # The slope leads out of a crouch on the knees, and the bell asks for precision.
        near = 0.8 * jnp.exp(-jnp.abs(offsets).mean() / 0.7) + 0.2 * mdp.closeness(offsets, 0.7)
        terms = {
            # By the angle, since its cosine has no slope when the robot lies on its back.
            "upright": 1 - jnp.arccos(cosine) / np.pi,
            "height": level * jnp.minimum(self._height(world), 1),
            "pose": level * near,
            "still": self._stands(world) * mdp.closeness(body.joint_vel(world), 6.0),
            "power": thrift * self.body.power(world) / body.weight,
            "action_rate": thrift * mdp.squared_norm(world.memory["target_change"]),
        }
        return {n: self.control_dt * getattr(self.rewards, n) * term for n, term in terms.items()}

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        has_ended = world.step == self.episode_length
        return {
            "success_rate": (~self._was_down_after_the_deadline(world), has_ended),
            "seconds_down": ~self._stands(world) * self.episode_length * self.control_dt,
            "power": self.body.power(world),
        }

    def update(self, world: World, key: jax.Array) -> World:
        # The last substep may still have had part of the old target.
        is_falling = (world.step - 1) * self.control_dt < _FALLING_SECONDS
        sent = self.controller_commands(world.memory["controller"])
        world = self.body.with_commands(
            world, jnp.where(is_falling, self.body.commands(world), sent)
        )
        return world.remember(was_down=self._was_down_after_the_deadline(world))

    def privileged_terms(self, world: World) -> Terms:
        return {
            "velocity": self.body.velocity(world),
            "height": self._height(world),
            "falling": jnp.maximum(0, _FALLING_SECONDS - world.step * self.control_dt),
        }

    def _was_down_after_the_deadline(self, world: World) -> jax.Array:
        is_due = world.step >= round(self.deadline / self.control_dt)
        return world.memory["was_down"] | (is_due & ~self._stands(world))

    def _stands(self, world: World) -> jax.Array:
        return (-self.body.gravity(world)[2] > _UPRIGHT) & (self._height(world) > _TALL)

    def _height(self, world: World) -> jax.Array:
        """As a share of the standing height."""
        return self.body.position(world)[2] / self.body.standing_height
