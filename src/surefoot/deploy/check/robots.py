"""Several copies of a rig's robot, simulated side by side, with their sensors."""

import mujoco
import numpy as np

from surefoot.deploy.check.rig import Rig
from surefoot.deploy.check.task_sensors import RobotStates

# Standard deviations.
_NOISE = {"joint_pos": 0.005, "joint_vel": 0.25, "gyro": 0.05, "gravity": 0.01, "height_scan": 0.01}
_AROUND = np.mgrid[-2:3, -2:3].reshape(2, -1).T / 2


class Robots:
    def __init__(self, rig: Rig, model: mujoco.MjModel, count: int, late: int) -> None:
        self._rig, self._model = rig, model
        self._datas = [mujoco.MjData(model) for _ in range(count)]
        for data in self._datas:
            data.qpos = rig.standing
        # The targets of the physics steps to come.
        self._on_their_way = np.tile(rig.at_rest, (count, late, 1))
        self.upright = np.ones(count, bool)

    def place(self, spots: np.ndarray, yaws: np.ndarray) -> None:
        """Stand each on the highest ground that its feet might be over."""
        rig = self._rig
        grounds = rig.ground(spots[:, None] + rig.radius * _AROUND).max(1)
        for data, spot, ground, yaw in zip(self._datas, spots, grounds, yaws, strict=True):
            data.qpos[rig.position] += *spot, ground
            turn, quat = np.array([np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]), np.zeros(4)
            mujoco.mju_mulQuat(quat, turn, data.qpos[rig.orientation])
            data.qpos[rig.orientation] = quat

    def push(self, velocities: np.ndarray) -> None:
        for data, velocity in zip(self._datas, velocities, strict=True):
            data.qvel[self._rig.velocity] += velocity.real, velocity.imag, 0

    def powers(self) -> list[float]:
        return [np.abs(data.actuator_force * data.actuator_velocity).sum() for data in self._datas]

    def sense(
        self, rng: np.random.Generator | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The sensors, noisy if there is an `rng`, and the true motion. Notes any fall."""
        rig, frames = self._rig, np.zeros((len(self._datas), 3, 3))
        qpos, qvel = (
            np.array([getattr(d, name) for d in self._datas]) for name in ("qpos", "qvel")
        )
        for frame, quat in zip(frames, qpos[:, rig.orientation], strict=True):
            mujoco.mju_quat2Mat(frame.reshape(9), quat.copy())
        frames = frames @ rig.file_to_base.T
        position = qpos[:, rig.position]
        # In the middle of a flight of stairs, the base is nearer to the step that is under it.
        lowest = 0.3 if rig.terrain else 0.5
        height = (position[:, 2] - rig.ground(position)) / rig.standing[rig.position[2]]
        blew_up = np.array([data.warning.number.any() for data in self._datas])
        self.upright &= (frames[:, 2, 2] > 0.5) & (height > lowest) & ~blew_up
        sensors = {
            "joint_pos": qpos[:, rig.angles],
            "joint_vel": qvel[:, rig.speeds],
            "gyro": qvel[:, rig.spin] @ rig.file_to_base.T,
            "gravity": -frames[:, 2],
        }
        if rig.scan_points.size:
            heading = np.exp(1j * np.arctan2(frames[:, 1, :1], frames[:, 0, :1]))
            around = heading * (rig.scan_points @ (1, 1j))
            points = position[:, None, :2] + np.stack([around.real, around.imag], axis=-1)
            sensors["height_scan"] = position[:, 2:] - rig.ground(points)
        velocity = np.einsum("rwb,rw->rb", frames, qvel[:, rig.velocity])
        motion = np.c_[velocity[:, :2], sensors["gyro"][:, 2]]
        if rng:
            sensors = {k: v + rng.normal(0, _NOISE[k], v.shape) for k, v in sensors.items()}
        return sensors, motion

    def state(self) -> RobotStates:
        rig = self._rig
        qpos, qvel, ctrl = (
            np.array([getattr(data, name) for data in self._datas])
            for name in ("qpos", "qvel", "ctrl")
        )
        pose, to_file = qpos[:, [*rig.position, *rig.orientation]].copy(), np.zeros(4)
        mujoco.mju_mat2Quat(to_file, rig.file_to_base.T.ravel())
        for row in pose:
            mujoco.mju_mulQuat(row[3:], row[3:].copy(), to_file)
        twist = np.c_[qvel[:, rig.velocity], qvel[:, rig.spin] @ rig.file_to_base.T]
        return RobotStates(pose, twist, qpos[:, rig.angles], qvel[:, rig.speeds], ctrl)

    def advance(self, targets: np.ndarray) -> None:
        """By one control step."""
        steps = self._rig.substeps
        queue = np.hstack([self._on_their_way, np.repeat(targets[:, None], steps, axis=1)])
        for robot in np.flatnonzero(self.upright):
            for target in queue[robot, :steps]:
                self._datas[robot].ctrl = target
                mujoco.mj_step(self._model, self._datas[robot])
        self._on_their_way = queue[:, steps:]
