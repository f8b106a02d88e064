"""Finds which of the file's axes point forward and up, from the robot's knees."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from surefoot.core.errors import require
from surefoot.sim.robots.reading.feet import Foot
from surefoot.sim.robots.reading.skeleton import Skeleton

_AXES = "x", "y", "z", "-x", "-y", "-z"
_VECTORS = np.vstack([np.eye(3), -np.eye(3)])
_PARALLEL = 0.9


class _Thigh(NamedTuple):
    hip: np.ndarray
    to_knee: np.ndarray
    bend: np.ndarray
    """The knee's axis, times the middle of its range."""
    axis: np.ndarray


def find_heading(skeleton: Skeleton) -> tuple[str, str]:
    """Forward and up. They are x and z unless all knees show otherwise.

    A knee's axis points sideways, and the thigh points down. Front and back look alike, so a
    biped's knees are taken to point forward, and others' backward.
    """
    thighs = list(_thighs(skeleton))
    longest = max((np.linalg.norm(thigh.to_knee) for thigh in thighs), default=0)
    thighs = [thigh for thigh in thighs if np.linalg.norm(thigh.to_knee) > 0.7 * longest]
    if len(thighs) < 2:
        return "x", "z"
    hips, to_knees, bends, axes = map(np.array, zip(*thighs, strict=True))
    across = int(np.abs(axes).mean(0).argmax())
    down = to_knees.mean(0) * (np.arange(3) != across)
    # A sprawling robot's thighs point all ways.
    if np.abs(axes[:, across]).min() < _PARALLEL or np.linalg.norm(down) < 0.7 * longest:
        return "x", "z"
    up = _VECTORS[np.argmax(_VECTORS @ -down)]
    is_leg = hips @ up < (hips @ up).min() + 0.5 * longest  # and no arm
    spread, is_biped = np.ptp(hips[is_leg], axis=0), is_leg.sum() <= 2
    if across == 1:
        # At zero a thigh may lie along the body, so the hips must lie flat across `up` too.
        is_flat = is_leg.all() and not is_biped and up[spread.argmin()] != 0
        is_turned = up[2] < 0 or (is_flat and up[2] == 0)
    else:
        # A lizard's knees point along its body, which is longer than it is wide.
        is_turned = (spread.argmax() == across) == is_biped
    if not is_turned:
        return "x", "z"
    left = _VECTORS[across] * (1 if (bends[is_leg, across].sum() > 0) == is_biped else -1)
    return _AXES[np.argmax(_VECTORS @ np.cross(left, up))], _AXES[np.argmax(_VECTORS @ up)]


def skew(skeleton: Skeleton) -> float:
    """The angle between the sideways axis and the knees', in degrees, if those are all parallel."""
    axes = np.array([thigh.axis for thigh in _thighs(skeleton)]).reshape(-1, 3)
    if len(axes) < 2 or np.abs(axes @ axes[0]).min() < 0.99:
        return 0.0
    off = float(np.degrees(np.arccos(min(1, abs(axes[0, 1])))))
    return min(off, 90 - off)  # a lizard's knees point along its body


def faces_backward(skeleton: Skeleton, feet: Sequence[Foot]) -> bool:
    """Whether both a biped's knees and its toes point backward. A bird's toes point forward."""
    if len(feet) != 2 or feet[0].level is None:
        return False
    bends = [thigh.bend[1] for thigh in _thighs(skeleton) if thigh.to_knee[2] < 0]
    data, foot = skeleton.pose(skeleton.zero), feet[0]
    ankle = data.xanchor[skeleton.ids[foot.leg.joints[-1]]] - data.xpos[foot.leg.end]
    along = (foot.centres @ data.xmat[foot.leg.end].reshape(3, 3).T - ankle)[:, 0]
    return sum(bends) < 0 and -along.min() > 1.3 * along.max()


def file_to_base(forward: str, up: str) -> np.ndarray:
    """The rotation that takes vectors from the file's frame to one with x forward and z up."""
    names = [name.lower().removeprefix("+") for name in (forward, up)]
    require(
        set(names) <= set(_AXES),
        f"forward and up must be among {', '.join(_AXES)}, not {forward!r} and {up!r}.",
    )
    x, z = (_VECTORS[_AXES.index(name)] for name in names)
    require(not x @ z, f"forward and up must be different axes, not {forward} and {up}.")
    return np.stack([x, np.cross(z, x), z]) + 0.0


def _thighs(skeleton: Skeleton) -> Iterator[_Thigh]:
    """In each branch, the first stretch of a fair length between two parallel joints."""
    data = skeleton.pose(skeleton.zero)
    anchors, axes = data.xanchor[skeleton.ids], data.xaxis[skeleton.ids]
    shortest = 0.1 * np.ptp(anchors, axis=0).max()
    hips: list[int] = []
    for knee, link in enumerate(skeleton.links):
        above = np.flatnonzero(skeleton.moves[:knee, link])
        parallel = above[np.abs(axes[above] @ axes[knee]) > _PARALLEL]
        if not len(parallel) or set(above) & set(hips):
            continue
        hip, step = parallel[-1], anchors[knee] - anchors[parallel[-1]]
        if np.linalg.norm(np.cross(step, axes[knee])) > shortest:
            hips.append(hip)
            middle = skeleton.limits[knee].mean() - skeleton.zero[knee]
            yield _Thigh(anchors[hip], step, middle * axes[knee], axes[knee])
