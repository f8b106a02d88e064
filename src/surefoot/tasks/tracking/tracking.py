"""The tracking task: the world around the controller."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms, World
from surefoot.tasks.tracking.controller import TrackController
from surefoot.tasks.tracking.rewards import Errors, TrackWeights, tracking_terms

# An episode goes on so long after the clip, since a real robot must then stay on its feet.
_HOLD_SECONDS = 1.5
# The actor cannot sense where it is, so it is not blamed for drift that is much older than this.
_FORGIVEN_SECONDS = 3.0
# It has failed at this tilt from the clip's, or this share of its height from the clip's heights.
_FAILED_TILT, _FAILED_HEIGHT, _FAILED_FOOT = 0.6, 0.25, 0.35
# The helping spring starts twice as stiff as gravity topples, and is gone at this level.
_STEADYING, _UNHELPED_LEVEL = 2 * 9.81, 0.3
# The ghost stands to the left by this many times the standing height.
_GHOST_ASIDE = 1.3
_REFLEXES_READ = ("joint_pos", "joint_vel", "gyro", "gravity", "heading")
_LONGEST_VIDEO = 15.0  # in s, unless more is asked for

_PPO = mdp.Recipe(
    8_000_000,
    {
        "worlds": 256,
        "horizon": 32,
        "epochs": 4,
        "discount": 0.97,
        "gae_lambda": 0.95,
        "target_kl": 0.045,
        "initial_std": 0.16,
        "entropy_bonus": 0.002,
        "smoothness": 0.02,
        "actor_layers": (256, 128),
        "critic_layers": (256, 128),
        "activation": "elu",  # with ReLU, most of the actor's units die in a long run
    },
    evaluations=10,
    anneal=True,
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tracking(TrackController):
    """Follow a motion clip, with noisy sensors, late motors and pushes."""

    body_collisions: bool = False
    """Every link meets the floor, and the legs each other. Otherwise only the feet collide."""
    push_speed: float = 0.7
    """A push adds up to this much horizontal speed, in m/s, times the robot's push_scale."""
    push_seconds: float = 4.0
    """The mean time between pushes."""
    curriculum: bool = True
    """Start with a steadying spring, and trade it for noise, pushes and randomization in time."""
    lasting_per_fall: float = 0.7
    """The curriculum rises while more episodes than this last for each that ends in a fall."""
    rewards: TrackWeights = dataclasses.field(default_factory=TrackWeights)

    fields = ("xpos", "site_xpos", "actuator_force", "qfrc_applied")
    _is_shown = False

    def __post_init__(self) -> None:
        super().__post_init__()
        mdp.require_positive(self, "task.", "timestep", "push_seconds")
        mdp.require_within(self, "task.", 0, math.inf, "push_speed", "lasting_per_fall")
        mdp.require_within(self, "task.", 0, 0.5, "max_latency")

    def build_scene(self) -> mujoco.MjSpec:
        spec = mdp.legged_scene(
            self.robot, mdp.Ground(), self.timestep, whole_body=self.body_collisions
        )
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_WARMSTART
        return spec

    def declare_recipes(self) -> dict[str, mdp.Recipe]:
        return {"ppo": _PPO}

    def declare_curricula(self) -> dict[str, mdp.Curriculum]:
        level = {"level": mdp.survival(self.lasting_per_fall)} if self.curriculum else {}
        return level | {"failure_rates": self.reference.curriculum()}

    def randomize(self, key: jax.Array) -> Terms:
        return self.randomization.draw(key, self.model, self.body)

    def reset(self, world: World, key: jax.Array) -> World:
        body, (bias_key, start_key, noise_key, key) = self.body, jax.random.split(key, 4)
        world = super().reset(mdp.eased(world), bias_key)
        step = self.reference.draw_start(start_key, world.curriculum["failure_rates"])
        step = jnp.zeros(()) if self._is_shown else step
        spread = 0.0 if self.robot.passive_pose else 0.03  # which would tear a closed chain open
        draws = mdp.uniforms(
            key,
            pose=(np.full(len(body.joint_names), -spread), spread),
            velocity=(np.full(6, -0.15), 0.15),
            latency=(0, self.max_latency),
        )
        frame = self.reference.at(step)
        # A real robot may start from the clip's own first pose, whose feet were not yet set flat.
        slack = jnp.where((step > 0) | self._is_shown, 1, 1 + 4 * world.level)
        qpos = frame.qpos.at[body.qpos_index].add(slack * draws["pose"]).at[2].add(slack * 0.004)
        # A real robot stands still when its clip begins.
        qvel = jnp.where(step > 0, frame.qvel, 0).at[:6].add(world.level * draws["velocity"])
        world = world.replace(
            qpos=world.qpos.at[: len(qpos)].set(qpos), qvel=world.qvel.at[: len(qvel)].set(qvel)
        )
        world = body.with_commands(world, body.joint_pos(world))
        latency = world.level * draws["latency"]
        world = self.motors.connect(world, body, latency, self.max_latency / self.control_dt)
        return self._sensed(world, noise_key).remember(
            controller=world.memory["controller"] | {"step": step},
            first_step=step,
            shift=jnp.zeros(2),
            feet=jnp.zeros((len(body.foot_sites), 2)),
            action_change=jnp.zeros(len(body.joint_names)),
        )

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        before = world.memory["controller"]
        memory = self._with_reflex(world.memory["sensors"], before)
        memory = self.next_controller_memory(memory, action)
        change = self.actions.scale * (action - before["action"])
        world = self._steadied(world).remember(controller=memory, action_change=change)
        target = self.controller_commands(memory)
        return self.motors.send(world, self.body, target, key, self.substeps)

    def errors(self, world: World) -> Errors:
        return Errors.of(world, self.body, self._frame(world))

    def reward_rates(self, world: World, action: jax.Array) -> Terms:
        """The weighted terms, for each second. Extend this to add one on the same footing."""
        terms = tracking_terms(self.errors(world), self.body.standing_height) | {
            "slip": self._slip(world),
            "power": self.body.power(world) / self.body.weight,
            "action_rate": mdp.squared_norm(world.memory["action_change"]),
        }
        return {name: getattr(self.rewards, name) * term for name, term in terms.items()}

    def reward(self, world: World, action: jax.Array) -> Terms:
        rates = mdp.floored(self.reward_rates(world, action))
        return {name: rate * self.control_dt for name, rate in rates.items()}

    def check_endings(self, world: World) -> Terms:
        errors, height = self.errors(world), self.body.standing_height
        return {
            "tilted": jnp.linalg.norm(errors.gravity) > _FAILED_TILT,
            "wrong_height": jnp.abs(errors.height) > _FAILED_HEIGHT * height,
            "foot_astray": jnp.abs(errors.feet[:, 2]).max() > _FAILED_FOOT * height,
        } | {"success": self._steps_left(world) <= 0}

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        errors, failed = self.errors(world), jnp.asarray(self.failed(world))
        ended = failed | (self._steps_left(world) <= 0) | (world.step == self.episode_length)
        return {
            "body_error": errors.mean_link,
            "joint_error": jnp.abs(errors.joints).mean(),
            "drift": jnp.linalg.norm(errors.drift),
            "power": self.body.power(world),
            "fall_rate": (failed, ended),
            **self.reference.measures(world.memory["controller"]["step"], failed),
        }

    def update(self, world: World, key: jax.Array) -> World:
        body, shift, (key, noise_key) = self.body, world.memory["shift"], jax.random.split(key)
        offset = body.position(world)[:2] - self._frame(world).qpos[:2]
        push = mdp.Push(
            speed=world.level * self.push_speed * self.robot.push_scale,
            seconds=self.push_seconds,
            control_dt=self.control_dt,
        )
        # The last substep may still have had part of the old target.
        target = self.controller_commands(world.memory["controller"])
        world = body.with_commands(push(world, key), target)
        return self._sensed(world, noise_key).remember(
            shift=shift + (offset - shift) * self.control_dt / _FORGIVEN_SECONDS,
            feet=world.site_xpos[body.foot_sites, :2],
        )

    def privileged_terms(self, world: World) -> Terms:
        errors, body = self.errors(world), self.body
        return {
            "velocity": body.velocity(world) - self._frame(world).velocity,
            "height": errors.height,
            "feet": errors.feet,
            "lean": errors.lean,
            "drift": errors.drift,
            "steps_left": jnp.minimum(self._steps_left(world), 2 * self._hold_steps),
            "level": jnp.asarray(world.level),
            "latency": world.memory["latency"],
            "friction": body.foot_friction(world),
            "base_mass": body.trunk_mass(world),
        }

    def draw_ghost(self, world: World) -> jax.Array:
        aside = world.memory["shift"] + np.array([0, _GHOST_ASIDE * self.body.standing_height])
        return self._frame(world).qpos.at[:2].add(aside)

    def declare_video_seconds(self) -> float:
        return min(self.clip.seconds + 0.5, _LONGEST_VIDEO)

    def adapted_for_video(self) -> Self:
        """An episode of the whole clip, with no pushes."""
        length = self.reference.steps + self._hold_steps
        shown = dataclasses.replace(self, push_speed=0.0, episode_length=length)
        object.__setattr__(shown, "_is_shown", True)
        return shown

    def adapted_for_play(self) -> Self:
        return self.adapted_for_video()

    def find_warnings(self) -> Iterator[str]:
        yield from super().find_warnings()
        if self.clip.notes:
            yield " ".join(["The clip was adjusted.", *self.clip.notes])

    def _sensed(self, world: World, key: jax.Array) -> World:
        """The actor and the reflexes get the same readings."""
        noise = mdp.uniforms(key, **self.noise_bounds(*_REFLEXES_READ))
        return world.remember(sensors=self.noisy_readings(world, noise))

    def _steadied(self, world: World) -> World:
        """Pull the base to its place over the feet, less and less as the curriculum rises.

        A beginner that topples within a second learns little of the clip, or of balance.
        """
        body, errors = self.body, self.errors(world)
        rate = math.sqrt(_STEADYING / body.standing_height)
        share = jnp.maximum(0, 1 - world.level / _UNHELPED_LEVEL)
        force = -share * body.mass * rate * (rate * errors.lean + errors.velocity[:2])
        force = mdp.turned(force, mdp.heading_of(body.orientation(world)))
        return world.replace(qfrc_applied=world.qfrc_applied.at[:2].set(force))

    def _frame(self, world: World) -> mdp.Frame:
        return self.reference.at(world.memory["controller"]["step"])

    @property
    def _hold_steps(self) -> int:
        return round(_HOLD_SECONDS / self.control_dt)

    def _steps_left(self, world: World) -> jax.Array:
        """Not seconds, whose last one XLA may round to either side of 0 in each of its uses."""
        return self.reference.steps + self._hold_steps - world.memory["first_step"] - world.step

    def _slip(self, world: World) -> jax.Array:
        feet = world.site_xpos[self.body.foot_sites]
        speeds = jnp.linalg.norm(feet[:, :2] - world.memory["feet"], axis=1) / self.control_dt
        is_down = feet[:, 2] < self.body.foot_radii + 0.01 * self.body.standing_height
        # An episode's first step has no earlier place of the feet to compare with.
        return jnp.where(is_down & (world.step > 1), speeds, 0).sum()
