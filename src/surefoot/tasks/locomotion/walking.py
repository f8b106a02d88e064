"""The walking task: the world around the controller."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms, World
from surefoot.tasks.locomotion import recipes
from surefoot.tasks.locomotion.controller import ONBOARD_SENSORS
from surefoot.tasks.locomotion.on_ground import WalkOnGround
from surefoot.tasks.locomotion.rewards import RewardWeights, reward_terms

# How often each axis of a command is in use: forward, sideways, yaw.
_AXIS_USE = np.array([0.8, 0.5, 0.6])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walking(WalkOnGround):
    """Follow joystick commands, with noisy sensors, late motors and pushes."""

    timestep: float = 0.01
    """Of the physics, in s."""
    solver_warm_start: bool = False
    """Start the solver from the last result, which at long steps costs more than it saves."""
    body_collisions: bool | None = None
    """Every link meets the ground, and the legs each other. By default, unless it is flat."""
    recovery_steps: bool = False
    """A biped that is told to stand is rewarded for stepping on, until it has slowed down."""
    command_seconds: float = 4.0
    """The mean time between new commands."""
    push_speed: float = 1.5
    """A push adds up to this much horizontal speed, in m/s, times the robot's push_scale."""
    push_seconds: float = 3.0
    """The mean time between pushes."""
    curriculum: bool = True
    """Start without noise, pushes and randomization, and bring them in as the policy copes."""
    lasting_per_fall: float = 2.0
    """The curriculum rises while more episodes than this last for each that ends in a fall."""
    rewards: RewardWeights = dataclasses.field(default_factory=RewardWeights)

    fields: ClassVar[tuple[str, ...]] = ("site_xpos", "actuator_force")
    _touring = _steered = False

    def __post_init__(self) -> None:
        super().__post_init__()
        mdp.require_positive(self, "task.", "timestep", "command_seconds", "push_seconds")
        mdp.require_within(self, "task.", 0, math.inf, "push_speed", "lasting_per_fall")
        mdp.require_within(self, "task.", 0, 0.5, "max_latency")
        mdp.require(
            not self.pixels.cameras or {"command", "all"} & set(self.pixels.proprioception),
            "No camera can see the joystick. Add command, or all, to task.pixels.proprioception.",
        )

    def build_scene(self) -> mujoco.MjSpec:
        asked = self.body_collisions
        whole_body = not self.ground.is_flat if asked is None else asked
        spec = mdp.legged_scene(self.robot, self.ground, self.timestep, whole_body=whole_body)
        if not self.solver_warm_start:
            spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_WARMSTART
        return spec

    def randomize(self, key: jax.Array) -> Terms:
        return self.randomization.draw(key, self.model, self.body)

    def reset(self, world: World, key: jax.Array) -> World:
        body = self.body
        spread = 0.0 if self.robot.passive_pose else 0.15  # which would tear a closed chain open
        draws = mdp.uniforms(
            key,
            pose=(body.default_pose - spread, body.default_pose + spread),
            velocity=(np.full(6, -0.3), 0.3),
            latency=(0, self.max_latency),
            **self._step_bounds(),
        )
        bias_key, place_key = jax.random.split(jax.random.fold_in(key, 1))
        world = super().reset(mdp.eased(world), bias_key)
        if self.ground.terrain.kinds:
            world = self._with_a_course(world, jax.random.fold_in(key, 2))
        pose = self._start_pose(world, place_key)
        world = body.placed(world, pose=pose, twist=draws["velocity"], joint_pos=draws["pose"])
        latency = world.level * draws["latency"]
        world = self.motors.connect(world, body, latency, self.max_latency / self.control_dt)
        return self._with_readings(world, draws, _new_command(draws)).remember(
            target_change=jnp.zeros_like(draws["pose"]),
            feet=jnp.zeros((len(body.foot_sites), 3)),
        )

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        memory = self.next_controller_memory(world.memory["controller"], action)
        body, target = self.body, self.controller_commands(memory)
        world = world.remember(controller=memory, target_change=target - body.commands(world))
        return self.motors.send(world, body, target, key, self.substeps)

    def reward_rates(self, world: World, action: jax.Array) -> Terms:
        """The weighted terms, for each second. Extend this to add one on the same footing."""
        robot, change = self._stepping_robot, world.memory["target_change"]
        actions = self.joint_actions
        if actions.wheels or not actions.is_position:  # so that an action costs alike in any mode
            change *= robot.action_scale / actions.each("scale")
        terms = reward_terms(
            robot,
            self.body,
            self.true_motion(world),
            command=self.current_command(world),
            phase=world.memory["controller"]["phase"],
            target_change=change,
            relief=self._relief(world) if self.ground.terrain.kinds else None,
            recovery_steps=self.recovery_steps,
        )
        return {name: getattr(self.rewards, name) * term for name, term in terms.items()}

    def reward(self, world: World, action: jax.Array) -> Terms:
        """The rates over one step, with a floor of zero under their sum."""
        rates = mdp.floored(self.reward_rates(world, action))
        return {name: rate * self.control_dt for name, rate in rates.items()}

    def check_endings(self, world: World) -> Terms:
        lowest = self._stepping_robot.lowest_height * self.body.standing_height
        motion = self.true_motion(world)
        return {
            "tilted": motion.gravity[2] > -self.robot.least_upright,
            "too_low": motion.height < lowest,
        }

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        motion, command = self.true_motion(world), self.current_command(world)
        failed = jnp.asarray(self.failed(world))
        ended = failed | (world.step == self.episode_length)
        ended |= self.check_endings(world).get("success", False)
        terrain = self.ground.terrain
        return (terrain.measures(world, ended) if terrain.kinds else {}) | {
            "speed_error": jnp.linalg.norm(motion.velocity[:2] - command[:2]),
            "turn_error": jnp.abs(motion.gyro[2] - command[2]),
            "power": motion.power,
            "fall_rate": (failed, ended),
        }

    def update(self, world: World, key: jax.Array) -> World:
        body = self.body
        push = mdp.Push(
            speed=world.level * self.push_speed * self._stepping_robot.push_scale,
            seconds=self.push_seconds,
            control_dt=self.control_dt,
            dof=body.base_qvel,
        )
        draws = mdp.uniforms(
            key, command_wait=(0, self.command_seconds), **push.bounds(), **self._step_bounds()
        )
        is_due = draws["command_wait"] < self.control_dt
        command = jnp.where(is_due, _new_command(draws), self.current_command(world))
        if self.ground.terrain.kinds:
            world = self.ground.terrain.follow_course(world, body.position(world))
        # The last substep may still have had part of the old target.
        target = self.controller_commands(world.memory["controller"])
        world = body.with_commands(push.apply(world, draws), target)
        return self._with_readings(world, draws, command).remember(
            feet=world.site_xpos[body.foot_sites]
        )

    def privileged_terms(self, world: World) -> Terms:
        motion, body = self.true_motion(world), self.body
        return self._scan_for("critic", world) | {
            "velocity": motion.velocity,
            "height": motion.height,
            "sole_heights": motion.sole_heights,
            "latency": world.memory["latency"],
            "friction": body.foot_friction(world),
            "base_mass": body.trunk_mass(world),
        }

    def declare_recipes(self) -> dict[str, mdp.Recipe]:
        if self.ground.terrain.kinds:
            sees = self.ground.scan.seen_by == "actor" or self.pixels.cameras
            return recipes.for_terrain(is_blind=not sees)
        return {"ppo": self._ppo_without_terrain, "sac": recipes.SAC}

    def declare_curricula(self) -> dict[str, mdp.Curriculum | mdp.WorldCurriculum]:
        terrain = self.ground.terrain
        level = {"level": mdp.survival(self.lasting_per_fall)} if self.curriculum else {}
        return {**level, **({"terrain": terrain.curriculum()} if terrain.kinds else {})}

    def declare_steering(self) -> mdp.Steering:
        forward, sideways, yaw = np.abs(self._command_ranges).max(0).tolist()
        return mdp.Steering((forward, sideways, yaw), self.with_command)

    def with_command(self, world: World, command: jax.Array) -> World:
        return world.remember(sensors=world.memory["sensors"] | {"command": command})

    def draw_markers(self, world: World) -> jax.Array:
        pose = world.qpos[self.body.base_qpos :]
        arrows = mdp.command_arrows(self.current_command(world), pose, self.body.standing_height)
        if self.ground.scan.seen_by != "actor":
            return arrows
        return jnp.concatenate(
            [arrows, self.ground.scan.markers(world, self.body, self.ground_height_at)]
        )

    def find_warnings(self) -> Iterator[str]:
        yield from super().find_warnings()
        yield from self.robot.failed_checks
        if guesses := "; ".join(self.robot.guesses):
            yield f"Surefoot had to guess about the robot: {guesses}. `surefoot inspect` says more."
        if (
            "update" not in type(self).update.__code__.co_names
            and type(self).update is not Walking.update
        ):
            yield (
                f"{type(self).__name__}.update does not call super().update, which reads the "
                "sensors, tracks the feet, and brings new commands and pushes."
            )
        if self.curriculum and "level" not in self.declare_curricula():
            yield (
                "Training starts at full difficulty, since declare_curricula leaves out its "
                'parent\'s "level". Return super().declare_curricula() | {...}.'
            )

    def adapted_for_video(self) -> Self:
        """Random commands may leave the robot marking time, so a video has a fixed tour of them."""
        terrain = self.ground.terrain
        if len(terrain.in_use) * terrain.levels > 1 and terrain.to_cross:
            terrain = terrain.one_tile(max(terrain.to_cross, key=lambda n: terrain.in_use[n].share))
        ground = dataclasses.replace(self.ground, levels=1, terrain=terrain)
        touring = dataclasses.replace(self, ground=ground)
        object.__setattr__(touring, "_touring", True)
        return touring

    def adapted_for_play(self) -> Self:
        steered = dataclasses.replace(self, command_seconds=1e30, push_speed=0.0)
        object.__setattr__(steered, "_steered", True)
        return steered

    @property
    def _ppo_without_terrain(self) -> mdp.Recipe:
        return recipes.PPO

    def _step_bounds(self) -> dict[str, Any]:
        """The draws for one reading of the onboard sensors, and for a command if one is due.

        They join the step's other draws, since each call to the generator costs time. A sensor
        that a subclass reads in its own way may need derived fields, and is left to `observe`.
        """
        bounds = {"new_command": tuple(self._command_ranges), "in_use": (_AXIS_USE - 1, _AXIS_USE)}
        return bounds | self.noise_bounds(*self._standard_sensors)

    def _with_readings(self, world: World, draws: Terms, command: jax.Array) -> World:
        if self._touring:
            command = mdp.tour_command(world.step * self.control_dt, self._command_ranges)
        if self.ground.terrain.kinds and not self._steered:
            course, pose = world.memory["course"], world.qpos[self.body.base_qpos :]
            towards = mdp.command_towards(course["goal"], pose, world.memory["crossing_speed"])
            on_its_way = self.ground.terrain.has_obstacles(world) & ~course["crossed"]
            command = jnp.where(on_its_way, jnp.clip(towards, *self._command_ranges), command)
        noise = {name: draws[name] for name in draws if name.partition("/")[0] in ONBOARD_SENSORS}
        return world.remember(sensors=self.noisy_readings(world, noise) | {"command": command})


def _new_command(draws: Terms) -> jax.Array:
    return jnp.where(draws["in_use"] > 0, draws["new_command"], 0)
