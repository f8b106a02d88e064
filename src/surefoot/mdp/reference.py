"""A motion clip at the control rate, for a task to compare its robot with."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from surefoot.mdp.curriculum import Curriculum, StepStatistics
from surefoot.mdp.math import uniforms
from surefoot.mdp.task import KeptFile
from surefoot.sim.clips.balance import balance
from surefoot.sim.clips.clip import Clip, Puppet
from surefoot.sim.clips.footing import how_planted, needed_torques
from surefoot.sim.clips.opening import STORED_SUFFIX, as_stored, open_clip
from surefoot.sim.robots.legged import LeggedRobot

_MOST_PARTS = 20
# The failure rates are averaged over about so many steps of all worlds together.
_REMEMBERED_STEPS = 200_000
# Of training's episodes, these shares start at the first frame, and shortly before a failure.
_FROM_THE_START, _BEFORE_FAILURES = 0.12, 0.5
_RUN_UP_SECONDS = 1.0


def read_clip(file: str, robot: LeggedRobot, fps: float | None = None) -> tuple[Clip, KeptFile]:
    """Read a motion clip for a robot, and repair the clip's flaws.

    Args:
        file: A CSV file, or an npz file of mjlab, BeyondMimic or holosoma.
        robot: The robot that the clip was made for.
        fps: The frame rate, for a file that does not state one.

    Returns:
        The clip, and the file for `Task.declare_files` to keep with a run.
    """
    puppet = Puppet(robot)
    clip = open_clip(file, puppet, fps)
    return clip, KeptFile(f"motion{STORED_SUFFIX}", as_stored(clip, puppet))


class Frame(NamedTuple):
    """One moment of a clip. `Reference.frames` has a row for each control step in each field."""

    qpos: Any
    """The base's position and quaternion, and then the joints' positions."""
    qvel: Any
    """The base's linear and angular velocity, and then the joints' velocities."""
    heading: Any
    """The direction in which the base faces, as a unit vector (x, y)."""
    gravity: Any
    """The unit vector that points down, in the base's frame."""
    velocity: Any
    """The base's linear velocity, in the base's frame."""
    links: Any
    """Each link's position relative to the base, in the frame of the base's heading."""
    feet: Any
    """Each foot's position, like `links`, except that z is the height above the floor."""
    stance: Any
    """How firmly each foot is planted, from 0 to 1."""
    torques: Any
    """The torque that each joint needs for the motion, if the planted feet carry the robot."""


