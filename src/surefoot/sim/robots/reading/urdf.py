"""Reads URDF as vendors publish it, and as its specification says where MuJoCo differs."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.sim.robots.reading.meshes import hull_of
from surefoot.sim.robots.reading.packages import find_file

# Shares of the robot's mass: below this a link is a mere frame, and a massless one gets that.
_DUMMY_MASS, _LEAST_MASS = 0.01, 1e-5
_DENSITY = 1000.0  # of the ball that stands in for an impossible inertia


@dataclasses.dataclass
class Extras:
    """What a URDF says, or fails to say, that MuJoCo's model has no place for."""

    is_urdf: bool = False
    speed_limits: dict[str, float] = dataclasses.field(default_factory=dict)
    lost_meshes: dict[str, str] = dataclasses.field(default_factory=dict)
    """For each link with a collision mesh that was left out, the mesh and why."""
    guesses: list[str] = dataclasses.field(default_factory=list)


def read(robot: ElementTree.Element, file: Path) -> tuple[mujoco.MjSpec, Extras]:
    extras = Extras(is_urdf=True)
    _complete_joints(robot, extras)
    hulls = _load_meshes(robot, file, extras)
    for own_settings in robot.findall("mujoco"):
        robot.remove(own_settings)
    # With fusestatic, the root link would become part of the world.
    settings = {"fusestatic": "false", "discardvisual": "false", "balanceinertia": "true"}
    settings["inertiafromgeom"] = "false"  # a link with no <inertial> weighs nothing
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", settings)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"))
    for mesh in spec.meshes:
        mesh.uservert, mesh.file = hulls[mesh.file].ravel(), ""
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    _mend_inertias(spec, extras)
    _choose_collisions(spec)
    return spec, extras


def _complete_joints(robot: ElementTree.Element, extras: Extras) -> None:
    unlimited = []
    for joint in robot.findall("joint"):
        name, limit = joint.get("name", ""), joint.find("limit")
        if joint.get("type") == "fixed":
            continue
        if joint.find("axis") is None:
            ElementTree.SubElement(joint, "axis", xyz="1 0 0")
        if limit is None:
            continue
        lower, upper, effort, speed = (
            _number(limit, key, name) for key in ("lower", "upper", "effort", "velocity")
        )
        limit.attrib = {"effort": repr(effort)} if effort > 0 else {}
        if speed > 0:
            extras.speed_limits[name] = speed
        if joint.get("type") == "continuous":
            continue
        require(
            lower <= upper and (joint.get("type") != "revolute" or max(lower, -upper) < 2 * np.pi),
            f"The range of {name!r} is {lower:g} to {upper:g}. Give the lower end first, in rad.",
        )
        if lower == upper == 0:  # as CAD exporters leave it
            unlimited.append(name)
        else:
            limit.attrib |= {"lower": repr(lower), "upper": repr(upper)}
    if unlimited:
        extras.guesses.append(f"{listed(unlimited)} had no range, so any angle is allowed")


def _number(limit: ElementTree.Element, key: str, joint: str) -> float:
    try:
        return float(limit.get(key, 0))
    except ValueError:
        raise InputError(
            f"The limit of {joint!r} has {key}={limit.get(key)!r}, which is no number. Correct it."
        ) from None


def _load_meshes(robot: ElementTree.Element, file: Path, extras: Extras) -> dict[str, np.ndarray]:
    """Give each mesh a name of its own, and keep visuals only for links that need them."""
    compiler, read_hull = robot.find("mujoco/compiler"), functools.cache(hull_of)
    hulls: dict[str, np.ndarray] = {}
    folder = "" if compiler is None else compiler.get("meshdir", "")

    def problem_of(shape: ElementTree.Element) -> str | None:
        if (mesh := shape.find("geometry/mesh")) is None:
            return None
        name = mesh.get("filename", "")
        if (found := find_file(name, file, folder)) is None:
            return f"{name}, which is in no folder above the file"
        if (hull := read_hull(found)) is None:
            return f"{name}, in which no mesh can be read"
        mesh.set("filename", key := f"mesh{len(hulls)}.stl")
        hulls[key] = hull
        return None

    for link in robot.findall("link"):
        for collision in link.findall("collision"):
            if problem := problem_of(collision):
                extras.lost_meshes[link.get("name", "")] = problem
                link.remove(collision)
        has_collision = link.find("collision") is not None
        for visual in link.findall("visual"):
            visual.attrib.clear()  # a name may be another shape's too
            if has_collision or _is_empty(visual) or problem_of(visual):
                link.remove(visual)
    if extras.lost_meshes:
        links, first = listed(list(extras.lost_meshes)), next(iter(extras.lost_meshes.values()))
        extras.guesses.append(f"{links} lost a collision mesh, such as {first}")
    return hulls


def _is_empty(visual: ElementTree.Element) -> bool:
    """Dummy links have visuals of no size, which MuJoCo would refuse."""
    shape = visual.find("geometry/*")
    if shape is None:
        return True
    sizes = " ".join(shape.get(key, "") for key in ("size", "radius", "length")).split()
    return any(float(size) <= 0 for size in sizes)


def _mend_inertias(spec: mujoco.MjSpec, extras: Extras) -> None:
    total, heavy = sum(body.mass for body in spec.bodies), []
    for body in spec.bodies[1:]:
        if body.joints and not any(part.mass > 0 for part in _welded(body)):
            body.mass = _LEAST_MASS * total
        xx, yy, zz, xy, xz, yz = np.nan_to_num(body.fullinertia)
        moments, axes = np.linalg.eigh([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])
        is_given = not np.isnan(body.fullinertia[0])
        if is_given and _is_possible(*moments) and moments[2] > moments[:2].sum():
            # MuJoCo would give all three their mean.
            moments[2] = 0.9999 * moments[:2].sum()
            body.fullinertia = ((axes * moments) @ axes.T)[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
        if _is_possible(*moments) if is_given else min(body.inertia) > 0:
            continue
        radius = np.cbrt(3 * max(body.mass, 0) / (4 * np.pi * _DENSITY))
        body.inertia = [max(0.4 * body.mass * radius**2, 1e-12) * (body.mass > 0)] * 3
        body.fullinertia, body.explicitinertial = [np.nan] * 6, True
        body.ipos = np.nan_to_num(body.ipos)
        if body.mass > _DUMMY_MASS * total:
            heavy.append(body.name)
    if heavy:
        extras.guesses.append(f"{listed(heavy)} had an impossible inertia, taken as a ball's")


def _is_possible(least: float, middle: float, most: float) -> bool:
    """No body has a moment above the sum of the others, but for a file's rounding errors."""
    return least > 1e-6 * most + 1e-14 and most < 1.1 * (least + middle)


def _choose_collisions(spec: mujoco.MjSpec) -> None:
    """A limb's end with no collision shape collides by its visuals.

    Links collide with the ground alone, since vendors' shapes overlap where ROS never tests them.
    """
    for geom in spec.geoms:
        geom.conaffinity = 0
    ends = [body for body in spec.bodies[1:] if len(body.find_all("joint")) == len(body.joints)]
    for body in [end for end in ends if not any(geom.contype for geom in end.find_all("geom"))]:
        for geom in body.geoms:
            geom.contype = 1


def _welded(body: mujoco.MjsBody) -> Iterator[mujoco.MjsBody]:
    yield body
    for child in body.bodies:
        if not child.joints:
            yield from _welded(child)


def listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
