"""A robot's control loop for an exported walking policy, with MuJoCo standing in for the robot.

    python examples/deploy.py runs/go1/policy.onnx unitree_go1/scene.xml --command 0.5 0 0

It needs MuJoCo and ONNX Runtime, and no Surefoot. For hardware, write another `Robot`.
"""

import argparse
import json
import math
from dataclasses import dataclass

import mujoco
import numpy as np
import onnxruntime

INPUTS = {"joint_pos", "joint_vel", "gyro", "gravity", "command", "memory"}
RAMP_SECONDS = 2.0
MOST_TILT = math.radians(50)
OLDEST_READING = 0.05  # in s
LIMP_DAMPING = 1.0  # in N m s/rad, so that it sinks rather than drops


class UnsafeError(Exception):
    """The policy must not drive the robot."""


@dataclass
class Reading:
    """Joints are in the policy's order, and vectors in the IMU's frame."""

    time: float
    joint_pos: np.ndarray
    joint_vel: np.ndarray
    gyro: np.ndarray
    gravity: np.ndarray


class Policy:
    def __init__(self, file: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a pool's wake-ups would make the loop's timing uneven
        try:
            self.session = onnxruntime.InferenceSession(file, options)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise UnsafeError(f"{file} is missing or damaged ({error})") from None
        if {each.name for each in self.session.get_inputs()} != INPUTS:
            raise UnsafeError("this is no walking policy, or it needs other sensors")
        if self.session.get_outputs()[0].name != "joint_target":
            raise UnsafeError("it commands velocities or torques, and this loop sends positions")
        stored = self.session.get_modelmeta().custom_metadata_map
        self.about = {key: json.loads(value) for key, value in stored.items()}
        if "wheels" in self.about:
            raise UnsafeError("it drives wheels, and this loop sends only positions")
        if self.about.get("contract_version") != 1 or "self_test" not in stored:
            raise UnsafeError("it has no self-test, or another contract. Export the run again")
        self._test_itself()
        self.memory = np.zeros_like(self.about["self_test"]["inputs"]["memory"][:1], np.float32)

    def __call__(self, sensors: dict[str, np.ndarray]) -> np.ndarray:
        feed = {name: np.float32([value]) for name, value in sensors.items()}
        outputs = ["joint_target", "next_memory"]
        target, self.memory = self.session.run(outputs, feed | {"memory": self.memory})
        return target[0]

    def _test_itself(self) -> None:
        """Catches a damaged file, and a runtime that computes something else than training did."""
        inputs, outputs = self.about["self_test"]["inputs"], self.about["self_test"]["outputs"]
        feed = {name: np.float32(value) for name, value in inputs.items()}
        for name, found in zip(outputs, self.session.run(list(outputs), feed), strict=True):
            if not np.allclose(found, outputs[name], atol=1e-3):
                raise UnsafeError(f"{name} differs from what was recorded at export")


class Robot:
    """Servos and an IMU. It hangs from a gantry, with its feet at the floor, until `release`."""

    def __init__(self, scene: str, about: dict, imu: str) -> None:
        spec = mujoco.MjSpec.from_file(scene)
        for unused in (*spec.keys, *spec.sensors, *spec.actuators):
            spec.delete(unused)
        for name, limit in zip(about["joint_names"], about["torque_limits"], strict=True):
            servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=1)
            servo.ctrllimited, servo.forcelimited, servo.forcerange = False, True, (-limit, limit)
        spec.option.timestep, spec.option.iterations = 0.002, 30
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        self.model = model = spec.compile()
        model.dof_damping[:] = 0  # kd is all the damping that the policy expects
        self.data, self.imu = mujoco.MjData(model), model.site(imu).id
        self.angles = [model.joint(name).qposadr[0] for name in about["joint_names"]]
        self.speeds = [model.joint(name).dofadr[0] for name in about["joint_names"]]
        self.base = model.body_rootid[model.site_bodyid[self.imu]]
        free = model.joint(model.body_jntadr[self.base])
        self.pose, self.twist = free.qposadr[0] + np.arange(7), free.dofadr[0] + np.arange(6)
        upright = np.zeros(4)
        mujoco.mju_mat2Quat(upright, np.ravel(about.get("file_to_base", np.eye(3))).astype(float))
        self.gantry = self._lowered_to_the_floor(about["default_pose"], upright)
        self.data.qpos[self.angles] = 0.8 * np.array(about["default_pose"])
        mujoco.mj_forward(model, self.data)

    def now(self) -> float:
        return self.data.time

    def read(self) -> Reading:
        data, motion = self.data, np.zeros(6)
        mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_SITE, self.imu, motion, True)
        down = -data.site_xmat[self.imu, 6:]
        return Reading(data.time, data.qpos[self.angles], data.qvel[self.speeds], motion[:3], down)

    def drive(self, target: np.ndarray, kp: np.ndarray, kd: np.ndarray) -> None:
        self.data.ctrl, self.model.actuator_gainprm[:, 0] = target, kp
        self.model.actuator_biasprm[:, 1], self.model.actuator_biasprm[:, 2] = -kp, -kd

    def release(self) -> None:
        self.gantry = None

    def wait_until(self, moment: float) -> None:
        while self.data.time < moment - 1e-9:
            if self.gantry is not None:
                self.data.qpos[self.pose], self.data.qvel[self.twist] = self.gantry, 0
            mujoco.mj_step(self.model, self.data)

    def _lowered_to_the_floor(self, pose: list[float], upright: np.ndarray) -> np.ndarray:
        model, data = self.model, self.data
        data.qpos[self.angles] = pose
        for height in np.arange(2, 0, -0.005):
            data.qpos[self.pose] = 0, 0, height, *upright
            mujoco.mj_fwdPosition(model, data)
            roots = np.sort(model.body_rootid[model.geom_bodyid[data.contact.geom]])
            if (roots == (0, self.base)).all(1).any():
                return data.qpos[self.pose]
        raise SystemExit("The robot never touches a floor. Give a scene that has one.")


