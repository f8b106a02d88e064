"""A Franka FR3 arm follows a target that jumps."""

import dataclasses
import functools
from typing import ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.mdp import (
    Actions,
    Pixels,
    Recipe,
    Task,
    Terms,
    World,
    add_camera,
    add_stage,
    fr3,
    require_positive,
    require_range,
    squared_norm,
    uniform,
    uniforms,
)
from surefoot.tasks.recipes import PIXELS_PPO, PIXELS_SAC, SMALL_SAC

_CUBE_CENTRE = np.array([0.45, 0.0, 0.45])
_HAND = "attachment_site"
_SETTLE_SECONDS = 2.0
# Joints overshoot the speed that they are told when their neighbours pull on them.
_SPEED_MARGIN = 0.45
# One view cannot tell how far away the target is.
_TWO_VIEWS = Pixels(
    cameras=("front", "side"), size=(32, 32), proprioception=("joint_pos", "joint_vel")
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fr3Reach(Task):
    """A Franka FR3 arm brings its hand to a target that jumps within a cube.

    An action is a joint velocity. As on the real arm, gravity is compensated.
    """

    control_dt: float = 0.04
    """Seconds between actions; a multiple of 0.004."""
    episode_length: int = 250
    """Control steps before an episode times out."""
    cube_size: float = 0.4
    """The side of the cube that targets lie in, in m."""
    jump_seconds: tuple[float, float] = (2.0, 3.0)
    """The shortest and longest time between jumps."""

    fields = ("site_xpos",)
    units: ClassVar[dict[str, str]] = {
        "joint_pos": "rad",
        "joint_vel": "rad/s",
        "hand_to_target": "m",
        "direction": "1",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "task.", "cube_size")
        require_range("task.jump_seconds", *self.jump_seconds, above=0)

    def build(self) -> mujoco.MjSpec:
        spec = fr3.build()
        add_stage(spec)
        add_camera(spec.worldbody, "overview", (1.55, -1.15, 0.95), (0.25, 0, 0.42))
        add_camera(spec.worldbody, "front", (1.45, 0, 0.55), _CUBE_CENTRE, fovy=34)
        add_camera(spec.worldbody, "side", (0.45, -1, 0.55), _CUBE_CENTRE, fovy=34)
        target = spec.worldbody.add_body(name="target", mocap=True, pos=_CUBE_CENTRE)
        target.add_geom(size=(0.025, 0, 0), rgba=(0.9, 0.2, 0.15, 1), contype=0, conaffinity=0)
        spec.option.gravity = (0, 0, 0)
        spec.option.timestep = 0.004  # any longer, and the servos chatter at their torque limits
        spec.option.iterations, spec.option.ls_iterations = 4, 8
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND
        return spec

    @functools.cached_property
    def actions(self) -> Actions:
        names = tuple(self.model.joint(index).name for index in range(self.model.njnt))
        return Actions(names, np.zeros(7), _SPEED_MARGIN * np.array(fr3.SPEED_LIMITS), "rad/s")

    def reset(self, world: World, key: jax.Array) -> World:
        pose_key, jump_key = jax.random.split(key)
        pose = uniform(pose_key, np.array(fr3.HOME) - 0.3, np.array(fr3.HOME) + 0.3)
        world = world.replace(qpos=pose, ctrl=pose).remember(jumped_at=0, next_jump=0)
        return self.update(world, jump_key)

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        # A servo moves at the speed at which its damping balances its spring.
        _, stiffness, damping = -self.model.actuator_biasprm[:, :3].T
        timestep = self.model.opt.timestep
        lead = damping / stiffness + timestep * np.arange(self.substeps)[:, None]
        return world.replace(ctrl=world.qpos + lead * self.actions.scale * action)

    def reward(self, world: World, action: jax.Array) -> Terms:
        distance = jnp.linalg.norm(_hand_to_target(world))
        terms = {
            "near": -distance,
            "there": jnp.exp(-distance / 0.05),
            "posture": -0.02 * squared_norm(world.qpos - np.array(fr3.HOME)),
            "effort": -0.05 * squared_norm(action),
        }
        return {name: term * self.control_dt for name, term in terms.items()}

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        distance = jnp.linalg.norm(_hand_to_target(world))
        settled = world.step - world.memory["jumped_at"] == round(_SETTLE_SECONDS / self.control_dt)
        return {
            "settled_error": (distance, settled),
            "overspeed": (jnp.abs(world.qvel) > np.array(fr3.SPEED_LIMITS)).any(),
        }

    def update(self, world: World, key: jax.Array) -> World:
        reach = self.cube_size / 2
        draws = uniforms(
            key, target=(_CUBE_CENTRE - reach, _CUBE_CENTRE + reach), wait=self.jump_seconds
        )
        due = world.step >= world.memory["next_jump"]
        wait = jnp.ceil(draws["wait"] / self.control_dt).astype(jnp.int32)
        target = world.mocap("target")
        return target.set(pos=jnp.where(due, draws["target"], target.pos)).remember(
            jumped_at=jnp.where(due, world.step, world.memory["jumped_at"]),
            next_jump=jnp.where(due, world.step + wait, world.memory["next_jump"]),
        )

    def observe(self, world: World, key: jax.Array) -> dict[str, Terms]:
        offset = _hand_to_target(world)
        actor = {
            "joint_pos": world.qpos,
            "joint_vel": world.qvel,
            "hand_to_target": offset,
            # The last centimetres are faint in the offset itself.
            "direction": offset / (jnp.linalg.norm(offset) + 0.03),
        }
        return {"actor": actor, "critic": actor | {"wait": world.memory["next_jump"] - world.step}}

    def declare_recipes(self) -> dict[str, Recipe]:
        ppo = {"discount": 0.95, "gae_lambda": 0.9, "target_kl": 0.02}
        return {
            "ppo": Recipe(1_000_000, ppo, anneal=True),
            "sac": SMALL_SAC.changed(80_000, worlds=32, updates_per_step=1 / 8, discount=0.9),
        }


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fr3ReachPixels(Fr3Reach):
    """A Franka FR3 arm brings its hand to a target that it knows only from two cameras."""

    pixels: Pixels = _TWO_VIEWS

    def declare_recipes(self) -> dict[str, Recipe]:
        ppo = PIXELS_PPO.changed(discount=0.95, actor_layers=(128, 128), encoder_kernels=(4, 2))
        return {"ppo": ppo, "sac": PIXELS_SAC.changed(discount=0.9, encoder_kernels=(4, 2))}


def _hand_to_target(world: World) -> jax.Array:
    return world.mocap("target").pos - world.site(_HAND).xpos
