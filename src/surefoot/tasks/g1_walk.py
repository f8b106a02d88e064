"""The walking task on a Unitree G1."""

import dataclasses
import functools

from surefoot.robots import g1
from surefoot.robots.legged import LeggedRobot
from surefoot.robots.reading.inference import infer
from surefoot.robots.reading.sheet import Sheet
from surefoot.robots.reading.source import source_of
from surefoot.tasks.any_walk import Walk


@dataclasses.dataclass(frozen=True, kw_only=True)
class G1Walk(Walk):
    """A Unitree G1 humanoid follows joystick commands."""

    def _embedded(self) -> LeggedRobot:
        return _robot()


@functools.cache
def _robot() -> LeggedRobot:
    """Read as a user's robot is."""
    return infer(source_of(g1.build()), Sheet()).robot
