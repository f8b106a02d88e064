"""Works out a recording's frame rate, units, joint order and quaternion order, from evidence."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import mujoco
import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.sim.clips.clip import BASE_COLUMNS, TOP_SPEED, Clip, Puppet, product
from surefoot.sim.clips.formats import Recording

SHORTEST_SECONDS, LONGEST_SECONDS = 0.5, 300.0
_FRAME_RATES = (5, 1000)
_SAMPLES = 200
# Stored speeds may be smoothed or filtered, but not by as much as the usual frame rates differ.
_RATE_TOLERANCE = 0.12
# No link is further from the nearest stored one than this share of the standing height.
_SAME_LINKS, _METRES_FOR_A_RADIAN = 0.04, 0.3
# The mean of how far joints are beyond their limits, in rad, at which a clip is not this robot's.
_FAR_BEYOND_LIMITS = 0.02
_ONLY_DEGREES = 1.0  # likewise, at which its angles cannot be radians
# A reading against the format's custom must make the feet this much steadier to be believed.
_CLEARLY_STEADIER = 0.75


class _Reading(NamedTuple):
    """One way to understand some part of a file."""

    values: np.ndarray
    note: str = ""


def understand(recording: Recording, puppet: Puppet, fps: float | None) -> Clip:
    rate = _frame_rate(recording, fps)
    frames = len(recording.rows)
    require(
        (frames - 1) / rate >= SHORTEST_SECONDS,
        f"it has {frames} frame{'s' * (frames != 1)}, and a clip must last {SHORTEST_SECONDS} s. "
        "To hold one pose, repeat its row.",
    )
    require(
        (frames - 1) / rate <= LONGEST_SECONDS,
        f"it lasts {(frames - 1) / rate:,.0f} s at {rate:g} frames a second, and the limit is "
        f"{LONGEST_SECONDS:.0f} s. Cut out the part that you want.",
    )
    position = recording.rows[:, :3]
    require(
        np.abs(np.median(position[:, 2])) < 10 * puppet.standing[2],
        f"its base is at a height of {np.median(position[:, 2]):.4g}, and the robot stands "
        f"{puppet.standing[2]:.2f} m tall there. Give positions in metres, with z up.",
    )
    quats, joints = list(_quaternions(recording, puppet)), list(_joints(recording, puppet))
    if recording.link_positions is None:
        angles = min(
            joints,
            key=lambda each: puppet.beyond_limits(each.values).mean() + 1e-3 * bool(each.note),
        )
        _require_within_limits(angles, puppet)
        quat = _steadiest(quats, position, angles.values, puppet, rate)
    else:
        quat, angles = _matching(quats, joints, recording, puppet)
    qpos = np.hstack([position, quat.values, _unwrapped(angles.values, puppet)])
    require(
        np.median(puppet.postures(qpos[_some(frames)]).base_frames[:, 2, 2]) > 0.5,
        "the robot lies on its side or its back in most frames, and only motions on the feet can "
        "be tracked. If it should stand, export the clip with z up.",
    )
    fastest = rate * np.abs(np.diff(qpos[:, BASE_COLUMNS:], axis=0)).max(1)
    require(
        np.median(fastest) < TOP_SPEED,
        f"at {rate:g} frames a second, some joint is faster than {TOP_SPEED:g} rad/s in most "
        "frames, which no robot can follow. Check --fps.",
    )
    return Clip(qpos, rate, tuple(filter(None, (quat.note, angles.note))))


def _frame_rate(recording: Recording, given: float | None) -> float:
    stated, shown = recording.fps, _rate_of_the_speeds(recording)
    if stated is not None and not _FRAME_RATES[0] <= stated <= _FRAME_RATES[1]:
        stated = None  # some tools store the time between frames there
    rate = stated if given is None else given
    if rate is None:
        raise InputError(
            "it does not say its frame rate. Give that with --fps. LAFAN1's clips have 30, and "
            "many others have 60."
        )
    require(
        _FRAME_RATES[0] <= rate <= _FRAME_RATES[1],
        f"its frame rate cannot be {rate:g}. Give --fps from 5 to 1,000.",
    )
    if shown is not None and abs(rate / shown - 1) > _RATE_TOLERANCE:
        raise InputError(
            f"its joint speeds are those of about {shown:.0f} frames a second, and not {rate:g}. "
            "Give the true rate with --fps."
        )
    # Only the speeds can overrule the file's own word.
    if stated and (shown is None or abs(stated / shown - 1) <= _RATE_TOLERANCE):
        require(
            math.isclose(rate, stated, rel_tol=0.01),
            f"it says that it has {stated:g} frames a second, and not {rate:g}. Leave out --fps.",
        )
    return rate


def _rate_of_the_speeds(recording: Recording) -> float | None:
    angles, speeds = recording.rows[:, BASE_COLUMNS:], recording.joint_speeds
    if speeds is None or speeds.shape != angles.shape or len(angles) < 10:
        return None
    changes, speeds = np.gradient(angles, axis=0).ravel(), speeds.ravel()
    together = changes @ speeds
    is_alike = together > 0.9 * np.linalg.norm(changes) * np.linalg.norm(speeds) > 0
    return float(together / (changes @ changes)) if is_alike else None


def _quaternions(recording: Recording, puppet: Puppet) -> Iterator[_Reading]:
    """The usual reading first."""
    quats = recording.rows[:, 3:BASE_COLUMNS]
    lengths = np.linalg.norm(quats, axis=1, keepdims=True)
    for frame in np.flatnonzero(np.abs(lengths - 1) > 0.05)[:1]:
        raise InputError(
            f"in frame {frame}, the base's quaternion has a length of {lengths[frame, 0]:.3g} and "
            "not 1. The columns must be the position, a quaternion, and then the joints."
        )
    to_base = np.zeros(4)
    mujoco.mju_mat2Quat(to_base, np.array(puppet.robot.file_to_base, float).T.ravel())
    usual = recording.scalar_first
    for scalar_first in (usual,) if recording.is_order_stated else (usual, not usual):
        order = "w x y z" if scalar_first else "x y z w"
        note = f"The quaternions were read as {order}, which fits the motion far better."
        values = np.roll(quats / lengths, 0 if scalar_first else 1, axis=1)
        yield _Reading(product(values, to_base), note * (scalar_first != usual))


def _joints(recording: Recording, puppet: Puppet) -> Iterator[_Reading]:
    """The usual reading first."""
    angles = recording.rows[:, BASE_COLUMNS:]
    for order, why in _orders(recording.joint_names, puppet):
        yield _Reading(angles[:, order], why)
        # Any angle in radians would fit the limits all the better if it were taken for degrees.
        if puppet.beyond_limits(angles[:, order]).mean() > _ONLY_DEGREES:
            note = f"The angles were in degrees. {why}"
            yield _Reading(np.radians(angles[:, order]), note.strip())


def _orders(names: tuple[str, ...], puppet: Puppet) -> Iterator[_Reading]:
    """For each of the robot's joints, its column."""
    ours = puppet.joint_names
    columns = [_column_of(name, names) for name in ours]
    if None not in columns and len(set(columns)) == len(ours) == len(names):
        yield _Reading(np.array(columns))
        return
    unclear = [n for n, c in zip(ours, columns, strict=True) if c is None or columns.count(c) > 1]
    require(
        len({re.sub(r"\d+", "", name) for name in names}) <= 1,  # mere numbers say nothing
        f"it names {len(names)} joints, but not {unclear[0] if unclear else len(ours)}. Give "
        "them the robot's names, or use a clip that was made for this robot.",
    )
    yield _Reading(np.arange(len(ours)))
    model, depths = puppet.model, np.zeros(puppet.model.nv, int)
    for dof, parent in enumerate(model.dof_parentid):
        depths[dof] = depths[parent] + 1
    by_depth = np.argsort(depths[-len(ours) :], kind="stable")
    yield _Reading(np.argsort(by_depth), "The joints were in Isaac Lab's breadth-first order.")


