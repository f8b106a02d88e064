"""Robot files as users bring them, made from the embedded robots."""

import struct
from xml.etree import ElementTree

import mujoco
import numpy as np


def as_xml(spec):
    spec.compile()
    return ElementTree.fromstring(spec.to_xml())


def numbers(element, key, default=""):
    return np.array(element.get(key, default).split(), float)


def put(element, key, values):
    element.set(key, " ".join(map(str, np.ravel(values))))


def disguised(robot, size):
    """Scaled, with meaningless names, its limbs in reverse, every third axis flipped, no keyframe.

    Returns the XML, and for each new joint name the old one and the sign between them.
    """
    root, joints = as_xml(robot.build()), {}
    for keyframe in root.findall("keyframe"):
        root.remove(keyframe)
    powers = {
        "pos": 1,
        "size": 1,
        "mass": 3,
        "diaginertia": 5,
        "armature": 5,
        "actuatorfrcrange": 4,
    }
    for count, element in enumerate(root.find("worldbody").iter()):
        for key in powers.keys() & element.keys():
            put(element, key, numbers(element, key) * size ** powers[key])
        name = element.get("name")
        if name:
            element.set("name", f"部品{count}")
        if element.tag == "joint" and name:
            sign = -1 if len(joints) % 3 == 0 else 1
            put(element, "axis", sign * numbers(element, "axis", "0 0 1"))
            put(element, "range", np.sort(sign * numbers(element, "range")))
            joints[element.get("name")] = name, sign
    for body in root.iter("body"):
        limbs = body.findall("body")
        body[:] = [child for child in body if child not in limbs] + limbs[::-1]
    return ElementTree.tostring(root, "unicode"), joints


def write_urdf(spec, package):
    """With package:// paths, DAE visuals, a massless root, mesh feet, and no floating joint."""
    model, text = spec.compile(), ['<?xml version="1.0"?>\n<robot name="dog"><link name="root"/>']
    (package / "meshes").mkdir(parents=True)
    (package / "meshes/foot.STL").write_bytes(_octahedron(0.023))

    def words(values):
        return " ".join(map(str, values))

    for body in map(model.body, range(1, model.nbody)):
        frame = np.zeros((3, 3))
        mujoco.mju_quat2Mat(frame.reshape(9), body.iquat)
        inertia = frame @ np.diag(body.inertia) @ frame.T
        entries = (
            f'i{"xyz"[a]}{"xyz"[b]}="{inertia[a, b]}"' for a in range(3) for b in range(a, 3)
        )
        text += [
            f'<link name="{body.name}"><inertial><origin xyz="{words(body.ipos)}"/>',
            f'<mass value="{body.mass[0]}"/><inertia {words(entries)}/></inertial><visual>',
            '<geometry><mesh filename="package://dog/meshes/absent.dae"/></geometry></visual>',
        ]
        for geom in np.flatnonzero((model.geom_bodyid == body.id) & (model.geom_conaffinity > 0)):
            text += [
                f'<collision><origin xyz="{words(model.geom_pos[geom])}"/><geometry>',
                '<mesh filename="package://dog/meshes/foot.STL"/></geometry></collision>',
            ]
        text.append(f'</link><joint name="{body.name}_joint" ')
        if body.id == 1:
            text.append('type="fixed"><parent link="root"/>')
        else:
            joint = model.joint(body.jntadr[0])
            text += [
                f'type="revolute"><parent link="{model.body(body.parentid[0]).name}"/>',
                f'<origin xyz="{words(body.pos)}"/><axis xyz="{words(joint.axis)}"/>',
                f'<limit lower="{joint.range[0]}" upper="{joint.range[1]}" velocity="30" ',
                f'effort="{model.jnt_actfrcrange[joint.id, 1]}"/>',
            ]
        text.append(f'<child link="{body.name}"/></joint>\n')
    (file := package / "urdf" / "dog.URDF").parent.mkdir()
    file.write_text("".join([*text, "</robot>"]), "utf-8-sig", newline="\r\n")
    return file


def _octahedron(radius):
    faces = [np.diag([x, y, z])[:: x * y * z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
    rows = (struct.pack("<12fH", 0, 0, 0, *radius * face.ravel(), 0) for face in faces)
    return bytes(80) + struct.pack("<I", len(faces)) + b"".join(rows)


def arm_urdf(*, mimic):
    """Six joints, and two fingers that slide opposite ways. Nothing has a motor."""
    lengths, axes = (0.1, 0.05, 0.3, 0.3, 0.04, 0.06), ("0 0 1", *["0 1 0"] * 3, "1 0 0", "0 0 1")

    def link(name, size, place):
        inertia = 'ixx=".002" iyy=".002" izz=".002" ixy="0" ixz="0" iyz="0"'
        return (
            f'<link name="{name}"><inertial><mass value=".3"/><inertia {inertia}/></inertial>'
            f'<collision><origin xyz="{place}"/><geometry><box size="{size}"/></geometry>'
            "</collision></link>"
        )

    def joint(name, kind, parent, child, z, axis, limits, more=""):
        return (
            f'<joint name="{name}" type="{kind}"><parent link="{parent}"/><child link="{child}"/>'
            f'<origin xyz="0 0 {z}"/><axis xyz="{axis}"/><limit {limits} effort="40" velocity="2"/>'
            f"{more}</joint>"
        )

    text = link("l0", ".1 .1 .05", "0 0 .025")
    for i, (length, axis) in enumerate(zip(lengths, axes, strict=True)):
        text += link(f"l{i + 1}", ".04 .04 .04", "0 0 0")
        text += joint(
            f"j{i}", "revolute", f"l{i}", f"l{i + 1}", length, axis, 'lower="-2.6" upper="2.6"'
        )
    for name, side, limits in (
        ("a", 1, 'lower="0" upper=".045"'),
        ("b", -1, 'lower="-.045" upper="0"'),
    ):
        tie = '<mimic joint="a" multiplier="-1"/>' * (mimic and name == "b")
        text += link(name, ".02 .01 .07", f"0 {side * 0.005} .035")
        text += joint(name, "prismatic", "l6", name, 0.03, "0 1 0", limits, tie)
    return f'<robot name="arm">{text}</robot>'
