"""A robot of your own for `surefoot deploy`, with MuJoCo standing in for the hardware.

    python examples/deploy.py runs/go1/policy.onnx unitree_go1/scene.xml --command 0.5 0 0

For hardware, keep `joint_names`, `read` and `send`, and make them talk to your motors and IMU.
"""

import argparse
import json

import mujoco
import numpy as np
import onnxruntime

import surefoot


class SceneRobot(surefoot.Robot):
    """It hangs from a gantry until the policy starts, and presses its own remote's buttons."""

    def __init__(self, scene: str, about: dict, imu: str, sticks: dict, seconds: float) -> None:
        self.joint_names, self.sticks, self.seconds = about["joint_names"], sticks, seconds
        self.model = model = with_servos(scene, about)
        self.data, self.imu = mujoco.MjData(model), model.site(imu).id
        self.angles = [model.joint(name).qposadr[0] for name in self.joint_names]
        self.speeds = [model.joint(name).dofadr[0] for name in self.joint_names]
        base = model.body_rootid[model.site_bodyid[self.imu]]
        free = model.joint(model.body_jntadr[base])
        self.pose, self.twist = free.qposadr[0] + np.arange(7), free.dofadr[0] + np.arange(6)
        self.gantry, self.phase, self.since = self.lowered_to_the_floor(base, about), "", 0.0

    def read(self) -> surefoot.Reading:
        data, motion, quat = self.data, np.zeros(6), np.zeros(4)
        mujoco.mj_objectVelocity(self.model, data, mujoco.mjtObj.mjOBJ_SITE, self.imu, motion, True)
        mujoco.mju_mat2Quat(quat, data.site_xmat[self.imu])
        waited = data.time - self.since
        remote = surefoot.Remote(
            stand=self.phase == "passive" and waited > 0.01,
            start=self.phase == "standing",
            stop=self.phase == "running" and waited > self.seconds,
            **self.sticks,
        )
        return surefoot.Reading(
            time=data.time,
            joint_pos=data.qpos[self.angles],
            joint_vel=data.qvel[self.speeds],
            orientation=quat,
            gyro=motion[:3],
            remote=remote,
        )

    def send(self, command: surefoot.MotorCommand) -> None:
        self.data.ctrl = command.kp * command.target
        self.model.actuator_biasprm[:, 1:3] = -np.transpose([command.kp, command.kd])

    # Hardware needs none of what follows, since its time passes by itself.

    def enter(self, phase: str) -> None:
        self.phase, self.since = phase, self.data.time
        self.gantry = None if phase == "running" else self.gantry

    def now(self) -> float:
        return self.data.time

    def wait_until(self, moment: float) -> None:
        while self.data.time < moment - 1e-6:
            if self.gantry is not None:
                self.data.qpos[self.pose], self.data.qvel[self.twist] = self.gantry, 0
            mujoco.mj_step(self.model, self.data)

    def lowered_to_the_floor(self, base: int, about: dict) -> np.ndarray:
        model, data, upright = self.model, self.data, np.zeros(4)
        mujoco.mju_mat2Quat(upright, np.ravel(about.get("file_to_base", np.eye(3))).astype(float))
        data.qpos[self.angles] = about["default_pose"]
        for height in np.arange(2, 0, -0.005):
            data.qpos[self.pose] = 0, 0, height, *upright
            mujoco.mj_fwdPosition(model, data)
            roots = np.sort(model.body_rootid[model.geom_bodyid[data.contact.geom]])
            if (roots == (0, base)).all(1).any():
                return data.qpos[self.pose]
        raise SystemExit("The robot never touches a floor. Give a scene that has one.")


def with_servos(scene: str, about: dict) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_file(scene)
    for unused in (*spec.keys, *spec.sensors, *spec.actuators):
        spec.delete(unused)
    for name, limit in zip(about["joint_names"], about["torque_limits"], strict=True):
        servo = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp=1)
        servo.ctrllimited, servo.forcelimited, servo.forcerange = False, True, (-limit, limit)
    spec.option.timestep, spec.option.iterations = 0.002, 30
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model = spec.compile()
    model.dof_damping[:] = 0  # kd is all the damping that the policy expects
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("scene", help="MJCF with the robot and a floor")
    parser.add_argument("--command", type=float, nargs=3, default=(0.5, 0, 0))
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--imu", default="imu", help="the IMU's site")
    flags = parser.parse_args()
    try:
        stored = onnxruntime.InferenceSession(flags.policy).get_modelmeta().custom_metadata_map
        about = {key: json.loads(value) for key, value in stored.items()}
        reaches = about.get("command_ranges") or [(-top, top) for top in about["command_limits"]]
        asked = zip(("forward", "left", "turn_left"), flags.command, reaches, strict=True)
        sticks = {name: speed / (abs(reach[speed > 0]) or 1) for name, speed, reach in asked}
        robot = SceneRobot(flags.scene, about, flags.imu, sticks, flags.seconds)
    except Exception as error:  # those of ONNX Runtime and MuJoCo share no other base
        raise SystemExit(f"Give a walking policy, its robot and its --imu site: {error}") from None
    try:
        surefoot.deploy_policy(flags.policy, robot, keyboard=False, quiet=True)
    except surefoot.SurefootError as error:
        raise SystemExit(error) from None
    print("Ended at x = {:.2f} m, y = {:.2f} m.".format(*robot.data.qpos[robot.pose]))


if __name__ == "__main__":
    main()
