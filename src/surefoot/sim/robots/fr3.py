"""The Franka Research 3 arm.

Dimensions, masses and limits are Franka Robotics', as published in MuJoCo Menagerie, which is
also the source of the home pose, the servo gains and the figures for rotors and friction.
"""

import math

import mujoco

from surefoot.sim.robots import parts
from surefoot.sim.robots.parts import Inertial, Paint

HOME = (0.0, 0.0, 0.0, -math.pi / 2, 0.0, math.pi / 2, -math.pi / 4)
# In rad/s. The real arm allows less as a joint nears the end of its range.
SPEED_LIMITS = (2.62, 2.62, 2.62, 2.62, 5.26, 4.18, 5.26)

# Modified Denavit-Hartenberg parameters: a, d, and alpha in quarter turns.
_FRAMES = (
    (0.0, 0.333, 0),
    (0.0, 0.0, -1),
    (0.0, 0.316, 1),
    (0.0825, 0.0, 1),
    (-0.0825, 0.384, -1),
    (0.0, 0.0, 1),
    (0.088, 0.0, 1),
)
FLANGE_OFFSET = 0.107

_RANGES = (
    (-2.7437, 2.7437),
    (-1.7837, 1.7837),
    (-2.9007, 2.9007),
    (-3.0421, -0.1518),
    (-2.8065, 2.8065),
    (0.5445, 4.5169),
    (-3.0159, 3.0159),
)
_TORQUE_LIMITS = (87, 87, 87, 87, 12, 12, 12)
_ROTOR_INERTIAS = (0.195, 0.195, 0.195, 0.195, 0.074, 0.074, 0.074)
_DRY_FRICTIONS = (1.137, 1.137, 1.137, 1.137, 0.763, 0.44, 0.248)
_VISCOUS_FRICTION = 0.21
_SERVO_KP = (4500, 4500, 3500, 3500, 2000, 2000, 2000)
_SERVO_KD = (450, 450, 350, 350, 200, 200, 200)

_LINKS = (
    Inertial(
        mass=2.92747,
        centre=(4.128e-7, -0.0181251, -0.0386036),
        moments=(0.0239273, 0.0224821, 0.0063501),
        products=(1.33173e-5, -1.14051e-4, -1.99503e-3),
    ),
    Inertial(
        mass=2.93554,
        centre=(0.00318289, -0.0743222, 0.00881461),
        moments=(0.0419389, 0.0251452, 0.0617021),
        products=(2.02601e-4, 4.07778e-3, -4.22523e-3),
    ),
    Inertial(
        mass=2.2449,
        centre=(0.0407016, -0.00482006, -0.0289731),
        moments=(0.0241014, 0.0197405, 0.0190445),
        products=(2.40468e-3, -2.85627e-3, -2.10421e-3),
    ),
    Inertial(
        mass=2.6156,
        centre=(-0.0459101, 0.0630493, -0.00851879),
        moments=(0.03453, 0.0288817, 0.0412547),
        products=(0.0132255, 0.0101514, -9.76307e-4),
    ),
    Inertial(
        mass=2.32712,
        centre=(-0.00160396, 0.0292536, -0.0972966),
        moments=(0.0516103, 0.0478773, 0.0164237),
        products=(-5.71518e-3, -3.56732e-3, 0.010674),
    ),
    Inertial(
        mass=1.81704,
        centre=(0.0597131, -0.0410295, -0.0101693),
        moments=(0.00541232, 0.0140583, 0.0160808),
        products=(6.19345e-3, 1.42192e-3, -1.31407e-3),
    ),
    Inertial(
        mass=0.627143,
        centre=(0.00452258, 0.00862619, -0.0161633),
        moments=(2.10924e-4, 1.77186e-4, 5.9932e-5),
        products=(-2.4333e-5, 4.56448e-5, 8.74408e-5),
    ),
)

_WHITE = Paint((0.93, 0.93, 0.92))
_BLACK = Paint((0.11, 0.11, 0.12))
_STEEL = Paint((0.62, 0.64, 0.67))


def build() -> mujoco.MjSpec:
    """The arm at the origin, with a position servo on each joint. Nothing on it collides."""
    spec = parts.new_spec("fr3")
    # The servos are too stiff for an explicit integrator.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    links = add_links(spec, "fr3_link", _LINKS)
    for index, link in enumerate(links[1:]):
        _add_servo_joint(spec, link, index)
    links[-1].add_site(name="attachment_site", pos=(0, 0, FLANGE_OFFSET), group=parts.MARKER_GROUP)
    return spec