def _column_of(joint: str, names: tuple[str, ...]) -> int | None:
    """That of the shortest name which contains the joint's, as in dof_LeftKnee_pos."""

    def letters(name: str) -> str:
        return re.sub(r"[\W_]", "", name.lower())

    own = letters(joint).removesuffix("joint")
    fitting = [column for column, name in enumerate(names) if own in letters(name)]
    return min(fitting, key=lambda column: len(names[column]), default=None)


def _unwrapped(angles: np.ndarray, puppet: Puppet) -> np.ndarray:
    """Without the whole turns that take an angle out of its joint's range."""
    nearest = np.clip(angles, *puppet.limits.T)
    return angles - 2 * np.pi * np.round((angles - nearest) / (2 * np.pi))


def _require_within_limits(angles: _Reading, puppet: Puppet) -> None:
    beyond = puppet.beyond_limits(angles.values).mean(0)
    require(
        beyond.mean() < _FAR_BEYOND_LIMITS,
        f"its angles lie far beyond the robot's limits, and most of all for "
        f"{puppet.joint_names[beyond.argmax()]}. It may be for another robot, or have its joints "
        "in another order. A header row that names the joints settles the order.",
    )


def _steadiest(
    quats: list[_Reading], position: np.ndarray, angles: np.ndarray, puppet: Puppet, rate: float
) -> _Reading:
    """Read rightly, the robot is upright and has a foot at rest. Read wrongly, it skates."""
    gap = max(1, round(0.1 * rate))
    frames = _some(len(position) - gap)

    def unsteadiness(quat: _Reading) -> float:
        qpos = np.hstack([position, quat.values, angles])
        now, later = puppet.postures(qpos[frames]), puppet.postures(qpos[frames + gap])
        sliding = np.linalg.norm(later.feet - now.feet, axis=2).min(1).mean() * rate / gap
        leaning = 1 - now.base_frames[:, 2, 2].mean()
        lowest = now.soles.min(1)
        total = float(sliding + lowest.std() + leaning + 0.01)
        if not quat.note:
            return total
        # A clip with y up may also look upright when it is misread, but it is not on the floor.
        is_on_the_floor = abs(np.median(lowest)) < 0.3 * puppet.standing[2]
        return total / _CLEARLY_STEADIER if is_on_the_floor else math.inf

    return min(quats, key=unsteadiness)