def sense(robot: Robot, imu_to_base: np.ndarray) -> dict[str, np.ndarray]:
    reading = robot.read()
    sensors = {
        "joint_pos": reading.joint_pos,
        "joint_vel": reading.joint_vel,
        "gyro": imu_to_base @ reading.gyro,
        "gravity": imu_to_base @ reading.gravity,
    }
    if not robot.now() - reading.time <= OLDEST_READING:
        raise UnsafeError("the sensors are stale")
    if not all(np.isfinite(values).all() for values in sensors.values()):
        raise UnsafeError("a sensor reads NaN")
    if -sensors["gravity"][2] < math.cos(MOST_TILT):
        raise UnsafeError("the robot has tilted too far")
    return sensors


def control(robot: Robot, policy: Policy, command: np.ndarray, seconds: float) -> None:
    """Ramp to the default pose, and walk. However that ends, the robot is left limp."""
    kp, kd, pose, imu_to_base = (
        np.array(policy.about[key]) for key in ("kp", "kd", "default_pose", "imu_to_base")
    )
    period, started = policy.about["control_dt"], robot.now()
    try:
        first_pose = sense(robot, imu_to_base)["joint_pos"]
        for elapsed in np.arange(0, RAMP_SECONDS + seconds, period):
            sensors = sense(robot, imu_to_base)
            if elapsed < RAMP_SECONDS:
                target = first_pose + elapsed / RAMP_SECONDS * (pose - first_pose)
            else:
                robot.release()
                target = policy(sensors | {"command": command})
            if not np.isfinite(target).all():
                raise UnsafeError("a target is NaN")
            robot.drive(target, kp, kd)
            robot.wait_until(started + elapsed + period)
    finally:
        robot.drive(pose, 0 * kp, np.full_like(kd, LIMP_DAMPING))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("scene", help="MJCF with the robot and a floor")
    parser.add_argument("--command", type=float, nargs=3, default=(0.5, 0, 0))
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--imu", default="imu", help="the IMU's site")
    flags = parser.parse_args()
    try:
        policy = Policy(flags.policy)
        robot = Robot(flags.scene, policy.about, flags.imu)
        control(robot, policy, np.array(flags.command), flags.seconds)
    except UnsafeError as error:
        raise SystemExit(f"Stopped, with the motors limp: {error}.") from None
    except (KeyError, ValueError) as error:  # from MuJoCo
        raise SystemExit(f"Give the policy's own robot, and its --imu site: {error}") from None
    print("Ended at x = {:.2f} m, y = {:.2f} m.".format(*robot.data.qpos[robot.pose]))


if __name__ == "__main__":
    main()
