"""The SO-101, a small arm of The Robot Studio with five joints and one moving jaw.

Dimensions, masses, limits and the figures of its STS3215 servos are those published in MuJoCo
Menagerie. The jaws are boxes that follow the real ones' inner faces.
"""

import math
from typing import NamedTuple

import mujoco

from surefoot.sim.robots import parts
from surefoot.sim.robots.parts import Inertial, Paint, Vector


class _Link(NamedTuple):
    joint: str
    range: tuple[float, float]
    origin: Vector
    quat: tuple[float, float, float, float]
    inertial: Inertial


_LINKS = {
    "shoulder": _Link(
        "shoulder_pan",
        (-1.91986, 1.91986),
        (0.0388353, 0, 0.0624),
        (0, 0, -1, 0),
        Inertial(0.1, (-0.0308, 0, -0.0253), (8.38e-5, 8.1e-5, 2.4e-5), (0, -1.2e-6, 0)),
    ),
    "upper_arm": _Link(
        "shoulder_lift",
        (-1.74533, 1.74533),
        (-0.0303992, -0.0182778, -0.0542),
        (1, -1, -1, -1),
        Inertial(0.103, (-0.0898, -0.0084, 0.0184), (4.08e-5, 1.473e-4, 1.425e-4), (-2e-5, 0, 0)),
    ),
    "lower_arm": _Link(
        "elbow_flex",
        (-1.69, 1.69),
        (-0.11257, -0.028, 0),
        (1, 0, 0, 1),
        Inertial(0.104, (-0.0981, 0.0032, 0.0183), (2.87e-5, 1.598e-4, 1.453e-4), (7.4e-6, 0, 0)),
    ),
    "wrist": _Link(
        "wrist_flex",
        (-1.65806, 1.65806),
        (-0.1349, 0.0052, 0),
        (1, 0, 0, -1),
        Inertial(0.079, (0, -0.0386, 0.0281), (3.68e-5, 2.54e-5, 2.1e-5), (0, 0, 3.6e-6)),
    ),
    "hand": _Link(
        "wrist_roll",
        (-2.74385, 2.74385),
        (0, -0.0611, 0.0181),
        (0.0172091, -0.0172091, 0.706897, 0.706897),
        # With the 12 g of the camera's mount.
        Inertial(0.099, (0, 0.0063, -0.0264), (5.9e-5, 4.8e-5, 6.3e-5), (0, -5.7e-6, 0)),
    ),
    "jaw": _Link(
        "gripper",
        (-0.17453, 1.74533),
        (0.0202, 0.0188, -0.0234),
        (1, 1, 0, 0),
        Inertial(0.012, (-0.0016, -0.03, 0.0193), (6.6e-6, 1.9e-6, 5.3e-6), (-3.2e-7, 0, 0)),
    ),
}
_YELLOW, _BLACK = Paint((0.98, 0.78, 0.14)), Paint((0.11, 0.11, 0.12))


def build() -> mujoco.MjSpec:
    """The arm at the origin, with a position servo on each joint."""
    spec = parts.new_spec("so101")
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    links = [spec.worldbody.add_body(name="base")]
    for name, link in _LINKS.items():
        links.append(parts.add_link(links[-1], name, link.origin, link.inertial))
        links[-1].quat = link.quat
        joint = links[-1].add_joint(name=link.joint, range=link.range)
        joint.armature, joint.frictionloss, joint.damping[0] = 0.028, 0.052, 0.6
        parts.add_servo(spec, joint, 998.22, 2.731, 2.94)
    _draw(*links[:-2])
    _add_jaws(*links[-2:])
    return spec


def _draw(*links: mujoco.MjsBody) -> None:
    base, shoulder, upper_arm, lower_arm, wrist = links
    _YELLOW.box(base, (0.015, 0, 0.008), (0.042, 0.052, 0.008))
    _YELLOW.box(base, (0.005, 0, 0.04), (0.026, 0.024, 0.028))
    _BLACK.box(base, (0.03, 0, 0.045), (0.022, 0.012, 0.017))
    _YELLOW.box(shoulder, (-0.018, 0, -0.012), (0.03, 0.022, 0.014))
    _BLACK.box(shoulder, (-0.0304, 0, -0.042), (0.012, 0.017, 0.023))
    _YELLOW.box(upper_arm, (-0.056, 0, 0.0182), (0.068, 0.01, 0.026))
    _BLACK.box(upper_arm, (-0.1126, -0.017, 0.0182), (0.012, 0.023, 0.017))
    _YELLOW.box(lower_arm, (-0.048, 0, 0.0182), (0.06, 0.01, 0.026))
    _BLACK.box(lower_arm, (-0.124, 0.005, 0.0182), (0.023, 0.012, 0.017))
    _YELLOW.box(wrist, (0, -0.012, 0.019), (0.011, 0.024, 0.028))
    _BLACK.box(wrist, (0, -0.043, 0.027), (0.012, 0.016, 0.023))


def _add_jaws(hand: mujoco.MjsBody, jaw: mujoco.MjsBody) -> None:
    _YELLOW.solid(hand, (-0.0025, 0, -0.022), (0.0325, 0.015, 0.015))
    finger = _YELLOW.solid(hand, (-0.0175, 0, -0.066), (0.005, 0.008, 0.03))
    finger.quat = (math.cos(0.045), 0, -math.sin(0.045), 0)
    _YELLOW.solid(hand, (-0.011, 0, -0.0992), (0.003, 0.004, 0.005))
    _YELLOW.box(hand, (-0.026, 0, -0.048), (0.008, 0.013, 0.014))
    _YELLOW.box(hand, (-0.0025, 0.028, -0.03), (0.014, 0.014, 0.003))
    mount = _BLACK.solid(hand, (-0.001, 0.06, -0.04), (0.021, 0.021, 0.003))
    mount.quat = (math.cos(0.275), -math.sin(0.275), 0, 0)
    _YELLOW.box(jaw, (0, -0.008, 0.019), (0.01, 0.016, 0.017))
    _YELLOW.solid(jaw, (-0.003, -0.046, 0.01875), (0.006, 0.025, 0.008))
    _YELLOW.solid(jaw, (-0.009, -0.0765, 0.01875), (0.0033, 0.005, 0.004))