def _matching(
    quats: list[_Reading], joints: list[_Reading], recording: Recording, puppet: Puppet
) -> tuple[_Reading, _Reading]:
    """The readings that put the robot's links where the file has links, in whatever order."""
    assert recording.link_positions is not None
    frames, links = _some(len(recording.rows)), puppet.model.jnt_bodyid[1:] - 1

    def miss(readings: tuple[_Reading, _Reading]) -> float:
        qpos = np.hstack([recording.rows[:, :3], *(each.values for each in readings)])
        postures, stored = puppet.postures(qpos[frames]), recording.link_positions
        assert stored is not None
        offsets = postures.links[:, links, None] - stored[frames, None]
        gaps = np.linalg.norm(offsets, axis=3)
        if recording.link_quats is not None:  # which alone show a wrist's last joints
            has_w_first = recording.scalar_first != bool(readings[0].note)
            theirs = np.roll(recording.link_quats[frames], 0 if has_w_first else 1, axis=2)
            cosines = np.abs(np.einsum("tli,tsi->tls", postures.quats[:, links], theirs))
            gaps += _METRES_FOR_A_RADIAN * 2 * np.arccos(np.minimum(cosines, 1))
        return float(gaps.min(2).mean(0).max())

    best = min(itertools.product(quats, joints), key=miss)
    require(
        miss(best) < _SAME_LINKS * puppet.standing[2],
        "its bodies lie far from where its angles put this robot's, in any usual order of the "
        "joints. Use a clip that was made for this robot, or add joint_names.",
    )
    return best


def _some(frames: int) -> np.ndarray:
    return np.unique(np.linspace(0, frames - 1, _SAMPLES).astype(int))
