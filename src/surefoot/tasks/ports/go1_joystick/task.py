"""The task: starts, commands and observations."""

import dataclasses
import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.mdp import (
    Actions,
    Curriculum,
    Recipe,
    Steering,
    Symmetry,
    Task,
    Terms,
    World,
    command_arrows,
    floored,
    go1,
    mirror_matrix,
    require,
    require_positive,
    require_within,
    survival,
    uniforms,
)
from surefoot.tasks.locomotion import recipes
from surefoot.tasks.ports.go1_joystick.rewards import (
    Flight,
    JoystickRewards,
    guidance,
    has_rolled_over,
)
from surefoot.tasks.ports.go1_joystick.scene import (
    HOME,
    HOME_HEIGHT,
    IMU,
    Readings,
    build_scene,
    vary,
)

_COMMAND_SECONDS = 5.0
_REFLECTION = np.array([1, -1, 1], np.float32)
_MIRROR = mirror_matrix(go1.MIRROR)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Noise:
    """Half-widths of the uniform noise on what the actor sees."""

    level: float = 1.0
    """Scales them all."""
    linvel: float = 0.1
    """In m/s."""
    gyro: float = 0.2
    """In rad/s."""
    gravity: float = 0.05
    """On a unit vector."""
    joint_pos: float = 0.03
    """In rad."""
    joint_vel: float = 1.5
    """In rad/s."""

    def __post_init__(self) -> None:
        require_within(self, "task.noise.", 0, math.inf, *vars(self))

    def added_to(self, truth: Terms, key: jax.Array) -> Terms:
        reach = {n: np.full(v.shape, self.level * getattr(self, n)) for n, v in truth.items()}
        noise = uniforms(key, **{name: (-width, width) for name, width in reach.items()})
        return {name: value + noise[name] for name, value in truth.items()}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Go1JoystickFlatTerrain(Task):
    """MuJoCo Playground's task of this name, whose returns compare with its own."""

    episode_length: int = 1000
    """Control steps before an episode times out."""
    timestep: float = 0.004
    """The time step of the physics, in s."""
    kp: float = 35.0
    """The motors' stiffness."""
    kd: float = 0.5
    """The joints' damping."""
    action_scale: float = 0.5
    """The furthest that a target may lie from the home pose, in rad."""
    command_limits: tuple[float, float, float] = (1.5, 0.8, 1.2)
    """Forward and sideways in m/s, and yaw in rad/s."""
    command_use: tuple[float, float, float] = (0.9, 0.25, 0.5)
    """How often each axis of a new command is not zero."""
    domain_randomization: bool = False
    """Vary friction, masses and the joints' zeros in each episode."""
    curriculum: bool = True
    """In training, add a reward for trotting that fades as the robot learns to stay up."""
    noise: Noise = dataclasses.field(default_factory=Noise)
    rewards: JoystickRewards = dataclasses.field(default_factory=JoystickRewards)

    fields = ("sensordata", "actuator_force")
    units: ClassVar[dict[str, str]] = {
        "linvel": "m/s",
        "gyro": "rad/s",
        "gravity": "1",
        "joint_pos": "rad",
        "joint_vel": "rad/s",
        "last_action": "1",
        "command": "m/s, m/s, rad/s",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "task.", "timestep", "kp", "action_scale")
        require_within(self, "task.", 0, math.inf, "kd")
        require(
            0 <= min(self.command_use) <= max(self.command_use) <= 1,
            f"task.command_use must be from 0 to 1, not {self.command_use}.",
        )

    @property
    def actions(self) -> Actions:
        names = tuple(self.model.actuator(index).name for index in range(self.model.nu))
        return Actions(names, HOME, np.full_like(HOME, self.action_scale), "rad")

    def build(self) -> mujoco.MjSpec:
        return build_scene(self.timestep, self.kp, self.kd)

    def randomize(self, key: jax.Array) -> Terms:
        return vary(key, self.model) if self.domain_randomization else {}

    def reset(self, world: World, key: jax.Array) -> World:
        limits = np.array(self.command_limits)
        draws = uniforms(
            key,
            place=(np.full(2, -0.5), 0.5),
            yaw=(-3.14, 3.14),
            velocity=(np.full(6, -0.5), 0.5),
            command=(-limits, limits),
        )
        turn = jnp.cos(draws["yaw"] / 2), 0, 0, jnp.sin(draws["yaw"] / 2)
        grounded = Flight(jnp.zeros(4), jnp.zeros(4), jnp.zeros(4, bool))
        return world.replace(
            qpos=jnp.hstack([draws["place"], HOME_HEIGHT, *turn, HOME]),
            qvel=jnp.hstack([draws["velocity"], 0 * HOME]),
            ctrl=HOME,
        ).remember(
            command=draws["command"],
            flight=grounded,
            shown={"command": draws["command"], "flight": grounded},
            action=0 * HOME,
            last_action=0 * HOME,
        )

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        world = world.remember(action=action, last_action=world.memory["action"])
        return super().act(world, action, key)

    def reward(self, world: World, action: jax.Array) -> Terms:
        ranges = self.model.jnt_range[1:]
        terms = self.rewards.terms(Readings.of(world), world.memory, ranges, self.control_dt)
        if world.follows_curriculum and "level" in world.curriculum:
            fading = 1 - world.level**2
            terms["guidance"] = fading * guidance(Readings.of(world), world.memory["command"])
        return {name: term * self.control_dt for name, term in floored(terms).items()}

    def check_endings(self, world: World) -> Terms:
        return {"rolled_over": has_rolled_over(Readings.of(world))}

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        now, command = Readings.of(world), world.memory["command"]
        return {
            "speed_error": jnp.linalg.norm(now.velocity[:2] - command[:2]),
            "turn_error": jnp.abs(now.gyro[2] - command[2]),
        }

    def update(self, world: World, key: jax.Array) -> World:
        limits, use = np.array(self.command_limits), np.array(self.command_use)
        draws = uniforms(
            key,
            wait=(0, _COMMAND_SECONDS),
            changes=(np.full(3, -1), 1),
            in_use=(use - 1, use),
            command=(-limits, limits),
        )
        now, command = Readings.of(world), world.memory["command"]
        changes = (draws["wait"] < self.control_dt) & (draws["changes"] > 0)
        flight = world.memory["flight"].continued(now, self.control_dt)
        # Playground observes before its bookkeeping, so a policy learns of all this a step late.
        return world.remember(
            shown={"command": command, "flight": flight},
            command=jnp.where(changes, draws["command"] * (draws["in_use"] > 0), command),
            flight=flight.landed(now),
        )

    def observe(self, world: World, key: jax.Array) -> dict[str, Terms]:
        now, shown = Readings.of(world), world.memory["shown"]
        truth = {
            "linvel": now.velocity,
            "gyro": now.gyro,
            "gravity": now.gravity,
            "joint_pos": now.joint_pos - HOME,
            "joint_vel": now.joint_vel,
        }
        actor = self.noise.added_to(truth, key)
        actor |= {"last_action": world.memory["last_action"], "command": shown["command"]}
        privileged = {
            "true_gyro": now.gyro,
            "accelerometer": now.acceleration,
            "true_gravity": now.gravity,
            "true_linvel": now.velocity,
            "world_spin": now.world_spin,
            "true_joint_pos": truth["joint_pos"],
            "true_joint_vel": now.joint_vel,
            "torques": now.torques,
            "last_contacts": shown["flight"].touching,
            "foot_velocities": now.foot_velocities,
            "air_times": shown["flight"].seconds,
            "push": jnp.zeros(4),
        }
        return {"actor": actor, "critic": actor | privileged}

    def _mirrored(self, actor: jax.Array) -> jax.Array:
        require(actor.size == 48, "the actor's terms have changed. Override `declare_symmetry`.")
        linvel, gyro, gravity, joints, command = jnp.split(actor, [3, 6, 9, 45])
        # The sensor does not move to the other side with the rest of the world.
        across = IMU - _REFLECTION * IMU
        turn = -command[2] * np.array([0, 0, 1], np.float32)
        mirrored = (
            _REFLECTION * linvel + jnp.cross(-_REFLECTION * gyro, across),
            -_REFLECTION * gyro,
            _REFLECTION * gravity,
            (joints.reshape(3, -1) @ _MIRROR).ravel(),
            np.array([1, -1, -1], np.float32) * command + jnp.cross(turn, across),
        )
        return jnp.concatenate(mirrored)

    def declare_recipes(self) -> dict[str, Recipe]:
        ppo = recipes.PPO.changed(
            16_000_000, worlds=1024, horizon=12, initial_std=0.2, entropy_bonus=0.01
        )
        return super().declare_recipes() | {"ppo": ppo}

    def declare_curricula(self) -> dict[str, Curriculum]:
        return {"level": survival()} if self.curriculum else {}

    def declare_symmetry(self) -> Symmetry:
        return Symmetry(_MIRROR, self._mirrored)

    def declare_steering(self) -> Steering:
        return Steering(self.command_limits, lambda world, command: world.remember(command=command))

    def draw_markers(self, world: World) -> jax.Array:
        return command_arrows(world.memory["shown"]["command"], world.qpos, HOME_HEIGHT)
