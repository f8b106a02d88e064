"""What the picking task needs to know of an arm."""

import dataclasses
from collections.abc import Callable

import mujoco

GRASP_SITE = "grasp"
WRIST_CAMERA = "wrist"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arm:
    """The description of an arm with a gripper. `read_arm` infers one from a model.

    The base is at the origin, and lengths are in m. The model's site `grasp` lies between the
    fingers, with z along the fingers and y across their gap. The hand carries the camera `wrist`.
    """

    build: Callable[[], mujoco.MjSpec] = dataclasses.field(repr=False)
    """Builds the arm alone, without motors. Only the hand and the fingers collide."""
    joints: tuple[str, ...]
    """The joints that move the hand, in order from the base."""
    gripper: tuple[str, ...]
    """The gripper's joints that have a motor."""
    kp: tuple[float, ...]
    """The stiffness of each of `joints` and then of `gripper`."""
    kd: tuple[float, ...]
    """The damping of each joint, in the order of `kp`."""
    home: tuple[float, ...]
    """The positions of `joints` that hold the hand well above the middle of `area`."""
    opened: tuple[float, ...]
    """The positions of `gripper` that leave room around the box."""
    closed: tuple[float, ...]
    """The positions of `gripper` that close the fingers."""
    gap: float
    """The distance between the fingertips, when the gripper is `opened`."""
    length: float
    """The length along the arm, from the base to the site `grasp`."""
    passive_pose: tuple[tuple[str, tuple[float, ...]], ...]
    """The name and the position, with the gripper open, of each joint that has no motor."""
    fingertip: float
    """How far the fingers reach beyond the site."""
    box: tuple[float, float, float]
    """The sides of a box that suits the gripper."""
    area: tuple[float, float, float, float]
    """The lowest and highest x, and y, of a part of the floor that the hand reaches from above."""
    heights: tuple[float, float]
    """The lowest and highest goal above that area."""
    guesses: tuple[str, ...] = ()
    """What the arm's file left open, for a run to warn of."""