def add_links(
    spec: mujoco.MjSpec, prefix: str, inertials: tuple[Inertial, ...]
) -> list[mujoco.MjsBody]:
    """The base and seven links, without joints. The Panda has the same."""
    links = [spec.worldbody.add_body(name=f"{prefix}0")]
    for index, (a, d, quarter_turns) in enumerate(_FRAMES):
        alpha = quarter_turns * math.pi / 2
        origin = (a, -d * math.sin(alpha), d * math.cos(alpha))
        link = parts.add_link(links[-1], f"{prefix}{index + 1}", origin, inertials[index])
        link.quat = (math.cos(alpha / 2), math.sin(alpha / 2), 0, 0)
        links.append(link)
    _draw(links)
    return links


def _add_servo_joint(spec: mujoco.MjSpec, link: mujoco.MjsBody, index: int) -> None:
    joint = link.add_joint(
        name=f"fr3_joint{index + 1}",
        range=_RANGES[index],
        armature=_ROTOR_INERTIAS[index],
        frictionloss=_DRY_FRICTIONS[index],
    )
    joint.damping[0] = _VISCOUS_FRICTION
    parts.add_servo(spec, joint, _SERVO_KP[index], _SERVO_KD[index], _TORQUE_LIMITS[index])


def _draw(links: list[mujoco.MjsBody]) -> None:
    base, column, shoulder, upper_arm, elbow, forearm, wrist, flange = links

    _BLACK.cylinder(base, (0, 0, 0), (0, 0, 0.014), 0.092)
    _WHITE.cylinder(base, (0, 0, 0.014), (0, 0, 0.05), 0.085)
    _WHITE.ellipsoid(base, (0, 0, 0.05), (0.085, 0.085, 0.05))
    _WHITE.box(base, (-0.085, 0, 0.033), (0.06, 0.055, 0.033))
    _WHITE.cylinder(base, (0, 0, 0.05), (0, 0, 0.14), 0.057)

    _BLACK.cylinder(column, (0, 0, -0.196), (0, 0, -0.185), 0.058)
    _WHITE.capsule(column, (0, 0, -0.19), (0, 0, -0.14), 0.056)
    _WHITE.capsule(column, (0, 0, -0.14), (0, -0.066, 0), 0.056)
    _WHITE.capsule(column, (0, -0.066, 0), (0, 0.066, 0), 0.057)

    _BLACK.cylinder(shoulder, (0, 0, -0.005), (0, 0, 0.005), 0.059)
    _WHITE.capsule(shoulder, (0, 0, 0.066), (0, -0.14, 0), 0.056)
    _WHITE.capsule(shoulder, (0, -0.14, 0), (0, -0.21, 0), 0.056)

    _BLACK.cylinder(upper_arm, (0, 0, -0.126), (0, 0, -0.116), 0.058)
    _WHITE.capsule(upper_arm, (0, 0, -0.098), (0.0825, 0.054, 0), 0.054)
    _WHITE.capsule(upper_arm, (0.0825, 0.054, 0), (0.0825, -0.054, 0), 0.055)

    _BLACK.cylinder(elbow, (0, 0, -0.005), (0, 0, 0.005), 0.057)
    _WHITE.capsule(elbow, (0, 0, 0.054), (-0.0825, 0.098, 0), 0.054)
    _WHITE.capsule(elbow, (-0.0825, 0.098, 0), (-0.0825, 0.17, 0), 0.055)

    _BLACK.cylinder(forearm, (0, 0, -0.265), (0, 0, -0.255), 0.057)
    _WHITE.capsule(forearm, (0, 0.008, -0.212), (0, 0.072, -0.11), 0.038)
    _WHITE.capsule(forearm, (0, 0.072, -0.11), (0, 0.082, 0), 0.038)
    _WHITE.capsule(forearm, (0, 0.078, 0), (0, 0.005, 0), 0.048)

    _BLACK.cylinder(wrist, (0, 0, -0.02), (0, 0, -0.012), 0.05)
    _WHITE.capsule(wrist, (0, 0, 0.006), (0.088, 0.008, 0), 0.043)
    _WHITE.cylinder(wrist, (0.088, -0.052, 0), (0.088, 0.066, 0), 0.044)
    _BLACK.cylinder(wrist, (0.088, 0.066, 0), (0.088, 0.074, 0), 0.04)  # keypad

    _BLACK.cylinder(flange, (0, 0, 0.052), (0, 0, 0.06), 0.045)
    _WHITE.cylinder(flange, (0, 0, 0.06), (0, 0, 0.094), 0.044)
    _BLACK.capsule(flange, (0, 0, 0.077), (0.052, 0.052, 0.077), 0.014)  # guiding grip
    _STEEL.cylinder(flange, (0, 0, 0.094), (0, 0, FLANGE_OFFSET), 0.0315)
