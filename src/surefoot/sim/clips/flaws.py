"""Mends what can be mended in a clip, and finds the frames that no robot could follow."""

from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from surefoot.core.errors import require
from surefoot.sim.clips.clip import BASE_COLUMNS, TOP_SPEED, Clip, Puppet, product
from surefoot.sim.robots.parts import VISUAL_GROUP

_LONGEST_FLIGHT, _SMOOTHING = 1.0, 0.08  # in s
# Feet that come down with less acceleration than this, in m/s², were floating and not flying.
_SLOWEST_FALL = 1.5
# As shares of the standing height.
_OFF_THE_FLOOR, _OVERLAP, _UNEVEN_FLOOR, _MISPLACED_FLOOR = 0.02, 0.01, 0.2, 0.4
_BEYOND_A_LIMIT = 0.01


class Flaw(NamedTuple):
    what: str
    frames: np.ndarray
    worst: str


def mended(clip: Clip, puppet: Puppet) -> Clip:
    """Within the joints' limits, on the floor, and starting at the origin along x."""
    qpos = clip.qpos.copy()
    qpos[:, BASE_COLUMNS:] = np.clip(qpos[:, BASE_COLUMNS:], *puppet.limits.T)
    cut = np.abs(qpos - clip.qpos).max()
    note = f"Angles that were up to {cut:.2f} rad beyond the joints' limits were set to them."
    clip = clip.changed(qpos.copy(), note * bool(cut > _BEYOND_A_LIMIT))

    postures = puppet.postures(qpos)
    floor = _floor_under(postures.soles.min(1), clip.fps)
    height = puppet.standing[2]
    require(
        np.ptp(floor) < _UNEVEN_FLOOR * height and np.abs(floor).max() < _MISPLACED_FLOOR * height,
        f"its feet stand at heights from {floor.min():.2f} to {floor.max():.2f} m, and only a "
        "level floor at about 0 can be tracked. Give the base's position in metres, with z up.",
    )
    qpos[:, 2] -= floor
    note = (
        f"The feet stood {100 * floor.min():+.1f} to {100 * floor.max():+.1f} cm from the floor, "
        "and were put on it."
    )
    ahead = complex(*postures.base_frames[0, :2, 0])
    half = -np.angle(ahead) / 2
    path = (qpos[:, :2] - qpos[0, :2]) @ (1, 1j) * np.exp(2j * half)
    qpos[:, 0], qpos[:, 1] = path.real, path.imag
    qpos[:, 3:7] = product(np.array([np.cos(half), 0, 0, np.sin(half)]), qpos[:, 3:7])
    return clip.changed(qpos, note * bool(np.abs(floor).max() > 0.005))


def find_flaws(clip: Clip, puppet: Puppet) -> list[Flaw]:
    """A flaw with no frames is one that the clip does not have."""
    names, height = puppet.joint_names, puppet.standing[2]
    angles, lowest = clip.qpos[:, BASE_COLUMNS:], puppet.postures(clip.qpos).soles.min(1)
    beyond = puppet.beyond_limits(angles)
    speeds = np.abs(np.diff(angles, axis=0, prepend=angles[:1])) * clip.fps
    depths, pairs = zip(*_overlaps(clip, puppet), strict=True)
    return [
        Flaw(
            "Feet float",
            np.flatnonzero(lowest > _OFF_THE_FLOOR * height),
            f"{100 * lowest.max():.1f} cm",
        ),
        Flaw(
            "Feet sink",
            np.flatnonzero(lowest < -_OFF_THE_FLOOR * height),
            f"{-100 * lowest.min():.1f} cm",
        ),
        Flaw(
            "Past a limit",
            np.flatnonzero(beyond.max(1) > _BEYOND_A_LIMIT),
            f"{names[beyond.max(0).argmax()]}, by {beyond.max():.2f} rad",
        ),
        Flaw(
            f"Over {TOP_SPEED:g} rad/s",
            np.flatnonzero(speeds.max(1) > TOP_SPEED),
            f"{names[speeds.max(0).argmax()]}, at {speeds.max():.0f} rad/s",
        ),
        Flaw(
            "Touches itself",
            np.flatnonzero(np.array(depths) > _OVERLAP * height),
            f"{pairs[np.argmax(depths)]}, by {100 * max(depths):.1f} cm",
        ),
    ]


def _floor_under(lowest: np.ndarray, fps: float) -> np.ndarray:
    """A curve that follows the lowest sole, but passes under whatever falls like a jump."""

    def windows(values: np.ndarray, seconds: float) -> np.ndarray:
        reach = round(seconds * fps)
        return sliding_window_view(np.pad(values, reach, mode="edge"), 2 * reach + 1)

    lowest = np.median(windows(lowest, _SMOOTHING), axis=1)  # so that a glitch is no floor
    # An arch that is pushed up from below touches the curve everywhere but in flight.
    around = windows(lowest, _LONGEST_FLIGHT)
    arch = _SLOWEST_FALL / 2 * np.linspace(-_LONGEST_FLIGHT, _LONGEST_FLIGHT, around.shape[1]) ** 2
    beneath = (windows((around + arch).min(1), _LONGEST_FLIGHT) - arch).max(1)
    (landed,) = np.nonzero(lowest - beneath < 0.002)
    floor = np.interp(np.arange(len(lowest)), landed, lowest[landed])
    return windows(floor, _SMOOTHING).mean(1)


def _overlaps(clip: Clip, puppet: Puppet) -> Iterator[tuple[float, str]]:
    """For each frame, the deepest overlap of two links' shapes, and their names."""
    spec = puppet.robot.build()
    for geom in spec.geoms:
        geom.contype = geom.conaffinity = int(geom.group == VISUAL_GROUP or geom.conaffinity > 0)
    model = spec.compile()
    data = mujoco.MjData(model)

    def touching(qpos: np.ndarray) -> Iterator[tuple[float, tuple[int, ...]]]:
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        links = np.sort(model.geom_bodyid[data.contact.geom], axis=1).tolist()
        return zip((-data.contact.dist).tolist(), map(tuple, links), strict=True)

    # Links that meet at a joint, or while the robot stands, do so by design.
    by_design = {pair for _, pair in touching(puppet.standing)}
    anchors = data.xpos.copy()

    def counts(pair: tuple[int, ...]) -> bool:
        apart = np.linalg.norm(np.subtract(*anchors[list(pair)]))
        return pair not in by_design and bool(apart > 0.1 * puppet.standing[2])

    for qpos in clip.qpos:
        depth, pair = max((each for each in touching(qpos) if counts(each[1])), default=(0.0, ()))
        yield depth, " and ".join(model.body(link).name for link in pair)
