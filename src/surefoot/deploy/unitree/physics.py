"""A Go2 or a G1 in MuJoCo, with its motors' control law and its sensors."""

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from surefoot.deploy.runtime.motors import damping
from surefoot.deploy.runtime.robot import MotorCommand, Phase, Reading
from surefoot.deploy.unitree.models import G1, Model, ModelledRobot
from surefoot.sim.robots import g1, go2
from surefoot.sim.robots.scenery import add_stage

TIMESTEP = 0.002
_GO2_ROTOR, _GO2_FRICTION = 0.01, 0.2  # as in MuJoCo Menagerie
_GO2_LYING = (-0.3, 1.2, -2.72, 0.3, 1.2, -2.72) * 2
_HANGING_HEIGHT, _LOWERING_SPEED = 0.9, 0.3
# The hoist's springs against moving and against turning, and their damping time.
_HOIST_PULL, _HOIST_TURN, _HOIST_SECONDS = 8000.0, 600.0, 0.08


class Physics(ModelledRobot):
    """The Go2 starts lying. The G1 hangs from a hoist, which lowers it once it stands."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._mj, self._hangs = _compiled(model), model is G1
        self.data, self.phase, self._height = mujoco.MjData(self._mj), "passive", _HANGING_HEIGHT
        if self._hangs:
            mujoco.mj_resetDataKeyframe(self._mj, self.data, 0)
            self.data.qpos[2] = self._height - self._mj.body_subtreemass[1] * 9.81 / _HOIST_PULL
        else:
            self.data.qpos[2], self.data.qpos[7:] = 0.1, _GO2_LYING
        self.send(damping(self))
        mujoco.mj_forward(self._mj, self.data)

    def enter(self, phase: Phase) -> None:
        """What the person at the hoist would do: let go when the policy starts."""
        self.phase, self._hangs = phase, self._hangs and phase != "running"

    def send(self, command: MotorCommand, speed: ArrayLike = 0, torque: ArrayLike = 0) -> None:
        """From now on, every step applies `kp (target - q) + kd (speed - dq) + torque`."""
        self.data.ctrl = command.kp * command.target + command.kd * speed + torque
        self._mj.actuator_biasprm[:, 1:3] = -np.transpose([command.kp, command.kd])

    def now(self) -> float:
        return self.data.time

    def wait_until(self, moment: float) -> None:
        while self.data.time < moment - TIMESTEP / 2:
            self.step()

    def step(self) -> None:
        self.data.xfrc_applied[1] = self._hoist() if self._hangs else 0
        mujoco.mj_step(self._mj, self.data)

    def read(self) -> Reading:
        data = self.data
        return Reading(
            time=data.time,
            joint_pos=data.qpos[7:],
            joint_vel=data.qvel[6:],
            orientation=data.qpos[3:7],
            gyro=data.qvel[3:6],
            torque=data.actuator_force,
        )

    def _hoist(self) -> np.ndarray:
        """It steadies the base, and its rope only pulls up."""
        qpos, qvel, turn, spin = self.data.qpos, self.data.qvel, np.zeros(3), np.zeros(3)
        if self.phase == "standing":
            self._height = max(0, self._height - _LOWERING_SPEED * TIMESTEP)
        force = _HOIST_PULL * (
            np.array([0, 0, self._height]) - qpos[:3] - _HOIST_SECONDS * qvel[:3]
        )
        force[2] = max(0, force[2])
        mujoco.mju_quat2Vel(turn, qpos[3:7], 1)
        mujoco.mju_rotVecQuat(spin, qvel[3:6], qpos[3:7])
        return np.concatenate([force, -_HOIST_TURN * (turn + _HOIST_SECONDS / 8 * spin)])


def _compiled(model: Model) -> mujoco.MjModel:
    """Every shape meets the floor, so that the robot can lie down and fall."""
    spec = (g1 if model is G1 else go2).build()
    for geom in spec.geoms:
        geom.conaffinity, geom.contype = 1, 0
    add_stage(spec)
    for name in model.joints:
        joint, motor = spec.joint(name), spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.target, motor.biastype = name, mujoco.mjtBias.mjBIAS_AFFINE
        motor.forcelimited, motor.forcerange = True, joint.actfrcrange
        if model is not G1:
            joint.armature, joint.frictionloss = _GO2_ROTOR, _GO2_FRICTION
    spec.option.timestep = TIMESTEP
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    return spec.compile()
