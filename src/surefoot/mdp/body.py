"""Where a robot is in a compiled scene, which may also hold other things."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike

from surefoot.core.errors import require
from surefoot.mdp.actions import JointActions
from surefoot.mdp.math import to_local
from surefoot.mdp.world import World
from surefoot.sim.robots.legged import LeggedRobot, foot_of

_SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_UNLIMITED = 1e9  # JSON has no infinity


class Joints:
    """A task's declared joints and their motors, located in a compiled scene.

    Every per-joint array is in the order of `actions.joints`.

    Args:
        actions: The declared joints.
        model: The compiled scene, which already has the motors.

    Attributes:
        joint_names (tuple[str, ...]): The names of the joints.
        default_pose (np.ndarray): Each joint's default position.
        kp (np.ndarray): Each motor's stiffness.
        kd (np.ndarray): Each motor's damping.
        joint_limits (np.ndarray): Each joint's lowest and highest position, as (joints, 2).
        torque_limits (np.ndarray): Each motor's highest torque.
    """

    def __init__(self, actions: JointActions, model: mujoco.MjModel) -> None:
        joints = [model.joint(name).id for name in actions.joints]
        motors = [model.actuator(name).id for name in actions.joints]
        for name, kind in zip(actions.joints, model.jnt_type[joints], strict=True):
            require(kind in _SCALAR_JOINTS, f"{name!r} is no hinge or slide, so it has no motor.")
        self.joint_names, self.driven, self.mirror = actions.joints, actions.driven, actions.mirror
        self.default_pose = actions.each("default_pose").astype(np.float32)
        self.kp, self.kd = 0.0 - model.actuator_biasprm[motors, 1:3].T
        is_limited = model.jnt_limited[joints, None]
        self.joint_limits = np.where(is_limited, model.jnt_range[joints], (-_UNLIMITED, _UNLIMITED))
        is_limited = model.actuator_forcelimited[motors]
        self.torque_limits = np.where(is_limited, model.actuator_forcerange[motors, 1], _UNLIMITED)
        self.qpos_index = _as_index(model.jnt_qposadr[joints])
        self.qvel_index = _as_index(model.jnt_dofadr[joints])
        self.motor_index = _as_index(np.array(motors))
        self.modes, self._rest = actions.modes, actions.rest

    def joint_pos(self, world: World) -> jax.Array:
        """Return the joints' positions."""
        return world.qpos[self.qpos_index]

    def joint_vel(self, world: World) -> jax.Array:
        """Return the joints' velocities."""
        return world.qvel[self.qvel_index]

    def torques(self, world: World) -> jax.Array:
        """Return the motors' torques. The task's `fields` must include "actuator_force"."""
        return world.actuator_force[self.motor_index]

    def power(self, world: World) -> jax.Array:
        """Return the motors' total mechanical power in W, with braking counted as positive."""
        return jnp.abs(self.torques(world) * self.joint_vel(world)).sum()

    def commands(self, world: World) -> jax.Array:
        """Return the motors' current commands, from `ctrl`."""
        return world.ctrl[self.motor_index]

    def with_commands(self, world: World, commands: ArrayLike) -> World:
        """Return the world with these motor commands, given as one row or one for each substep."""
        commands = jnp.asarray(commands)
        rows = jnp.broadcast_to(world.ctrl, (*commands.shape[:-1], world.model.nu))
        return world.replace(ctrl=rows.at[..., self.motor_index].set(commands))

    def of_driven(self, values: jax.Array) -> jax.Array:
        """Select the values of the joints that the policy drives, from a value for each joint."""
        return values if len(self.driven) == len(values) else values[self.driven]

    def to_all(self, commands: jax.Array) -> jax.Array:
        """Extend the driven joints' commands to all joints. Held joints get their default pose."""
        if len(self.driven) == len(self.joint_names):
            return commands
        spread = np.eye(len(self.joint_names), dtype=np.float32)[self.driven]
        return commands @ spread + self._rest * (1 - spread.sum(0))


