"""An exported policy that has been checked against its own record and against a robot."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.deploy.policy_file import command_ranges, lacks_metadata, open_policy
from surefoot.deploy.runtime.robot import MotorCommand, Reading, Robot

_OUTPUTS = ["joint_target", "next_memory"]
_TOLERANCE = 1e-3
_WIDER_LIMIT = 0.02  # in rad, for files that round differently


class Policy:
    """Its values for each joint are in the robot's order, as are its readings and commands."""

    def __init__(self, file: Path, robot: Robot) -> None:
        self.file, (self._session, self.metadata) = file, open_policy(file)
        self._shapes = {each.name: tuple(each.shape[1:]) for each in self._session.get_inputs()}
        outputs = [each.name for each in self._session.get_outputs()]
        require(
            sorted(outputs) == _OUTPUTS,
            f"{file} gives {' and '.join(outputs)}, and a robot is sent only joint_target. Deploy "
            "a policy that commands positions, from a walking task, a tracking task or a "
            "RobotTask.",
        )
        try:
            self._match_joints(list(robot.joint_names))
            self._read_metadata(robot)
            self._test_itself(**self.metadata["self_test"])
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise lacks_metadata(file, error) from None
        self._memory = np.zeros((1, *self._shapes["memory"]), np.float32)
        self._first_yaw: float | None = None

    def require_inputs(self, reading: Reading) -> None:
        """An input that the task reads in a way of its own must come from the robot by name."""
        usual = self._usual_inputs(reading).keys() | {"command", "memory"}
        known = (usual - set(self.metadata.get("own_sensors", ()))) | reading.sensors.keys()
        require(
            not (lacking := self._shapes.keys() - known),
            f"{self.file} needs {' and '.join(sorted(lacking))}, which this robot does not give. "
            "Train a policy without that, or distil one, as Go1WalkStairsBlind does.",
        )
        for name in self._shapes.keys() & reading.sensors.keys():
            shape = np.shape(reading.sensors[name])
            require(
                shape == self._shapes[name],
                f"The robot's {name} has the shape {shape}, and must have {self._shapes[name]}.",
            )

    def __call__(self, reading: Reading, command: np.ndarray) -> MotorCommand:
        """One control step. The first sets the direction from which `heading` counts."""
        inputs = self._usual_inputs(reading) | {"command": command}
        if "heading" in inputs:
            yaw = inputs["heading"][0]
            self._first_yaw = yaw if self._first_yaw is None else self._first_yaw
            inputs["heading"] = [math.remainder(yaw - self._first_yaw, math.tau)]
        inputs |= reading.sensors
        feed = {name: np.array([inputs[name]], np.float32) for name in inputs.keys() & self._shapes}
        target, self._memory = self._session.run(_OUTPUTS, feed | {"memory": self._memory})
        return MotorCommand(target[0, self._to_robot], self.kp, self.kd)

    def base_frame(self, orientation: np.ndarray) -> np.ndarray:
        """The base's rotation matrix, from the IMU's quaternion."""
        w, x, y, z = orientation.tolist()
        imu = [
            [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
            [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
            [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
        ]
        return imu @ self.imu_to_base.T / (orientation @ orientation)

    def _usual_inputs(self, reading: Reading) -> dict[str, Any]:
        order = self._to_policy
        inputs = {"joint_pos": reading.joint_pos[order], "joint_vel": reading.joint_vel[order]}
        if reading.gyro is not None:
            inputs["gyro"] = self.imu_to_base @ reading.gyro
        if reading.orientation is not None:
            frame = self.base_frame(reading.orientation)
            inputs |= {"gravity": -frame[2], "heading": np.arctan2(frame[1, :1], frame[0, :1])}
        return inputs

    def _match_joints(self, robots: list[str]) -> None:
        own = self.metadata["joint_names"]
        for owner, names, others in (("policy", own, robots), ("robot", robots, own)):
            strays = [name for name in names if others.count(name) != 1 or names.count(name) != 1]
            require(
                not strays,
                f"The {owner}'s joints {', '.join(strays[:3])}{', ...' * (len(strays) > 3)} have "
                f"no single match by name. {self.file} is for another robot: check --to, or train "
                f"on a model whose joints are {', '.join(robots[:3])} and so on.",
            )
        self.joint_names = robots
        self._to_policy = np.array([robots.index(name) for name in own])
        self._to_robot = np.argsort(self._to_policy)

    def _read_metadata(self, robot: Robot) -> None:
        about = {"start_pose": self.metadata["default_pose"]} | self.metadata

        def for_each_joint(key: str, *shape: int) -> np.ndarray:
            values = np.array(about[key], float)
            if values.shape != (len(self.joint_names), *shape) or not np.isfinite(values).all():
                raise ValueError(f"{key} needs a number for each joint")
            return values[self._to_robot]

        self.kp, self.kd, self.pose = map(for_each_joint, ("kp", "kd", "start_pose"))
        self.joint_limits = for_each_joint("joint_limits", 2)
        self.control_dt, self.clip_tilt = float(about["control_dt"]), about.get("clip_tilt", 0.0)
        if not (self.control_dt > 0 and self.kp.min() >= 0 and self.kd.min() >= 0):
            raise ValueError("control_dt, kp and kd must be positive")
        turn = about.get("imu_to_base", np.eye(3))
        self.imu_to_base = np.array(turn if robot.imu_to_base is None else robot.imu_to_base, float)
        limits = about.get("command_limits", [0, 0, 0])
        self.command_ranges = command_ranges(limits, about.get("command_ranges"))
        self.takes_commands = "command" in self._shapes
        if robot.joint_limits is not None:
            self._require_within(np.array(robot.joint_limits, float))

    def _require_within(self, limits: np.ndarray) -> None:
        """Robots of one maker share their joints' names, but not their ranges."""
        for name, (low, high), own in zip(self.joint_names, self.joint_limits, limits, strict=True):
            require(
                own[0] - _WIDER_LIMIT <= low and high <= own[1] + _WIDER_LIMIT,
                f"{self.file} moves {name} from {low:.2f} to {high:.2f} rad, and the robot's goes "
                f"from {own[0]:.2f} to {own[1]:.2f}. Train on a model of this very robot.",
            )
        self.joint_limits = limits

    def _test_itself(self, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> None:
        """Catches a damaged file, and a runtime that computes something else than training did."""
        feed = {name: np.array(inputs[name], np.float32) for name in self._shapes}
        for name, found in zip(_OUTPUTS, self._session.run(_OUTPUTS, feed), strict=True):
            require(
                np.allclose(found, outputs[name], atol=_TOLERANCE),
                f"{self.file} gives another {name} than was recorded at its export. Copy or export "
                "it again; if that does not help, this ONNX Runtime is at fault.",
            )
