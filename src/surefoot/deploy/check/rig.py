"""The robot of the user's own file on a floor, with the policy's servos for motors."""

import jax
import mujoco
import numpy as np

from surefoot.core.errors import InputError, require, unknown_name
from surefoot.deploy.check.controller import Controller
from surefoot.mdp.actions import add_motor
from surefoot.mdp.terrain import Terrain
from surefoot.sim.robots.reading.motors import ROTOR_PER_TORQUE
from surefoot.sim.robots.reading.shapes import touch_the_ground
from surefoot.sim.robots.reading.skeleton import Skeleton
from surefoot.sim.robots.reading.source import Source

TIMESTEP = 0.002
_EVERY_BIT = 2**31 - 1


class Rig:
    """It keeps the file's shapes, inertias, joint friction and torque limits."""

    def __init__(
        self,
        source: Source,
        controller: Controller,
        *,
        is_original: bool = True,
        terrain: Terrain | None = None,
    ) -> None:
        """A model that is not the original already has x forward and z up."""
        self.file_to_base = controller.file_to_base if is_original else np.eye(3)
        self.terrain, self.scan_points = terrain, controller.scan_points
        self.substeps = max(1, round(controller.control_dt / TIMESTEP))
        skeleton, spec = Skeleton(source, self.file_to_base), source.spec
        known = [*skeleton.names, *(source.model.joint(joint).name for joint in skeleton.passive)]
        for name in set(controller.joint_names) - set(known):
            raise unknown_name("joint of the policy,", name, skeleton.names)
        for name in set(skeleton.names) - set(controller.joint_names):
            raise InputError(f"The policy has no target for {name!r}. Give its own robot.")
        require(
            touch_the_ground(source.model)[
                np.isin(source.model.geom_bodyid, skeleton.bodies)
            ].any(),
            "None of its geoms collides with a floor. Give the scene that has its contact pairs.",
        )
        stated = dict(zip(skeleton.names, skeleton.torque_limits(), strict=True))

        for unused in (*spec.keys, *spec.sensors, *spec.actuators):
            spec.delete(unused)
        for index, name in enumerate(controller.joint_names):
            servo = add_motor(
                spec, name, controller.modes[index], controller.kp[index], controller.kd[index]
            )
            limit = min(stated.get(name) or np.inf, controller.torque_limits[index])
            servo.forcelimited, servo.forcerange = True, (-limit, limit)
        if not any(geom.type == mujoco.mjtGeom.mjGEOM_PLANE for geom in spec.geoms):
            floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
            floor.contype = floor.conaffinity = _EVERY_BIT
        if terrain:
            planes = (geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE)
            terrain.add_to(spec, next(planes))
            self._height = jax.jit(terrain.height)
        spec.option.timestep = TIMESTEP
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.option.iterations = max(spec.option.iterations, 30)
        self.model = model = spec.compile()

        self.base, free = source.base, model.body_jntadr[source.base]
        joints = [model.joint(name).id for name in controller.joint_names]
        self.angles, self.speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
        self.position = model.jnt_qposadr[free] + np.arange(3)
        self.orientation = model.jnt_qposadr[free] + np.arange(3, 7)
        self.velocity = model.jnt_dofadr[free] + np.arange(3)
        self.spin = model.jnt_dofadr[free] + np.arange(3, 6)
        model.dof_damping[self.speeds] = 0  # the contract: kd is all the damping there is
        pose = dict(zip(controller.joint_names, controller.default_pose, strict=True))
        if source.extras.is_urdf:  # which cannot state a rotor's inertia
            usual = ROTOR_PER_TORQUE * model.actuator_forcerange[:, 1]
            model.dof_armature[self.speeds] = controller.armature or usual
            mujoco.mj_setConst(model, mujoco.MjData(model))
        self.standing = self._standing(
            skeleton.pose(np.array([*map(pose.get, skeleton.names)])).qpos
        )
        self.at_rest = controller.default_pose * (controller.modes == "position")

    @property
    def radius(self) -> float:
        """About how far its feet are from its base, in the level plane."""
        return min(0.5, float(self.standing[self.position[2]]))

    def ground(self, points: np.ndarray) -> np.ndarray:
        return np.asarray(self._height(points)) if self.terrain else np.zeros(points.shape[:-1])

    def _standing(self, qpos: np.ndarray) -> np.ndarray:
        """`qpos` with the robot just clear of the floor, by bisection on its height."""
        model, data = self.model, mujoco.MjData(self.model)
        data.qpos = qpos
        touching, clear, away = 0.0, 5.0, (100, 0) if self.terrain else (0, 0)
        while clear - touching > 1e-4:
            data.qpos[self.position] = *away, (height := (touching + clear) / 2)
            mujoco.mj_fwdPosition(model, data)
            roots = model.body_rootid[model.geom_bodyid[data.contact.geom]]
            if ((roots == self.base).sum(1) == 1).any():
                touching = height
            else:
                clear = height
        data.qpos[self.position] = 0, 0, clear
        return data.qpos.copy()
