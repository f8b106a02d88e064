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
    """The state of a remote control: its pressed buttons, and its sticks from -1 to 1."""

    stand: bool = False
    """The button that brings the robot to its standing pose."""
    start: bool = False
    """The button that starts the policy."""
    stop: bool = False
    """The button that damps the motors and ends the deployment."""
    forward: float = 0.0
    """The stick that commands forward speed."""
    left: float = 0.0
    """The stick that commands sideways speed, positive to the left."""
    turn_left: float = 0.0
    """The stick that commands the turning rate, positive to the left."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    """The latest values of a robot's sensors, in SI units and in the order of `joint_names`."""

    time: float
    """When the reading arrived, by `Robot.now`. A reading that is too old stops the robot."""
    joint_pos: np.ndarray
    """The position of each joint."""
    joint_vel: np.ndarray
    """The velocity of each joint."""
    orientation: np.ndarray | None = None
    """The IMU's orientation, as a quaternion w x y z, in a world whose z points up."""
    gyro: np.ndarray | None = None
    """The angular velocity, in the IMU's frame."""
    torque: np.ndarray | None = None
    """The torque at each joint."""
    temperature: np.ndarray | None = None
    """The motors' temperatures in °C, with one number or one row for each joint."""
    remote: Remote = Remote()
    """The state of the remote control."""
    sensors: Mapping[str, ArrayLike] = dataclasses.field(default_factory=dict)
    """Any further inputs of the policy, such as `height_scan`, by name."""

    def __post_init__(self) -> None:
        """The arrays are copies, so a robot may give lists, or reuse its own."""
        for name in _ARRAYS:
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.array(values, float))


class MotorCommand(NamedTuple):
    """A PD command for all motors. Each motor is to apply `kp (target - q) - kd dq`."""

    target: np.ndarray
    """The target position of each joint, in the order of the robot's `joint_names`."""
    kp: np.ndarray
    """The stiffness of each joint."""
    kd: np.ndarray
    """The damping of each joint."""


class Robot(abc.ABC):
    """The interface through which `deploy_policy` drives a robot.

    To deploy on a robot of your own, write a subclass with `joint_names`, `read` and `send`.
    """

    joint_names: Sequence[str]
    """The joints, in the robot's order. The policy must have the same names, in any order."""
    joint_limits: ArrayLike | None = None
    """Each joint's lowest and highest position. A policy with a wider range is refused."""
    imu_to_base: ArrayLike | None = None
    """A rotation matrix, if the IMU does not sit as it did in the policy's model."""
    rate: float = 500.0
    """The number of commands that are sent each second."""
    damping: ArrayLike = 3.0
    """The kd of a passive robot, in N m s/rad."""
    max_temperature: ArrayLike = 80.0
    """The motor temperature at which the robot is stopped, in °C."""
    crouch: ArrayLike | None = None
    """Joint positions that the robot passes through while it stands up."""
    standing_gains: tuple[ArrayLike, ArrayLike] | None = None
    """The kp and kd until the policy starts, in place of the policy's own."""

    @abc.abstractmethod
    def read(self) -> Reading:
        """Return the newest reading without waiting. An exception stops the robot."""

    @abc.abstractmethod
    def send(self, command: MotorCommand) -> None:
        """Send a command to the motors.

        If the control loop hangs, another thread calls this method to damp the motors.
        """

    def open(self) -> None:  # noqa: B027
        """Connect, and wait for a first reading. Raise InputError if the robot is not free."""

    def take_over(self) -> None:  # noqa: B027
        """Take control of the robot, once every check has passed. Put irreversible steps here."""

    def close(self) -> None:  # noqa: B027
        """Disconnect. This method is called last, even if `open` failed."""

    def enter(self, phase: Phase) -> None:  # noqa: B027
        """React to a new phase of the deployment, for example with a lamp or a hoist.

        Args:
            phase: "passive", "ramping", "standing", "running" or "stopped".
        """

    def now(self) -> float:
        """Return the time on the control loop's clock, in s. The default is `time.monotonic`."""
        return time.monotonic()

    def wait_until(self, moment: float) -> None:
        """Sleep until `now` reaches the given time."""
        time.sleep(max(0.0, moment - self.now()))
