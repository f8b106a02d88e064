"""The conditions on which a robot is stopped."""

import dataclasses
import math

import numpy as np

from surefoot.core.errors import SurefootError, require
from surefoot.deploy.runtime.policy import Policy
from surefoot.deploy.runtime.robot import Reading, Robot

_USUAL_TILT = 50.0
# A robot that lies folded, or lands hard, presses its joints a little past their nominal range.
_PAST_LIMIT = 0.15


class SafetyStop(SurefootError):
    """The robot must not be driven any further."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Limits:
    """When a deployment stops."""

    deadline: float = 0.03
    """How late a command may be, and how old a reading, in s."""
    max_tilt: float | None = None
    """Of the base, in degrees. None means 50, plus the most that the policy's clip tilts."""

    def __post_init__(self) -> None:
        require(0 < self.deadline < math.inf, f"--deadline must be above 0, not {self.deadline}.")
        require(
            self.max_tilt is None or 5 <= self.max_tilt <= 180,
            f"--max-tilt must be from 5 to 180 degrees, not {self.max_tilt}.",
        )


class Checks:
    def __init__(self, limits: Limits, policy: Policy, robot: Robot) -> None:
        self._deadline, self._policy = limits.deadline, policy
        self._hottest = np.asarray(robot.max_temperature)
        self._max_tilt = limits.max_tilt or _USUAL_TILT + math.degrees(policy.clip_tilt)
        self._low, self._high = (policy.joint_limits + np.array([-_PAST_LIMIT, _PAST_LIMIT])).T

    def require_safe(self, reading: Reading, now: float) -> None:
        """`sensors` may hold NaN, which is how a height scan says that it has no reading."""
        if not (age := now - reading.time) <= self._deadline:
            raise SafetyStop(f"the robot's last reading is {1000 * age:.0f} ms old")
        if age < -self._deadline:
            raise SafetyStop("a reading's time is in the future, so it is not by the robot's `now`")
        for name in ("joint_pos", "joint_vel", "orientation", "gyro", "temperature"):
            if (values := getattr(reading, name)) is not None and not np.isfinite(values).all():
                raise SafetyStop(f"the robot's {name} reads NaN or infinity")
        if reading.orientation is not None:
            if abs(reading.orientation @ reading.orientation - 1) > 0.1:
                raise SafetyStop("the IMU's orientation is no unit quaternion")
            if (tilt := self._tilt(reading.orientation)) > self._max_tilt:
                raise SafetyStop(f"the robot has tilted by {tilt:.0f}°")
        names, angles = self._policy.joint_names, reading.joint_pos
        for joint in np.flatnonzero((angles < self._low) | (angles > self._high)):
            raise SafetyStop(f"{names[joint]} is past its limit, at {angles[joint]:.2f} rad")
        if reading.temperature is not None:
            for place in np.argwhere(reading.temperature > self._hottest):
                degrees = reading.temperature[tuple(place)]
                raise SafetyStop(f"the motor of {names[place[0]]} is hot, at {degrees:.0f} °C")

    def _tilt(self, orientation: np.ndarray) -> float:
        """In degrees."""
        return math.degrees(math.acos(max(-1, min(1, self._policy.base_frame(orientation)[2, 2]))))