class Body(Joints):
    """A legged robot's free base, feet and joints, located in a compiled scene.

    A body also has every member of `Joints`.

    Args:
        robot: The description of the robot.
        actions: The declared joints.
        model: The compiled scene, which already has the motors.

    Attributes:
        mass (float): The robot's mass before randomization, in kg.
        weight (float): The robot's weight before randomization, in N.
        standing_height (float): The base's height above the soles in the default pose, in m.
        foot_sites (np.ndarray): The id of each foot's site.
        foot_geoms (np.ndarray): The ids of all the feet's geoms.
    """

    def __init__(self, robot: LeggedRobot, actions: JointActions, model: mujoco.MjModel) -> None:
        super().__init__(actions, model)
        self.base = int(model.body_rootid[model.site(robot.imu).bodyid[0]])
        free = model.body_jntadr[self.base]
        self.base_qpos, self.base_qvel = int(model.jnt_qposadr[free]), int(model.jnt_dofadr[free])
        # The base itself may be a mere frame, with the mass on a body that is fixed to it.
        self.trunk = int(np.argmax(model.body_mass * (model.body_weldid == self.base)))
        self._friction, self._masses = model.geom_friction, model.body_mass
        self.mass = float(model.body_subtreemass[self.base])
        self.weight = self.mass * float(np.linalg.norm(model.opt.gravity))
        names = robot.motor_names()
        rotors = [model.joint(names[index]).dofadr[0] for index in robot.guessed_rotors]
        guessed = {names[index] for index in robot.guessed_limits} & set(actions.joints)
        self.guessed_rotor_dofs = np.array(rotors, int)
        self.guessed_limit_motors = np.array(sorted(model.actuator(n).id for n in guessed), int)
        owners = [foot_of(model.geom(geom).name) for geom in range(model.ngeom)]
        self.foot_geoms = np.flatnonzero(np.isin(owners, robot.feet))
        self.foot_sites = np.array([model.site(foot).id for foot in robot.feet])
        self.foot_radii = model.geom_size[[owners.index(foot) for foot in robot.feet], 0]

        data = mujoco.MjData(model)
        data.qpos[self.qpos_index] = self.default_pose
        self._passive_pose = {model.joint(name).qposadr[0]: own for name, own in robot.passive_pose}
        for start, position in self._passive_pose.items():
            data.qpos[start : start + len(position)] = position
        mujoco.mj_kinematics(model, data)
        position = data.qpos[self.base_qpos :][:3]
        lowest_sole = np.min(data.site_xpos[self.foot_sites, 2] - self.foot_radii)
        self.standing_height = float(position[2] - lowest_sole)
        self.footprint = data.site_xpos[self.foot_sites, :2] - position[:2]
        base_frame, imu_frame = data.xmat[self.base], data.site(robot.imu).xmat
        self.imu_to_base = base_frame.reshape(3, 3).T @ imu_frame.reshape(3, 3)

    def position(self, world: World) -> jax.Array:
        """Return the base's position, in the world's frame."""
        return world.qpos[self.base_qpos : self.base_qpos + 3]

    def orientation(self, world: World) -> jax.Array:
        """Return the base's orientation, as a quaternion w x y z."""
        return world.qpos[self.base_qpos + 3 : self.base_qpos + 7]

    def velocity(self, world: World) -> jax.Array:
        """Return the base's linear velocity, in the base's frame."""
        return to_local(self.orientation(world), world.qvel[self.base_qvel : self.base_qvel + 3])

    def gyro(self, world: World) -> jax.Array:
        """Return the base's angular velocity, in the base's frame."""
        return world.qvel[self.base_qvel + 3 : self.base_qvel + 6]

    def gravity(self, world: World) -> jax.Array:
        """Return the projected gravity: the unit vector that points down, in the base's frame."""
        return to_local(self.orientation(world), jnp.array([0.0, 0.0, -1.0]))

    def foot_friction(self, world: World) -> jax.Array:
        """Return the feet's coefficient of friction in this episode."""
        return world.parameters.get("geom_friction", self._friction)[self.foot_geoms[0], 0]

    def trunk_mass(self, world: World) -> jax.Array:
        """Return the trunk's mass in this episode, including the payload."""
        return world.parameters.get("body_mass", self._masses)[self.trunk]

    def placed(
        self, world: World, *, pose: ArrayLike, twist: ArrayLike, joint_pos: ArrayLike
    ) -> World:
        """Return the world with the robot in a given state, and its driven and held joints still.

        Args:
            world: The world to change.
            pose: The base's position and quaternion, as 7 numbers.
            twist: The base's linear velocity in the world's frame, and then its angular velocity in
                its own frame.
            joint_pos: The position of each declared joint.
        """
        qpos = world.qpos.at[self.base_qpos : self.base_qpos + 7].set(pose)
        qvel = world.qvel.at[self.base_qvel : self.base_qvel + 6].set(twist)
        for start, position in self._passive_pose.items():
            qpos = qpos.at[start : start + len(position)].set(position)
        return world.replace(
            qpos=qpos.at[self.qpos_index].set(joint_pos), qvel=qvel.at[self.qvel_index].set(0)
        )


def _as_index(addresses: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, since a gather is slower to compile and to run."""
    is_a_run = (np.diff(addresses) == 1).all()
    return slice(int(addresses[0]), int(addresses[-1]) + 1) if is_a_run else addresses
