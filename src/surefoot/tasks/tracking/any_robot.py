"""The tracking task with a clip from a file, on a robot from a file or on the G1."""

import dataclasses
import functools
from pathlib import Path

from surefoot import mdp
from surefoot.tasks.tracking.tracking import Tracking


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
