"""Finds the mistakes in a user's `Robot` before its motors get a command."""

import contextlib
import math
from typing import Any

import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.deploy.runtime.robot import Reading, Robot


def require_sound_robot(robot: Robot) -> None:
    names = getattr(robot, "joint_names", None)
    require(
        isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names),
        f"The robot's joint_names must be a list of its joints' names, not {names!r}.",
    )
    count, gains = len(robot.joint_names), robot.standing_gains
    require(
        gains is None or (isinstance(gains, list | tuple) and len(gains) == 2),
        f"The robot's standing_gains must be a kp and a kd, not {gains!r}.",
    )
    _require_numbers("rate", robot.rate, (), low=10)
    _require_numbers("damping", robot.damping, (), (count,), low=0)
    for gain in gains or ():
        _require_numbers("standing_gains", gain, (), (count,), low=0)
    for name, shape in (
        ("joint_limits", (count, 2)),
        ("imu_to_base", (3, 3)),
        ("crouch", (count,)),
    ):
        if (values := getattr(robot, name)) is not None:
            _require_numbers(name, values, shape)


def require_sound_reading(reading: Reading, robot: Robot) -> None:
    require(
        isinstance(reading, Reading),
        f"The robot's `read` gave {reading!r} in place of a Reading. Wait in `open` for the first.",
    )
    joints = (len(robot.joint_names),)
    shapes = dict.fromkeys(("joint_pos", "joint_vel", "torque"), joints)
    for name, shape in (shapes | {"orientation": (4,), "gyro": (3,)}).items():
        if (values := getattr(reading, name)) is not None or name.startswith("joint"):
            found = np.shape(values)
            require(found == shape, f"A reading's {name} must have the shape {shape}, not {found}.")
    if reading.temperature is not None:
        found = reading.temperature.shape
        require(found[:1] == joints, f"A reading needs a temperature for each joint, not {found}.")
        _require_numbers("max_temperature", robot.max_temperature, (), found[1:], found)


def _require_numbers(
    name: str, values: Any, *shapes: tuple[int, ...], low: float = -math.inf
) -> None:
    with contextlib.suppress(TypeError, ValueError):
        numbers = np.array(values, float)
        if numbers.shape in shapes and np.isfinite(numbers).all() and numbers.min() >= low:
            return
    kinds = (f"of the shape {shape}" if shape else "one number" for shape in dict.fromkeys(shapes))
    least = f", and at least {low}" * (low > -math.inf)
    raise InputError(f"The robot's {name} must be {' or '.join(kinds)}{least}, not {values!r}.")
