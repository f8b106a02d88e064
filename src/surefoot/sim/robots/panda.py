"""The Franka Emika Panda with its hand.

Dimensions, masses and limits are Franka's, as published in MuJoCo Menagerie, whose MJX variant is
also the source of the servo gains, the joints' damping and the fingers' pads.
"""

import math

import mujoco

from surefoot.sim.robots import fr3, parts
from surefoot.sim.robots.parts import Inertial, Paint

_RANGES = (
    (-2.8973, 2.8973),
    (-1.7628, 1.7628),
    (-2.8973, 2.8973),
    (-3.0718, -0.0698),
    (-2.8973, 2.8973),
    (-0.0175, 3.7525),
    (-2.8973, 2.8973),
)
_TORQUE_LIMITS = (87, 87, 87, 87, 12, 12, 12)
_DAMPINGS = (40, 40, 40, 40, 2, 2, 2)
_SERVO_KP = (1000, 1000, 750, 750, 300, 300, 300)
_SERVO_KD = (20, 20, 4, 4, 2, 2, 2)
_ROTOR_INERTIA = 0.1

_LINKS = (
    Inertial(
        mass=4.970684,
        centre=(0.003875, 0.002081, -0.04762),
        moments=(0.70337, 0.70661, 0.009117),
        products=(-1.39e-4, 6.772e-3, 0.019169),
    ),
    Inertial(
        mass=0.646926,
        centre=(-0.003141, -0.02872, 0.003495),
        moments=(0.007962, 0.02811, 0.025995),
        products=(-3.925e-3, 0.010254, 7.04e-4),
    ),
    Inertial(
        mass=3.228604,
        centre=(0.027518, 0.039252, -0.066502),
        moments=(0.037242, 0.036155, 0.01083),
        products=(-4.761e-3, -0.011396, -0.012805),
    ),
    Inertial(
        mass=3.587895,
        centre=(-0.05317, 0.104419, 0.027454),
        moments=(0.025853, 0.019552, 0.028323),
        products=(7.796e-3, -1.332e-3, 8.641e-3),
    ),
    Inertial(
        mass=1.225946,
        centre=(-0.011953, 0.041065, -0.038437),
        moments=(0.035549, 0.029474, 0.008627),
        products=(-2.117e-3, -4.037e-3, 2.29e-4),
    ),
    Inertial(
        mass=1.666555,
        centre=(0.060149, -0.014117, -0.010517),
        moments=(0.001964, 0.004354, 0.005433),
        products=(1.09e-4, -1.158e-3, 3.41e-4),
    ),
    Inertial(
        mass=0.735522,
        centre=(0.010517, -0.004252, 0.061597),
        moments=(0.012516, 0.010027, 0.004815),
        products=(-4.28e-4, -1.196e-3, -7.41e-4),
    ),
)
_HAND = Inertial(0.73, (-0.01, 0, 0.03), (0.001, 0.0025, 0.0017), (0, 0, 0))
_FINGER = Inertial(0.015, (0, 0, 0), (2.375e-6, 2.375e-6, 7.5e-7), (0, 0, 0))

_WHITE, _GREY = Paint((0.93, 0.93, 0.92)), Paint((0.25, 0.25, 0.26))


def build() -> mujoco.MjSpec:
    """The arm at the origin, with position servos. One of them moves both fingers."""
    spec = parts.new_spec("panda")
    links = fr3.add_links(spec, "link", _LINKS)
    for index, link in enumerate(links[1:]):
        joint = link.add_joint(name=f"joint{index + 1}", range=_RANGES[index])
        joint.armature, joint.damping[0] = _ROTOR_INERTIA, _DAMPINGS[index]
        parts.add_servo(spec, joint, _SERVO_KP[index], _SERVO_KD[index], _TORQUE_LIMITS[index])

    hand = parts.add_link(links[-1], "hand", (0, 0, fr3.FLANGE_OFFSET), _HAND)
    hand.quat = (math.cos(math.pi / 8), 0, 0, -math.sin(math.pi / 8))
    _WHITE.capsule(hand, (0, -0.072, 0.028), (0, 0.072, 0.028), 0.03)
    _WHITE.solid(hand, (0, 0, 0.046), (0.02, 0.098, 0.02))
    left, right = _add_finger(hand, "left", 1), _add_finger(hand, "right", 2)
    right.parent.quat = (0, 0, 0, 1)
    parts.add_servo(spec, left, 350, 10, 200)
    tie = spec.add_equality(
        type=mujoco.mjtEq.mjEQ_JOINT,
        name1=left.name,
        name2=right.name,
        solref=(0.005, 1),
        solimp=(0.95, 0.99, 0.001, 0.5, 2),
    )
    tie.data[:5] = 0, 1, 0, 0, 0
    return spec


def _add_finger(hand: mujoco.MjsBody, side: str, number: int) -> mujoco.MjsJoint:
    finger = parts.add_link(hand, f"{side}_finger", (0, 0, 0.0584), _FINGER)
    _WHITE.box(finger, (0, 0.0165, 0.02), (0.01, 0.008, 0.02))
    _GREY.solid(finger, (0, 0.00758, 0.04525), (0.00875, 0.0076, 0.00825))
    joint = finger.add_joint(
        name=f"finger_joint{number}",
        type=mujoco.mjtJoint.mjJNT_SLIDE,
        axis=(0, 1, 0),
        range=(0, 0.04),
        armature=_ROTOR_INERTIA,
    )
    joint.damping[0] = 10
    return joint
