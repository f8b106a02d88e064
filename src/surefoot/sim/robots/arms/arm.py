"""What the picking task needs to know of an arm."""

import dataclasses
from collections.abc import Callable

import mujoco

GRASP_SITE = "grasp"
WRIST_CAMERA = "wrist"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Arm:
    """An arm with a gripper. Its base is at the origin, and lengths are in m.

    The model's site `grasp` lies between the fingers, with z along them and y across their gap.
    The hand carries the camera `wrist`.
    """

    build: Callable[[], mujoco.MjSpec] = dataclasses.field(repr=False)
    """Gives the arm alone, without motors. Only its hand and fingers collide."""
    joints: tuple[str, ...]
    """Those that move the hand, from the base on."""
    gripper: tuple[str, ...]
    """The gripper's joints that have a motor."""
    kp: tuple[float, ...]
    """For `joints` and then `gripper`."""
    kd: tuple[float, ...]
    home: tuple[float, ...]
    """The positions of `joints` that hold the hand well above the middle of `area`."""
    opened: tuple[float, ...]
    """The positions of `gripper` that leave room around the box."""
    closed: tuple[float, ...]
    gap: float
    """Between the fingertips, when they are `opened`."""
    length: float
    """Along the arm, from the base to the site."""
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
