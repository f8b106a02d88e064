"""Takes an arm out of the scene that its file has it in."""

from typing import Any

import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.sim.robots.arms.gripper import ancestors
from surefoot.sim.robots.reading.source import compile_model, name_bodies

# What the picking scene adds, by kind.
_TAKEN_NAMES = {
    "body": ["box"],
    "joint": ["box"],
    "geom": ["box", "floor"],
    "material": ["tiles"],
    "texture": ["tiles", "sky"],
}


def isolate(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Leave only the tree with the most joints, and move its base to the origin."""
    require(spec.joints, "It has no joints, so it cannot move.")
    name_bodies(spec)
    for index, joint in enumerate(spec.joints):
        joint.name = joint.name or f"unnamed_joint{index}"
    world = spec.worldbody
    root = max(world.bodies, key=lambda body: len(body.find_all("joint")))
    require(
        not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in root.joints),
        f"Its base, {root.name!r}, has a free joint. An arm that picks is fixed to the floor.",
    )
    others = [body for body in world.bodies if body.name != root.name]
    for group in ("keys", "sensors", "pairs", "lights"):
        for element in getattr(spec, group):
            spec.delete(element)
    for element in (*others, *world.geoms, *world.cameras):
        spec.delete(element)
    _move_to_the_origin(spec, root)
    _delete_unused_assets(spec)
    _clear_settings(spec)
    for kind, names in _TAKEN_NAMES.items():
        for name in names:
            require(
                getattr(spec, kind)(name) is None,
                f"It has a {kind} named {name!r}, as the task's scene does. Rename it.",
            )
    return compile_model(spec)


def _move_to_the_origin(spec: mujoco.MjSpec, root: mujoco.MjsBody) -> None:
    """The base is the body that carries the first joint's. A table under it is left out."""
    model = compile_model(spec)
    data, first = mujoco.MjData(model), model.jnt_bodyid[0]
    mujoco.mj_kinematics(model, data)
    base, *furniture = ancestors(model, first)[1:] or [0]
    origin = data.xpos[base] if base else data.xanchor[0] * (1, 1, 0)
    root.set_frame(spec.worldbody.add_frame())
    root.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    root.pos, root.quat = data.body(root.name).xpos - origin, data.body(root.name).xquat
    for body in furniture:
        for geom in spec.body(model.body(body).name).geoms:
            spec.delete(geom)


def _delete_unused_assets(spec: mujoco.MjSpec) -> None:
    compile_model(spec)  # which names the assets after their files
    shown = {element.material for element in (*spec.geoms, *spec.sites, *spec.tendons)}
    for material in [material for material in spec.materials if material.name not in shown]:
        spec.delete(material)
    drawn = {name for material in spec.materials for name in material.textures} - {""}
    for texture in [texture for texture in spec.textures if texture.name not in drawn]:
        spec.delete(texture)


def _clear_settings(spec: mujoco.MjSpec) -> None:
    """Or the floor, the box and the motors would inherit the file's defaults and options."""
    blank, option = mujoco.MjSpec(), spec.option
    if option.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY or not np.any(option.gravity):
        for body in spec.bodies[1:]:
            body.gravcomp = 1
    blank.option.cone, blank.option.impratio = option.cone, option.impratio
    _copy_settings(blank.option, option)
    for kind in ("geom", "joint", "site", "camera", "light", "material", "actuator"):
        _copy_settings(getattr(blank.default, kind), getattr(spec.default, kind))
    spec.compiler.autolimits, spec.compiler.discardvisual = True, False


def _copy_settings(source: Any, target: Any) -> None:
    for name, member in vars(type(source)).items():
        if isinstance(member, property) and member.fset and name not in ("name", "classname"):
            setattr(target, name, getattr(source, name))
