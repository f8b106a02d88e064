"""Loads MJCF, URDF, xacro or a Menagerie name as a model with one floating-base robot."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import mujoco_menagerie
import numpy as np

from surefoot.core.errors import InputError, require, unknown_name
from surefoot.sim.robots.reading import urdf
from surefoot.sim.robots.reading.packages import expand_xacro

MENAGERIE = "menagerie:"
_MAX_FILE_BYTES = 16 * 2**20
_MAX_BODIES = 500
# Advice for MuJoCo's errors, keyed by words in their messages.
_ADVICE = {
    "mass and inertia": "Give that link a mass and an inertia above zero.",
    "inertia must": "Correct that link's inertia.",
    "opening file": "Put that file there, or correct its path.",
}


@dataclasses.dataclass(frozen=True)
class Source:
    spec: mujoco.MjSpec
    model: mujoco.MjModel
    base: int
    keyframe: dict[str, np.ndarray]
    """The named joints' positions in the file's first keyframe; empty if it has none."""
    extras: urdf.Extras


@contextlib.contextmanager
def naming(file: Path | str) -> Iterator[None]:
    """Prefix the file's name to any InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def locate(name: str) -> Path:
    if not name.lower().startswith(MENAGERIE):
        return Path(name).expanduser().absolute()
    robot = name[len(MENAGERIE) :].lower()
    if robot not in mujoco_menagerie.names():
        raise unknown_name("Menagerie robot", robot, mujoco_menagerie.names())
    try:
        return mujoco_menagerie.get(robot).xml()
    except mujoco_menagerie.MenagerieError as error:
        raise InputError(
            f"Cannot get {name} ({error}). Without a network, set MENAGERIE_ROOT to a copy of it."
        ) from None


def open_source(file: Path, *, is_trusted: bool = True) -> Source:
    return source_of(*parse_model(file, is_trusted=is_trusted))


def source_of(spec: mujoco.MjSpec, extras: urdf.Extras | None = None) -> Source:
    _require_few(len(spec.bodies))
    require(spec.joints, "It has no joints, so it cannot move.")
    root = max(spec.worldbody.bodies, key=lambda body: len(body.find_all("joint")))
    name_bodies(spec)
    model = compile_model(spec)
    keyframe = {}
    if model.nkey:
        positions = np.split(model.key_qpos[0], model.jnt_qposadr[1:])
        keyframe = {joint.name: positions[joint.id] for joint in spec.joints}
    if not any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in root.joints):
        require(
            model.body_dofnum[root.id] in (0, 6),
            f"Its base, {root.name!r}, is jointed to the world. Give it a free joint, or none.",
        )
        names = {joint.name for joint in root.joints}
        drivers = [actuator for actuator in spec.actuators if actuator.target in names]
        gone = {element.name for element in (*root.joints, *drivers)} - {""}
        sensors = [sensor for sensor in spec.sensors if sensor.objname in gone]
        for element in (*spec.keys, *sensors, *drivers, *root.joints):
            spec.delete(element)
        root.add_freejoint()
        model = compile_model(spec)
    return Source(spec, model, root.id, keyframe, extras or urdf.Extras())


def name_bodies(spec: mujoco.MjSpec) -> None:
    """A sheet refers to bodies by name, so one with none is named after its place in the file."""
    taken = {body.name for body in spec.bodies}
    for index, body in enumerate(spec.bodies):
        if not body.name and f"body{index}" not in taken:
            body.name = f"body{index}"


def _require_few(bodies: int) -> None:
    require(bodies <= _MAX_BODIES, f"It has {bodies:,} bodies, and a robot may have {_MAX_BODIES}.")


def parse_model(file: Path, *, is_trusted: bool = True) -> tuple[mujoco.MjSpec, urdf.Extras | None]:
    require(file.is_file(), "There is no such file. Check the path.")
    require(
        file.stat().st_size <= _MAX_FILE_BYTES, "It is over 16 MB, far more than a robot takes."
    )
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, OSError, LookupError, ValueError) as error:
        raise InputError(f"It cannot be read as XML ({error}). Give MJCF or URDF.") from None
    require(root.tag in ("mujoco", "robot"), f"It holds a <{root.tag}>. Give MJCF or URDF.")
    is_xacro = any("xacro" in element.tag for element in root.iter())
    if is_xacro or file.suffix.lower() == ".xacro":
        require(is_trusted, "It is xacro, which runs code. If you trust it, name it with --robot.")
        root = expand_xacro(file)
    # Before MuJoCo sees it, which takes minutes over so many.
    _require_few(sum(element.tag in ("link", "body") for element in root.iter()))
    with _explain_mujoco_errors():
        if root.tag == "robot":
            require(root.find("joint") is not None, "It has no joints, so it cannot move.")
            return urdf.read(root, file)
        if file.suffix == ".xml":
            return mujoco.MjSpec.from_file(str(file)), None
        # MuJoCo goes by the suffix, but includes a file of any name.
        scene = ElementTree.Element("mujoco", model=root.get("model", file.stem))
        ElementTree.SubElement(scene, "include", file=str(file))
        spec = mujoco.MjSpec.from_string(ElementTree.tostring(scene, "unicode"))
        spec.modelfiledir = f"{file.parent}/"
        return spec, None


def compile_model(spec: mujoco.MjSpec) -> mujoco.MjModel:
    spec.compiler.fusestatic = spec.compiler.alignfree = False
    with _explain_mujoco_errors():
        return spec.compile()


@contextlib.contextmanager
def _explain_mujoco_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        reason = ", ".join(str(error).removeprefix("Error: ").strip().splitlines())
        advice = next((text for words, text in _ADVICE.items() if words in reason), "Correct that.")
        raise InputError(f"MuJoCo refuses it ({reason}). {advice}") from None
