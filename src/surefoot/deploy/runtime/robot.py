"""The interface between the runtime and a robot."""

import abc
import dataclasses
import time
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Phase = Literal["passive", "ramping", "standing", "running", "stopped"]
_ARRAYS = "joint_pos", "joint_vel", "orientation", "gyro", "torque", "temperature"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Remote:
    """Which buttons of a remote control are down, and where its sticks are, from -1 to 1."""

    stand: bool = False
    start: bool = False
    stop: bool = False
    forward: float = 0.0
    left: float = 0.0
    turn_left: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    """What a robot's sensors last said, in SI units and in the order of its `joint_names`."""

    time: float
    """When it arrived, by the robot's `now`. An old reading stops the robot."""
    joint_pos: np.ndarray
    joint_vel: np.ndarray
    orientation: np.ndarray | None = None
    """The IMU's, as a quaternion w x y z, in a world whose z points up."""
    gyro: np.ndarray | None = None
    """In the IMU's frame."""
    torque: np.ndarray | None = None
    temperature: np.ndarray | None = None
    """In °C, with one number or one row for each joint."""
    remote: Remote = Remote()
    sensors: Mapping[str, ArrayLike] = dataclasses.field(default_factory=dict)
    """Any further inputs of the policy, such as `height_scan`, by name."""

    def __post_init__(self) -> None:
        """The arrays are copies, so a robot may give lists, or reuse its own."""
        for name in _ARRAYS:
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.array(values, float))


class MotorCommand(NamedTuple):
    """Each motor is to apply `kp (target - q) - kd dq`."""

    target: np.ndarray
    kp: np.ndarray
    kd: np.ndarray


class Robot(abc.ABC):
    """Subclass this to deploy on a robot of your own. Give `joint_names`, `read` and `send`."""

    joint_names: Sequence[str]
    """In the robot's own order. They must be those of the policy, which may have another."""
    joint_limits: ArrayLike | None = None
    """A low and a high for each joint. A policy with a wider range is for another robot."""
    imu_to_base: ArrayLike | None = None
    """A rotation matrix, if the IMU does not sit as it did in the policy's model."""
    rate: float = 500.0
    """Commands a second."""
    damping: ArrayLike = 3.0
    """The kd of a passive robot, in N m s/rad."""
    max_temperature: ArrayLike = 80.0
    crouch: ArrayLike | None = None
    """A pose to pass through on the way up."""
    standing_gains: tuple[ArrayLike, ArrayLike] | None = None
    """The kp and kd until the policy starts, in place of the policy's own."""

    @abc.abstractmethod
    def read(self) -> Reading:
        """The newest reading, at once. An exception stops the robot."""

    @abc.abstractmethod
    def send(self, command: MotorCommand) -> None:
        """If the loop hangs, another thread calls this, to damp the motors."""

    def open(self) -> None:  # noqa: B027
        """Connect, and wait for a first reading. Raise InputError if the robot is not free."""

    def take_over(self) -> None:  # noqa: B027
        """Called once every check has passed, for what cannot be undone."""

    def close(self) -> None:  # noqa: B027
        """Called last, even if `open` failed."""

    def enter(self, phase: Phase) -> None:  # noqa: B027
        """Told of each new phase, as for a lamp or a hoist."""

    def now(self) -> float:
        return time.monotonic()

    def wait_until(self, moment: float) -> None:
        time.sleep(max(0.0, moment - self.now()))
