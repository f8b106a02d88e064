"""A robot's joints and links, posed with its base at the origin."""

from collections.abc import Collection, Iterator

import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.sim.robots.reading.linkage import Linkage
from surefoot.sim.robots.reading.source import Source

IF_AN_ARM = "If it is an arm, give it straight to `surefoot train Pick --robot`."
_MAX_JOINTS = 100
_UNLIMITED = 4 * np.pi


class Skeleton:
    """The robot's motors, which are hinges, numbered from 0. `ids` holds their ids in the model.

    Joints with no motor are `passive`. In a leg, a spring or a closed chain must place them.
    Outside the legs they are taken to be fixed, as is any other joint that is no motor.
    """

    def __init__(self, source: Source, file_to_base: np.ndarray | None = None) -> None:
        self.model = model = source.model
        self.base, self.data, self.extras = source.base, mujoco.MjData(model), source.extras
        self.turn = np.array([1.0, 0, 0, 0])
        if file_to_base is not None:
            mujoco.mju_mat2Quat(self.turn, file_to_base.ravel())
        self.bodies: list[int] = np.flatnonzero(model.body_rootid == self.base).tolist()
        free, *ids = np.flatnonzero(np.isin(model.jnt_bodyid, self.bodies)).tolist()
        require(
            len(ids) <= _MAX_JOINTS,
            f"It has {len(ids)} joints, and a robot may have {_MAX_JOINTS}.",
        )
        self.passive = [joint for joint in ids if _is_passive(model, joint)]
        problems = {j: _motor_problem(model, j) for j in ids if j not in self.passive}
        self._unsupported = [(model.jnt_bodyid[j], text) for j, text in problems.items() if text]
        self.ids = np.array([joint for joint in problems if not problems[joint]], int)
        self.names = tuple(model.joint(joint).name for joint in self.ids)
        self.links, self.dofs = model.jnt_bodyid[self.ids], model.jnt_dofadr[self.ids]
        self.zero = model.qpos0[model.jnt_qposadr[self.ids]]
        self.keyframe = np.array([source.keyframe[n][0] for n in self.names if source.keyframe])
        self.speed_limits = np.array([self.extras.speed_limits.get(n, np.inf) for n in self.names])
        self.limits = _ranges(model)[self.ids]
        self.mass = float(model.body_subtreemass[self.base])

        self._linkage = Linkage(model, self.passive, self.dofs)
        self._start = model.qpos_spring.copy()
        for joint in map(model.joint, self.passive):
            if joint.name and joint.name in source.keyframe and not joint.stiffness:
                position = source.keyframe[joint.name]
                self._start[joint.qposadr[0] :][: len(position)] = position
        self._start[model.jnt_qposadr[free] :][:7] = 0, 0, 0, *self.turn
        # Any pose that is not special shows all that is coupled.
        qpos = self.pose(self.zero + 0.1).qpos
        active = np.flatnonzero(model.eq_active0).tolist()
        self.ties = {index: self._linkage.joints_of(index, qpos) for index in active}
        self._unsupported += self._linkage_problems()
        if not len(self.ids):
            self.require_simple(self.bodies)
        require(self.names, "It has no joints but its free one, so it has no legs to walk on.")
        # Entry (joint, body) tells whether the joint moves the body.
        coupled = np.abs(self._linkage.coupling(qpos)).T > 1e-3
        self.moves = coupled @ (model.dof_bodyid[:, None] == np.arange(model.nbody))
        for body in self.bodies[1:]:
            self.moves[:, body] |= self.moves[:, model.body_parentid[body]]

    def pose(self, angles: np.ndarray) -> mujoco.MjData:
        model, data = self.model, self.data
        data.qpos = self._start
        data.qpos[model.jnt_qposadr[self.ids]] = angles
        self._linkage.close(data.qpos)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        return data

    def clip_to_limits(self, angles: np.ndarray) -> np.ndarray:
        """Clip the angles to the joint limits, with a margin."""
        room = np.minimum(0.1, np.ptp(self.limits, axis=1) / 4)
        return np.clip(angles, self.limits[:, 0] + room, self.limits[:, 1] - room)

    def jacobian(self, body: int, point: np.ndarray) -> np.ndarray:
        """The Jacobian of a point's position and its body's rotation, in the last pose."""
        both = np.zeros((6, self.model.nv))
        mujoco.mj_jac(self.model, self.data, both[:3], both[3:], point, body)
        return both @ self._linkage.coupling(self.data.qpos)

    def inertia(self, angles: np.ndarray, armature: np.ndarray) -> np.ndarray:
        """The motors' mass matrix on a fixed base, with that armature in place of the file's."""
        data, speeds = self.pose(angles), self._linkage.coupling(self.data.qpos).T.copy()
        mujoco.mj_makeM(self.model, data)
        momenta = np.zeros_like(speeds)
        for momentum, speed in zip(momenta, speeds, strict=True):
            mujoco.mj_mulM(self.model, data, momentum, speed)
        return momenta @ speeds.T + np.diag(armature - self.model.dof_armature[self.dofs])

    def torque_limits(self) -> np.ndarray:
        """Each joint's tightest torque limit in the file, or infinity if the file gives none."""
        model = self.model
        limits = np.where(model.jnt_actfrclimited, model.jnt_actfrcrange[:, 1], np.inf)
        strongest: dict[int, float] = {}  # of a joint's actuators, such as a servo's two halves
        for motor in np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT):
            force = (
                model.actuator_forcerange[motor, 1]
                if model.actuator_forcelimited[motor]
                else np.inf
            )
            is_plain = model.actuator_biastype[motor] == mujoco.mjtBias.mjBIAS_NONE
            if is_plain and model.actuator_ctrllimited[motor]:
                gain = abs(model.actuator_gainprm[motor, 0])
                force = min(force, gain * model.actuator_ctrlrange[motor, 1])
            joint = model.actuator_trnid[motor, 0]
            torque = abs(model.actuator_gear[motor, 0]) * force
            if np.isfinite(torque):
                strongest[joint] = max(strongest.get(joint, 0), torque)
        for joint, torque in strongest.items():
            limits[joint] = min(limits[joint], torque)
        return limits[self.ids]

    def require_simple(self, bodies: Collection[int]) -> None:
        """Refuse any joint or equality on these bodies that the walking task cannot have."""
        for body, problem in self._unsupported:
            require(body not in bodies, problem)

    def chain_through(self, link: int) -> list[int]:
        """The bodies between the base and a link, and the link's whole subtree."""
        parents, above, below = self.model.body_parentid, [link], [link]
        while above[-1] != self.base:
            above.append(parents[above[-1]])
        for body in self.bodies:
            below += [body] * (parents[body] in below)
        return above[:-1] + below

    def _linkage_problems(self) -> Iterator[tuple[int, str]]:
        model = self.model
        for joint in set(self.passive).difference(*self.ties.values()):
            if not model.jnt_stiffness[joint]:
                yield (
                    model.jnt_bodyid[joint],
                    f"The joint {model.joint(joint).name!r} has no actuator, while others do, and "
                    "no spring or closed chain places it. Give it one of those, or remove it.",
                )
        for index, joints in self.ties.items():
            if model.eq_type[index] == mujoco.mjtEq.mjEQ_TENDON:
                problem = (
                    f"Its equality {model.equality(index).name or index!r} is on a tendon. Give "
                    "legs only connect, weld or joint equalities."
                )
                tendons = model.eq_obj1id[index], model.eq_obj2id[index]
                yield from ((body, problem) for t in tendons for body in _tendon_bodies(model, t))
            elif not joints & set(self.passive):
                problem = (
                    f"Its equality {model.equality(index).name or index!r} closes a chain or "
                    "ties joints together, and none of its joints is passive. Give actuators to "
                    "only the joints that have motors."
                )
                yield from ((model.jnt_bodyid[joint], problem) for joint in joints)


