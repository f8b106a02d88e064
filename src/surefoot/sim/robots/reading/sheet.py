"""The robot sheet: a TOML file that names a robot's file, and corrects what is inferred from it."""

import dataclasses
import math
import typing
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tomli_w

from surefoot.core.errors import require, unknown_name
from surefoot.core.options import convert, require_positive, require_within, spelt_as
from surefoot.core.run_directory import FORMAT_VERSION, require_known_format

_COLUMNS = {"pose": float, "kp": float, "kd": float, "torque_limit": float}
_COLUMNS |= {"speed_limit": float, "armature": float, "pose_weight": float, "held": bool}
_HEADER = """\
# What Surefoot takes this robot to be. Correct any value, and give this file to --robot.
# The values that you leave alone follow those that you change. Units are those of SI.
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sheet:
    """A value of None is to be inferred. `LeggedRobot` documents the fields."""

    source: str = ""
    forward: str | None = None
    up: str | None = None
    feet: tuple[str, ...] | None = None
    mirror: bool | None = None
    foot_phases: tuple[float, ...] | None = None
    gait_frequency: float | None = None
    swing_share: float | None = None
    swing_height: float | None = None
    foot_gap: float | None = None
    command_limits: tuple[float, float, float] | None = None
    action_scale: float | None = None
    push_scale: float | None = None
    gait_scale: float | None = None
    effort_scale: float | None = None
    lowest_height: float | None = None
    least_upright: float | None = None
    joints: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    @classmethod
    def parse(cls, table: Mapping[str, Any], file: Path) -> Self:
        hints = typing.get_type_hints(cls)
        given = {
            spelt_as(key, [*hints, "format_version", "written"]): value
            for key, value in table.items()
        }
        if "format_version" in given and "written" not in given and "lowest_height" in given:
            # The first release's sheets had no such lines.
            given = {"least_upright": 0.6, "gait_scale": 1.0} | given
        require_known_format(given.pop("format_version", FORMAT_VERSION), file)
        require("source" in given, 'It must name the robot\'s file, as in source = "robot.urdf".')
        joints, written = given.pop("joints", {}), str(given.pop("written", "")).split()
        require(
            isinstance(joints, dict) and all(isinstance(each, dict) for each in joints.values()),
            "joints must have a table for each joint, as in [joints.knee].",
        )
        rows = {name: _row(name, row) for name, row in joints.items()}
        sheet = cls(joints=rows, **{key: convert(key, given[key], hints[key]) for key in given})
        return sheet._corrections(
            set(written), _fingerprint(file.parent / Path(sheet.source).expanduser())
        )

    def _corrections(self, written: set[str], of_source: set[str]) -> Self:
        """Without the values that are as they were written, unless those and the file all are."""
        if (of_source <= written or not written) and all(
            _checksum(*entry) in written for entry in self._entries()
        ):
            return self
        changed = {k: own for k, own in vars(self).items() if _checksum("", k, own) not in written}
        rows = {
            name: {key: own for key, own in row.items() if _checksum(name, key, own) not in written}
            for name, row in self.joints.items()
        }
        changed["joints"] = rows
        return type(self)(**changed)

    def _entries(self) -> Iterator[tuple[str, str, Any]]:
        for key, value in vars(self).items():
            if value is not None and key not in ("source", "joints"):
                yield "", key, value
        for name, row in self.joints.items():
            yield from ((name, key, value) for key, value in row.items())

    def values(self, key: str) -> np.ndarray:
        """One value for each joint, of a sheet that is filled in."""
        return np.array([row.get(key, math.inf) for row in self.joints.values()])

    def column(self, key: str, names: Sequence[str], inferred: np.ndarray) -> np.ndarray:
        """One value for each joint. Inferred ones are rounded as the file will have them."""
        for name in self.joints.keys() - set(names):
            raise unknown_name("joint", name, names)
        pairs = zip(names, inferred.tolist(), strict=True)
        return np.array(
            [self.joints.get(name, {}).get(key, _rounded(each)) for name, each in pairs]
        )

    def filled_from(
        self, defaults: Self, names: Sequence[str], columns: Mapping[str, np.ndarray]
    ) -> Self:
        missing = {
            key: _rounded(vars(defaults)[key]) for key, own in vars(self).items() if own is None
        }
        rows = {
            name: {k: own[joint].item() for k, own in columns.items() if np.isfinite(own[joint])}
            for joint, name in enumerate(names)
        }
        filled = dataclasses.replace(self, joints=rows, **missing)
        require_positive(filled, "", "gait_frequency", "swing_height", "action_scale")
        scales = "push_scale", "gait_scale", "effort_scale"
        require_within(filled, "", 0, math.inf, "foot_gap", *scales)
        require_within(filled, "", 0.05, 0.95, "swing_share", "lowest_height", "least_upright")
        require(min(filled.command_limits or ()) >= 0, "command_limits must not be negative.")
        require(
            len(filled.foot_phases or ()) == len(filled.feet or ()),
            "foot_phases must have one value for each of the feet.",
        )
        return filled

    def gait(self) -> dict[str, Any]:
        """The values that `LeggedRobot` takes as they are."""
        others = "source", "forward", "up", "feet", "mirror", "joints"
        return {key: value for key, value in vars(self).items() if key not in others}

    def as_toml(self) -> str:
        table = {"format_version": FORMAT_VERSION} | vars(self)
        table["written"] = " ".join(
            [*(_checksum(*e) for e in self._entries()), *_fingerprint(Path(self.source))]
        )
        note = "# Checksums of the values as they were written, which tell yours from Surefoot's."
        return _HEADER + tomli_w.dumps(table).replace("\nwritten = ", f"\n{note}\nwritten = ", 1)


def _checksum(joint: str, key: str, value: Any) -> str:
    return f"{zlib.crc32(f'{joint} {key} {value}'.encode()):08x}"


def _row(joint: str, table: Mapping[str, Any]) -> dict[str, Any]:
    row = {}
    for typed, value in table.items():
        key = spelt_as(typed, _COLUMNS)
        row[key] = convert(f"{joint}'s {key}", value, _COLUMNS[key])
        if key in ("kp", "torque_limit", "speed_limit"):
            require(row[key] > 0, f"{joint}'s {key} must be above 0, not {value}.")
        require(key == "pose" or row[key] >= 0, f"{joint}'s {key} must not be negative.")
    return row


def _rounded(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_rounded, value))
    return round(float(value), 4) + 0.0 if isinstance(value, float) else value


def _fingerprint(source: Path) -> set[str]:
    """Empty for a name from Menagerie."""
    return {f"{zlib.crc32(source.read_bytes()):08x}"} if source.is_file() else set()
