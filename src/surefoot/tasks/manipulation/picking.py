"""The picking task: the world around the controller."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms, World
from surefoot.tasks.manipulation.controller import PickController, box_orientation, box_position
from surefoot.tasks.manipulation.layout import Layout
from surefoot.tasks.manipulation.rewards import PickState, PickWeights, stage_costs
from surefoot.tasks.recipes import PIXELS_PPO, PIXELS_SAC, SMALL_SAC

_MOTORS = mdp.Motors()
_DENSITY = 1000.0
_START_SPREAD = 0.08  # of each joint around its home, in rad

_PPO = mdp.Recipe(
    2_000_000,
    {
        "worlds": 256,
        "horizon": 16,
        "discount": 0.96,
        "gae_lambda": 0.8,
        "target_kl": 0.025,
        "initial_std": 0.5,
        "entropy_bonus": 0.003,
        "actor_layers": (128, 64),
        "critic_layers": (128, 128),
    },
    evaluations=10,
    anneal=True,
)
_SEEING_ACTOR: dict[str, Any] = {"actor_layers": (256, 128)}
_DISTILL = mdp.Recipe(1_000_000, {"worlds": 128, "horizon": 16, **_SEEING_ACTOR}, evaluations=10)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PickRandomization:
    """Drawn anew for each episode, like the box's pose and the goal."""

    size: float = 0.15
    """Each of the box's sides changes by up to this share."""
    mass: tuple[float, float] = (0.3, 1.6)
    """The least and most mass of the box, as shares of the mass of as much water."""
    friction: tuple[float, float] = (0.6, 1.3)
    """The lowest and highest friction coefficient of the box."""
    gains: float = 0.1
    """Each servo's gains change by up to this share."""

    def __post_init__(self) -> None:
        mdp.require_within(self, "task.randomization.", 0, 0.5, "size", "gains")
        for name in ("mass", "friction"):
            mdp.require_range(f"task.randomization.{name}", *getattr(self, name), above=0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Picking(PickController):
    """Bring a box from the floor to a goal in the air, and hold it there."""

    episode_length: int = 150
    """Control steps before an episode times out."""
    timestep: float = 0.005
    """Of the physics, in s."""
    box_size: tuple[float, float, float] | None = None
    """The box's sides, in m. None suits the gripper."""
    area: tuple[float, float, float, float] | None = None
    """The lowest and highest x, and y, of the box's start and of the goal. None suits the arm."""
    heights: tuple[float, float] | None = None
    """The lowest and highest goal, in m. None suits the arm."""
    within: float = 0.03
    """The box is at the goal within this distance, in m."""
    hold_seconds: float = 1.0
    """An episode succeeds when the box has been at the goal for so long."""
    randomization: PickRandomization = dataclasses.field(default_factory=PickRandomization)
    rewards: PickWeights = dataclasses.field(default_factory=PickWeights)

    fields = ("site_xpos",)

    def __post_init__(self) -> None:
        super().__post_init__()
        mdp.require_positive(self, "task.", "timestep", "within", "hold_seconds")
        if self.box_size:
            mdp.require(min(self.box_size) > 0, "task.box_size must be three lengths above 0.")
        if self.heights:
            mdp.require_range("task.heights", *self.heights, above=0)
        if self.area:
            mdp.require_range("task.area's x", *self.area[:2])
            mdp.require_range("task.area's y", *self.area[2:])
        mdp.require(
            not self.pixels.cameras or {"all", "to_goal"} & set(self.pixels.proprioception),
            "No camera can see the goal. Set task.pixels.proprioception to all.",
        )

    @property
    def layout(self) -> Layout:
        bounds = *(self.area or self.arm.area), *(self.heights or self.arm.heights)
        return Layout(np.array(self.box_size or self.arm.box), *np.reshape(bounds, (3, 2)).T)

    def build_scene(self) -> mujoco.MjSpec:
        self.layout.require_possible(self.arm, self.randomization.size)
        spec, (sides, low, high) = mdp.arm_scene(self.arm, self.timestep), self.layout
        middle = (low + high) / 2 * (1, 1, 0)
        box = spec.worldbody.add_body(name="box", pos=(*middle[:2], sides[2] / 2))
        box.add_freejoint(name="box")
        box.add_geom(
            name="box",
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=sides / 2,
            density=_DENSITY,
            rgba=(0.2, 0.7, 0.25, 1),
            contype=2,
            conaffinity=1,
            priority=2,
            solref=(0.01, 1),
        )
        if not spec.camera("overview"):
            focus = 0.7 * middle + (0, 0, 0.4 * self.reach)
            eye = focus + 1.9 * middle + 2.1 * np.cross(middle, (0, 0, 1)) + (0, 0, self.reach)
            mdp.add_camera(spec.worldbody, "overview", eye, focus, fovy=38)
        return spec

    def declare_recipes(self) -> dict[str, mdp.Recipe]:
        if not self.pixels.cameras:
            sac = SMALL_SAC.changed(400_000, worlds=64, updates_per_step=1 / 16, discount=0.96)
            return {"ppo": _PPO, "sac": sac}
        ppo = PIXELS_PPO.changed(4_000_000, discount=0.96, **_SEEING_ACTOR)
        sac = PIXELS_SAC.changed(600_000, discount=0.96, **_SEEING_ACTOR)
        return {"ppo": ppo, "sac": sac, "distill": _DISTILL}

    def randomize(self, key: jax.Array) -> Terms:
        model, varied = self.model, self.randomization
        draws = mdp.uniforms(
            key,
            size=(np.ones(3) - varied.size, 1 + varied.size),
            mass=varied.mass,
            friction=varied.friction,
            gains=(np.ones((model.nu, 1)) - varied.gains, 1 + varied.gains),
        )
        geom, body = model.geom("box").id, model.body("box").id
        half = draws["size"] * self.layout.sides / 2
        mass = draws["mass"] * _DENSITY * 8 * half.prod()
        inertia = mass * (mdp.squared_norm(half) - half**2) / 3
        return {
            "geom_size": jnp.asarray(model.geom_size).at[geom].set(half),
            "geom_friction": jnp.asarray(model.geom_friction).at[geom, 0].set(draws["friction"]),
            "body_mass": jnp.asarray(model.body_mass).at[body].set(mass),
            "body_inertia": jnp.asarray(model.body_inertia).at[body].set(inertia),
            "actuator_gainprm": draws["gains"] * model.actuator_gainprm,
            "actuator_biasprm": draws["gains"] * model.actuator_biasprm,
        }

    def reset(self, world: World, key: jax.Array) -> World:
        joints, (_, low, high) = self.robot_joints, self.layout
        bias_key, key = jax.random.split(key)
        world = super().reset(world, bias_key)
        draws = mdp.uniforms(
            key,
            pose=(np.full(len(self.arm.joints), -_START_SPREAD), _START_SPREAD),
            place=(low[:2], high[:2]),
            half_turn=(0, math.pi),
            goal=(low, high),
            latency=(0, self.max_latency),
        )
        pose = jnp.clip(self._home + draws["pose"], *self._limits)
        memory = world.memory["controller"] | {"pose": pose - self._home}
        qpos = world.qpos.at[joints.qpos_index].set(jnp.append(pose, np.array(self.arm.opened)))
        world = world.replace(qpos=qpos).remember(controller=memory)
        for name, position in self.arm.passive_pose:
            world = world.joint(name).set(qpos=np.array(position))
        height, turn = self._drawn_half_sizes(world)[2], draws["half_turn"]
        box = jnp.array([*draws["place"], height, jnp.cos(turn), 0, 0, jnp.sin(turn)])
        world = world.joint("box").set(qpos=box)
        world = joints.with_commands(world, self.controller_commands(memory))
        world = _MOTORS.connect(world, joints, draws["latency"], self.max_latency / self.control_dt)
        return world.remember(
            goal=draws["goal"],
            steps_at_goal=0,
            action_change=jnp.zeros_like(memory["action"]),
            target=joints.commands(world),
            peak_speed=0.0,
            state_rate=0.0,
        )

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        before = world.memory["controller"]
        memory = self.next_controller_memory(before, action)
        target, change = self.controller_commands(memory), memory["action"] - before["action"]
        world = world.remember(controller=memory, action_change=change, target=target)
        return _MOTORS.send(world, self.robot_joints, target, key, self.substeps)

    def reward_rates(self, world: World, action: jax.Array) -> Terms:
        """The weighted terms, for each second. Extend this to add one on the same footing."""
        change = mdp.squared_norm(world.memory["action_change"])
        return self._state_rates(world) | {"action_rate": self.rewards.action_rate * change}

    def reward(self, world: World, action: jax.Array) -> Terms:
        terms = {n: rate * self.control_dt for n, rate in self.reward_rates(world, action).items()}
        gain = sum(self._state_rates(world).values()) - world.memory["state_rate"]
        return terms | {"progress": jnp.where(world.step > 1, self.rewards.progress * gain, 0)}

    def check_endings(self, world: World) -> Terms:
        needed = max(1, round(self.hold_seconds / self.control_dt))
        return {"success": self._steps_at_goal(world) >= needed}

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        succeeded = self.check_endings(world)["success"]
        ended = succeeded | (world.step == self.episode_length)
        return {
            "distance": (self._distance(world), ended),
            "peak_joint_speed": (self._peak_speed(world), ended),
        }

    def update(self, world: World, key: jax.Array) -> World:
        # The last substep may still have had part of the old target.
        world = self.robot_joints.with_commands(world, world.memory["target"])
        return world.remember(
            steps_at_goal=self._steps_at_goal(world),
            peak_speed=self._peak_speed(world),
            state_rate=sum(self._state_rates(world).values()),
        )

    def privileged_terms(self, world: World) -> Terms:
        """With cameras, these include the box's terms, which a teacher reads."""
        box = self._true_box_terms(world) if self.pixels.cameras else {}
        return box | {
            "box_size": self._drawn_half_sizes(world),
            "box_velocity": world.joint("box").qvel[:3],
            "steps_at_goal": world.memory["steps_at_goal"],
        }

    def draw_markers(self, world: World) -> jax.Array:
        """A cross at the goal."""
        return world.memory["goal"] + self.within * np.stack([-np.eye(3), np.eye(3)], axis=1)

    def controller_metadata(self) -> dict[str, Any]:
        sides, *corners = (lengths.tolist() for lengths in self.layout)
        return super().controller_metadata() | {"box_size": sides, "goal_bounds": corners}

    def find_warnings(self) -> Iterator[str]:
        yield from super().find_warnings()
        if self.arm.guesses:
            yield f"Surefoot had to guess: {'; '.join(self.arm.guesses)}."

    def _state_rates(self, world: World) -> Terms:
        memory, hand = world.memory["controller"], world.site("grasp").xpos
        terms = self._true_box_terms(world)
        state = PickState(
            hand=hand,
            lag=self.chain(self._planned(memory)).position - hand,
            closure=memory["closure"],
            box=box_position(world),
            resting_height=self._drawn_half_sizes(world)[2],
            squareness=terms["box_turn"][0],
            uprightness=terms["box_upright"][0],
            goal=world.memory["goal"],
        )
        costs = stage_costs(state, self.layout.sides[0], self.reach)
        return {name: getattr(self.rewards, name) * cost for name, cost in costs.items()}

    def _true_box_terms(self, world: World) -> Terms:
        truth = {"object_pos": box_position(world), "object_quat": box_orientation(world)}
        hand = self.chain(self.robot_joints.joint_pos(world)[: len(self.arm.joints)])
        return self.box_terms(truth | {"goal_pos": world.memory["goal"]}, hand)

    def _drawn_half_sizes(self, world: World) -> jax.Array:
        sizes = world.parameters.get("geom_size", jnp.asarray(self.model.geom_size))
        return sizes[self.model.geom("box").id]

    def _distance(self, world: World) -> jax.Array:
        return jnp.linalg.norm(box_position(world) - world.memory["goal"])

    def _steps_at_goal(self, world: World) -> jax.Array:
        return jnp.where(self._distance(world) < self.within, world.memory["steps_at_goal"] + 1, 0)

    def _peak_speed(self, world: World) -> jax.Array:
        speeds = self.robot_joints.joint_vel(world)[: len(self.arm.joints)]
        return jnp.maximum(world.memory["peak_speed"], jnp.abs(speeds).max())
