"""The tracking task with a clip from a file, on a robot from a file or on the G1."""

import dataclasses
import functools
from pathlib import Path

import numpy as np

from surefoot import mdp
from surefoot.tasks.tracking.tracking import Tracking

_STEPS_FOR_A_SECOND, _MOST_STEPS = 10_000_000, 28_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Track(Tracking):
    """Any legged robot follows a motion clip. Name them with --robot and --clip."""

    robot_file: str = ""
    """MJCF, URDF, menagerie:NAME, or a robot sheet."""
    clip_file: str = ""
    """A CSV file, or an npz file of mjlab, BeyondMimic or holosoma."""
    fps: float | None = None
    """The clip's frames a second, which a CSV file does not say."""

    @property
    def robot(self) -> mdp.LeggedRobot:
        return self._opened_robot[0]

    @property
    def clip(self) -> mdp.Clip:
        return self._opened_clip[0]

    def declare_recipes(self) -> dict[str, mdp.Recipe]:
        """Return the tuned defaults, with more PPO steps for each second of footwork."""
        recipes = super().declare_recipes()
        if not self.clip_file and type(self).clip is Track.clip:  # as for --help
            return recipes
        ppo, feet = recipes["ppo"], self.reference.frames.feet
        lifted = np.ptp(feet[..., 2], axis=1) > 0.05 * self.body.standing_height
        steps = ppo.steps + _STEPS_FOR_A_SECOND * round(lifted.sum() * self.control_dt)
        return recipes | {"ppo": ppo.changed(min(steps, _MOST_STEPS))}

    def declare_files(self) -> dict[str, str | Path | mdp.KeptFile]:
        files: dict[str, str | Path | mdp.KeptFile] = {}
        if type(self).robot is Track.robot:
            files["robot_file"] = self._opened_robot[1]
        if type(self).clip is Track.clip:
            files["clip_file"] = self._opened_clip[1]
        return files

    @functools.cached_property
    def _opened_robot(self) -> tuple[mdp.LeggedRobot, mdp.KeptFile]:
        return mdp.read_robot(self.robot_file) if self.robot_file else self._embedded()

    @functools.cached_property
    def _opened_clip(self) -> tuple[mdp.Clip, mdp.KeptFile]:
        name = type(self).__name__
        mdp.require(self.clip_file, f"{name} needs a clip, as in: --clip dance.csv --fps 60")
        return mdp.read_clip(self.clip_file, self.robot, self.fps)

    def _embedded(self) -> tuple[mdp.LeggedRobot, mdp.KeptFile]:
        raise mdp.InputError("Track needs a robot, as in: --robot my_robot.urdf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class G1Track(Track):
    """A Unitree G1 humanoid follows a motion clip with all 29 joints. Name it with --clip."""

    def _embedded(self) -> tuple[mdp.LeggedRobot, mdp.KeptFile]:
        return mdp.embedded_robot(mdp.g1.build)

    @property
    def _tuned_robot(self) -> mdp.LeggedRobot:
        """With the ankles' gains for walking, it could balance only by shuffling its feet."""
        robot = self.robot
        is_ankle = ["ankle_pitch" in name for name in robot.motor_names()]
        kp, kd = np.where(is_ankle, [[110.0], [4.0]], [robot.kp, robot.kd]).tolist()
        return dataclasses.replace(robot, kp=tuple(kp), kd=tuple(kd))
