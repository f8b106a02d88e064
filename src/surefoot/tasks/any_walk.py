"""The walking task on a robot from a file."""

import dataclasses
import functools
from pathlib import Path
from typing import Self

from surefoot.base.errors import InputError
from surefoot.robots.legged import LeggedRobot
from surefoot.robots.reading.opening import as_stored, open_robot
from surefoot.tasks.walk.task import Walking


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walk(Walking):
    """Any legged robot follows joystick commands. Name it with --robot."""

    robot_file: str = ""
    """MJCF, URDF, menagerie:NAME, or a sheet from `surefoot inspect`."""

    @property
    def robot(self) -> LeggedRobot:
        return self._opened[0]

    @functools.cached_property
    def _opened(self) -> tuple[LeggedRobot, str]:
        return open_robot(self.robot_file) if self.robot_file else (self._embedded(), "")

    def _embedded(self) -> LeggedRobot:
        raise InputError("Walk needs a robot, as in: --robot my_robot.urdf")

    def _stored_robot(self) -> bytes:
        return as_stored(self.robot, self._opened[1] if self.robot_file else "")

    def _with_stored_robot(self, file: Path) -> Self:
        return dataclasses.replace(self, robot_file=str(file.absolute()))
