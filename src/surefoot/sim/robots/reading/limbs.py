"""Finds a robot's limbs, which of them are legs, and its left-right symmetry."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from surefoot.core.errors import require, unknown_name
from surefoot.sim.robots.reading.shapes import spheres_of
from surefoot.sim.robots.reading.skeleton import IF_AN_ARM, Skeleton

_REFLECTION = np.array([1, -1, 1])
_SAMPLES = 400


@dataclasses.dataclass(frozen=True)
class Leg:
    joints: np.ndarray
    """The leg's joints, from the hip down."""
    end: int
    """The body that bears the foot."""


def find_limbs(skeleton: Skeleton) -> list[np.ndarray]:
    """The joints of each chain on the left or right of the base. A waist or neck is in no limb."""
    anchors = skeleton.pose(skeleton.zero).xanchor[skeleton.ids]
    sideways, size = anchors[:, 1] - anchors[:, 1].mean(), np.ptp(anchors, axis=0).max()
    limbs: list[np.ndarray] = []
    for joint in range(len(anchors)):
        # Motors side by side, which move a body together through a closed chain, are one limb.
        moved = skeleton.moves[:, skeleton.moves[joint]].any(1)
        branch = joint + np.flatnonzero(moved[joint:])
        if abs(sideways[branch].mean()) > 0.03 * size and not any(joint in limb for limb in limbs):
            limbs.append(branch)
    return limbs


def find_legs(skeleton: Skeleton, limbs: Sequence[np.ndarray]) -> list[Leg]:
    """Find the legs: the limbs whose tips reach nearly as low as the lowest limb."""
    limbs = [limb for limb in limbs if len(limb) >= 2]
    shapes = {body: spheres_of(skeleton, body) for limb in limbs for body in _links(skeleton, limb)}
    lowest, rng = np.full(skeleton.model.nbody, np.inf), np.random.default_rng(0)
    for _ in range(_SAMPLES):
        angles = skeleton.zero.copy()
        for limb in limbs:
            angles[limb] = rng.uniform(*np.clip(skeleton.limits[limb], -np.pi, np.pi).T)
        data = skeleton.pose(angles)
        for body, spheres in shapes.items():
            lowest[body] = min(lowest[body], spheres.bottoms(data).min())

    data = skeleton.pose(skeleton.zero)
    hips = data.xanchor[skeleton.ids, 2]
    # Among links that reach equally low, such as a shin and its foot, take the most distal.
    rank = {b: (skeleton.moves[:, b].sum(), -shapes[b].bottoms(data).min()) for b in shapes}
    legs, depths = [], []
    for limb in limbs:
        links = np.array(_links(skeleton, limb))
        length = hips[limb[0]] - lowest[links].min()
        low = links[lowest[links] <= lowest[links].min() + 0.25 * abs(length)]
        legs.append(leg_to(skeleton, limbs, max(low, key=rank.__getitem__)))
        depths.append((lowest[links].min(), length))
    floor, length = min(depths, default=(0, 0))
    legs = [leg for leg, (z, _) in zip(legs, depths, strict=True) if z <= floor + 0.25 * length]
    if len(legs) not in (2, 4, 6):
        skeleton.require_simple(skeleton.bodies)  # the likelier cause
    require(
        len(legs) in (2, 4, 6),
        f"Found {len(legs)} legs where 2, 4 or 6 are needed. A leg is a chain of two or more "
        "motors to one side of the base. In a robot sheet, give the base's axes as `forward` and "
        "`up` if they are not x and z, or name the bodies of its feet as `feet`. " + IF_AN_ARM,
    )
    return [_without_toe(skeleton, leg) for leg in legs] if len(legs) == 2 else legs


def _without_toe(skeleton: Skeleton, leg: Leg) -> Leg:
    """A last link is a toe if the link before it is longer, and lies on the ground too."""
    if len(leg.joints) < 4 or skeleton.links[leg.joints[-1]] != leg.end:
        return leg
    shorter = Leg(leg.joints[:-1], int(skeleton.links[leg.joints[-2]]))
    toe, foot = (spheres_of(skeleton, each.end) for each in (leg, shorter))
    data = skeleton.pose(skeleton.zero)
    floor = toe.bottoms(data).min()
    slack = 0.01 * (data.xanchor[skeleton.ids[leg.joints[0]], 2] - floor)
    under_toe, under_foot = (
        s.placed(data)[np.abs(s.bottoms(data) - floor) < slack, 0] for s in (toe, foot)
    )
    return shorter if len(under_foot) and np.ptp(under_foot) > np.ptp(under_toe) else leg