def _tendon_bodies(model: mujoco.MjModel, tendon: int) -> Iterator[int]:
    if tendon < 0:
        return
    for wrap in model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon]):
        if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_JOINT:
            yield model.jnt_bodyid[model.wrap_objid[wrap]]
        elif model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_SITE:
            yield model.site_bodyid[model.wrap_objid[wrap]]


def _is_passive(model: mujoco.MjModel, joint: int) -> bool:
    """In a file with no actuators, every joint has a motor, unless it mimics another."""
    driven = model.actuator_trnid[model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT, 0]
    if len(driven):
        return joint not in driven
    return joint in model.eq_obj1id[_mimics(model)]


def _mimics(model: mujoco.MjModel) -> np.ndarray:
    is_tie = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_active0 > 0)
    return np.flatnonzero(is_tie)


def _motor_problem(model: mujoco.MjModel, joint: int) -> str | None:
    name, link = model.joint(joint).name, model.body(model.jnt_bodyid[joint]).name
    if not name:
        return f"A joint of the body {link!r} has no name. The export needs one."
    if model.jnt_type[joint] != mujoco.mjtJoint.mjJNT_HINGE:
        return (
            f"The joint {name!r} is no hinge, and a leg's motors must be. Fix it in place. "
            f"{IF_AN_ARM}"
        )
    return None


def _ranges(model: mujoco.MjModel) -> np.ndarray:
    """Each joint's range, cut to where the joints that mimic it stay within theirs."""
    ranges = np.where(model.jnt_limited[:, None], model.jnt_range, [-_UNLIMITED, _UNLIMITED])
    zeros = model.qpos0[model.jnt_qposadr]
    for tie in _mimics(model):
        follower, leader, (offset, slope, *curve) = (
            model.eq_obj1id[tie],
            model.eq_obj2id[tie],
            model.eq_data[tie, :5],
        )
        if leader >= 0 and slope and not any(curve) and model.jnt_limited[follower]:
            ends = zeros[leader] + (ranges[follower] - zeros[follower] - offset) / slope
            ranges[leader] = np.clip(ranges[leader], *np.sort(ends))
    return ranges
