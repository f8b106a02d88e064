"""Prepares a task's scene: without decorations for physics, and with a camera for videos."""

import math

import mujoco
import numpy as np

from surefoot.sim.robots.scenery import add_camera

OVERVIEW = "overview"
_HEADING = np.array([0.62, -0.7, 0.35])
_DISTANCE = 2.9  # in radii of what is framed


def is_decoration(geom: mujoco.MjsGeom) -> bool:
    """Whether nothing can refer to a geom, touch it or feel its mass."""
    massless = geom.density == 0 if math.isnan(geom.mass) else geom.mass == 0
    return not geom.name and not geom.contype and not geom.conaffinity and massless


def strip_decorations(spec: mujoco.MjSpec) -> None:
    for geom in [geom for geom in spec.geoms if is_decoration(geom)]:
        spec.delete(geom)


def allow_any_inertia(spec: mujoco.MjSpec) -> None:
    for body in spec.bodies[1:]:
        body.simple = False  # a shortcut that forbids moving the centre of mass


def set_quick_solver(spec: mujoco.MjSpec, timestep: float, tolerance: float) -> None:
    """Implicit, so that stiff motors stay stable in long steps, and with few iterations."""
    spec.option.timestep, spec.option.tolerance = timestep, tolerance
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.iterations, spec.option.ls_iterations = 10, 10
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND


def add_overview(spec: mujoco.MjSpec) -> None:
    """Add the camera for videos, unless the scene has its own. It follows a robot that travels."""
    if any(camera.name == OVERVIEW for camera in spec.cameras):
        return
    model, data = _as_written(spec)
    root = _robot(model, data)
    joints = model.jnt_bodyid == root
    slides = joints & (model.jnt_type == mujoco.mjtJoint.mjJNT_SLIDE)
    free = joints & (model.jnt_type == mujoco.mjtJoint.mjJNT_FREE)
    travels = free.any() or (slides & ~model.jnt_limited).any()
    # One that stays put is framed with all that it may reach, and everything else that moves.
    focus = data.subtree_com[root] if travels else data.xpos[root]
    roots = model.body_rootid[model.geom_bodyid]
    framed = roots == root if travels else roots > 0
    reach = np.linalg.norm(data.geom_xpos - focus, axis=1) + model.geom_rbound
    room = reach[framed].max(initial=0.1) + np.abs(model.jnt_range[slides]).max(initial=0)
    eye = focus + _DISTANCE * room * _HEADING

    body = root if travels else 0
    origin, frame = data.xpos[body], data.xmat[body].reshape(3, 3)
    camera = add_camera(
        spec.bodies[body], OVERVIEW, (eye - origin) @ frame, (focus - origin) @ frame, up=frame[2]
    )
    if travels:
        camera.mode = mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM


def _as_written(spec: mujoco.MjSpec) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """Compiled so that bodies keep the order and the frames that they have in the spec."""
    spec = spec.copy()
    spec.compiler.fusestatic = False
    for joint in spec.joints:
        joint.align = False
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_fwdPosition(model, data)
    return model, data


def _robot(model: mujoco.MjModel, data: mujoco.MjData) -> int:
    """The root body of the tree that motors move most."""
    driven = data.moment_colind[: data.moment_rownnz.sum()]
    return int(np.bincount(model.body_rootid[model.dof_bodyid[driven]], minlength=1).argmax())