class Reference:
    """A motion clip resampled at the control rate, with the targets that a tracking task needs.

    After the end of the clip, the last pose is held.

    Args:
        clip: The clip, as from `read_clip`.
        robot: The robot that follows the clip.
        control_dt: The time between control steps, in s.
        lag: How many seconds `links` and `feet` lag behind the rest of a frame. Give the time step
            of the physics, since MuJoCo's own positions are that old after a step.

    Attributes:
        steps (int): The length of the clip in control steps.
        frames (Frame): The whole clip, with a row for each control step in each field.
    """

    def __init__(self, clip: Clip, robot: LeggedRobot, control_dt: float, lag: float = 0.0) -> None:
        self.control_dt, self.steps = control_dt, math.ceil(clip.seconds / control_dt - 1e-6)
        puppet, times = Puppet(robot), control_dt * np.arange(self.steps + 2)
        qpos, qvel = clip.at(times), _speeds(clip, puppet.model, times, control_dt)
        frames, resampled = puppet.postures(qpos).base_frames, Clip(qpos, 1 / control_dt)
        ahead = frames[:, 0, 0] + 1j * frames[:, 1, 0]
        ahead /= np.maximum(np.abs(ahead), 1e-6)
        before = puppet.postures(clip.at(times - lag))
        links, feet = (
            _turned(places - before.links[:, :1], ahead.conj()[:, None]) for places in before[:2]
        )
        feet[..., 2] = before.feet[..., 2]
        stance = how_planted(resampled, puppet)
        fields = (
            *(qpos, qvel, np.stack([ahead.real, ahead.imag], axis=1), -frames[:, 2]),
            *(np.einsum("tij,ti->tj", frames, qvel[:, :3]), links, feet),
            *(stance, needed_torques(resampled, qvel, stance, puppet)),
        )
        self.frames = Frame(*(field.astype(np.float32) for field in fields))
        self.balance = balance(qpos, stance, puppet)
        self._parts = min(math.ceil(clip.seconds), _MOST_PARTS)
        self._part_steps = math.ceil(self.steps / self._parts)

    def at(self, step: ArrayLike) -> Frame:
        """Return the frame at a control step."""
        return Frame(*(self.row(field, step) for field in self.frames))

    @staticmethod
    def row(table: np.ndarray, step: ArrayLike) -> jax.Array:
        """Return a step's row of any table, or the last row for a step beyond the table's end.

        This lookup can be exported to ONNX.
        """
        index = jnp.clip(jnp.asarray(step), 0, len(table) - 1).astype(jnp.int32)
        return jax.lax.dynamic_index_in_dim(jnp.asarray(table), index, keepdims=False)

    def measures(
        self, step: jax.Array, failed: ArrayLike
    ) -> dict[str, tuple[jax.Array, jax.Array]]:
        """Return the failures per second in each part of the clip, for `Task.measure`.

        Each measure is named after the time at which its part starts.

        Args:
            step: The world's current step in the clip.
            failed: Whether the episode fails at this step.
        """
        part = jnp.minimum(step // self._part_steps, self._parts - 1)
        rate = jnp.asarray(failed) / self.control_dt
        return {name: (rate, part == index) for index, name in enumerate(self._measure_names)}

    def curriculum(self) -> Curriculum:
        """Return a curriculum that tracks each part's failure rate, for `draw_start`.

        The task's `measure` must include the result of `measures`.
        """

        def update(rates: jax.Array, step: StepStatistics) -> jax.Array:
            now = jnp.stack([step.measures[name] for name in self._measure_names])
            return rates + min(1, step.worlds / _REMEMBERED_STEPS) * (now - rates)

        return Curriculum(start=np.zeros(self._parts), final=np.zeros(self._parts), update=update)

    def draw_start(self, key: jax.Array, failure_rates: jax.Array) -> jax.Array:
        """Draw an episode's first step, favouring the steps shortly before parts that fail.

        Args:
            key: A JAX random key.
            failure_rates: The state of the curriculum that `curriculum` returned.
        """
        draws = uniforms(key, kind=(0, 1), part=(0, 1), within=(0, 1))
        shares = jnp.cumsum(failure_rates)
        part = (draws["part"] * shares[-1] > shares[:-1]).sum()
        run_up = _RUN_UP_SECONDS / self.control_dt
        hard = part * self._part_steps - run_up + draws["within"] * (self._part_steps + run_up / 2)
        is_hard = (draws["kind"] > 1 - _BEFORE_FAILURES) & (shares[-1] > 0)
        step = jnp.where(is_hard, hard, draws["within"] * self.steps)
        return jnp.floor(jnp.where(draws["kind"] < _FROM_THE_START, 0, step).clip(0, self.steps))

    @property
    def _measure_names(self) -> list[str]:
        seconds = self._part_steps * self.control_dt
        return [f"failures_from/{part * seconds:05.1f}" for part in range(self._parts)]


def _speeds(clip: Clip, model: mujoco.MjModel, times: np.ndarray, span: float) -> np.ndarray:
    speeds = np.zeros((len(times), model.nv))
    for row, *ends in zip(speeds, clip.at(times - span), clip.at(times + span), strict=True):
        mujoco.mj_differentiatePos(model, row, 2 * span, *ends)
    speeds[-1] = 0
    return speeds


def _turned(points: np.ndarray, turn: np.ndarray) -> np.ndarray:
    level = (points[..., 0] + 1j * points[..., 1]) * turn
    return np.stack([level.real, level.imag, points[..., 2]], axis=-1)