def leg_to(skeleton: Skeleton, limbs: Sequence[np.ndarray], body: int) -> Leg:
    joints = np.array([j for limb in limbs for j in limb if skeleton.moves[j, body]], int)
    name = skeleton.model.body(body).name
    require(len(joints) >= 2, f"The foot {name!r} is not at the end of a limb with two joints.")
    links, end = _links(skeleton, joints), body
    while end not in links:
        end = skeleton.model.body_parentid[end]
    return Leg(joints, int(end))


def _links(skeleton: Skeleton, joints: np.ndarray) -> list[int]:
    """The bodies of these motors, and of the passive joints that they move."""
    passive = skeleton.model.jnt_bodyid[skeleton.passive]
    moved = passive[skeleton.moves[np.ix_(joints, passive)].any(0)]
    return sorted({*skeleton.links[joints].tolist(), *moved.tolist()})


def named_legs(skeleton: Skeleton, limbs: Sequence[np.ndarray], feet: Sequence[str]) -> list[Leg]:
    bodies = {skeleton.model.body(body).name: int(body) for body in skeleton.bodies}
    for foot in set(feet) - bodies.keys():
        raise unknown_name("body in feet,", foot, bodies)
    legs = [leg_to(skeleton, limbs, bodies[foot]) for foot in feet]
    require(
        len({leg.end for leg in legs}) == len(legs) and len(legs) in (2, 4, 6),
        "feet must name the ends of 2, 4 or 6 different legs.",
    )
    return legs


def find_mirror(
    skeleton: Skeleton, limbs: Sequence[np.ndarray], legs: Sequence[Leg]
) -> tuple[tuple[tuple[int, int], ...] | None, str]:
    """Return each joint's mirror joint and sign, or None, and the reason in words."""
    data = skeleton.pose(skeleton.zero)
    anchors, axes = data.xanchor[skeleton.ids], data.xaxis[skeleton.ids]
    anchors[:, 1] -= anchors[:, 1].mean()
    mirror_joints, tolerance = np.arange(len(axes)), 0.05 * np.ptp(anchors, axis=0).max()
    for limb in limbs:
        image = anchors[limb].mean(0) * _REFLECTION
        alike = (other for other in limbs if len(other) == len(limb))
        mirror_joints[limb] = min(
            alike, key=lambda other: np.linalg.norm(anchors[other].mean(0) - image)
        )

    # An axis of rotation turns the other way in a mirror.
    agreement = np.sum(axes[mirror_joints] * axes * -_REFLECTION, axis=1)
    signs = np.where(agreement > 0, 1, -1)
    apart = np.linalg.norm(
        np.cross(anchors[mirror_joints] - anchors * _REFLECTION, axes[mirror_joints]), axis=1
    )
    limits = np.sort(signs[:, None] * skeleton.limits[mirror_joints], axis=1)
    in_leg = np.isin(np.arange(len(mirror_joints)), np.concatenate([leg.joints for leg in legs]))
    for fails, what in (
        (
            (np.abs(agreement) < 0.99)
            | (mirror_joints[mirror_joints] != np.arange(len(mirror_joints))),
            "axis",
        ),
        (apart > tolerance, "place"),
        (np.abs(signs * skeleton.zero[mirror_joints] - skeleton.zero) > 0.01, "zero"),
        (in_leg & (np.abs(limits - skeleton.limits).max(1) > 0.3), "range"),
    ):
        if fails.any():
            return (
                None,
                f"no joint has the mirror image of {skeleton.names[fails.argmax()]}'s {what}",
            )
    mirror = tuple(zip(mirror_joints.tolist(), signs.tolist(), strict=True))
    return mirror, "every joint's place, axis and range has its mirror image"
