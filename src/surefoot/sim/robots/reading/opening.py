"""Loads the robot that `--robot` names, and serializes the copy that a run keeps."""

import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

from surefoot.core.errors import InputError
from surefoot.core.option_files import read_toml
from surefoot.core.run_directory import FORMAT_VERSION, require_known_format
from surefoot.sim.robots.legged import LeggedRobot
from surefoot.sim.robots.reading.inference import Findings, infer
from surefoot.sim.robots.reading.sheet import Sheet
from surefoot.sim.robots.reading.source import MENAGERIE, locate, naming, open_source


def read_sheet(name: str) -> Sheet:
    """Read a robot sheet, or make an empty one for a model file.

    The sheet's source is an absolute path or a Menagerie name.
    """
    sheet, folder = Sheet(source=name), Path.cwd()
    if name.lower().endswith(".toml"):
        file = Path(name).expanduser().absolute()
        table, folder = read_toml(file), file.parent
        with naming(name):
            sheet = Sheet.parse(table, file)
    if sheet.source.lower().startswith(MENAGERIE):
        return sheet
    return dataclasses.replace(sheet, source=str(folder / Path(sheet.source).expanduser()))


def examine(name: str) -> Findings:
    sheet = read_sheet(name)
    file = locate(sheet.source)
    with naming(f"{name}, of {file}" if name.lower().endswith(".toml") else file):
        return infer(open_source(file), sheet)


def open_robot(name: str) -> tuple[LeggedRobot, str]:
    """Return the robot and the location of its original file."""
    file = Path(name).expanduser()
    changed = file.stat().st_mtime_ns if file.is_file() else None
    return _open(name, Path.cwd(), changed)


def as_stored(robot: LeggedRobot, source: str) -> bytes:
    """Serialize every inferred value, so that a later Surefoot loads the same robot."""
    stored = {"format_version": FORMAT_VERSION, "source": source, "robot": vars(robot)}
    return json.dumps(stored, indent=1).encode()


@functools.lru_cache(maxsize=8)
def _open(name: str, *cache_key: object) -> tuple[LeggedRobot, str]:
    if not name.endswith(".json"):
        findings = examine(name)
        return findings.robot, findings.sheet.source
    try:
        stored = json.loads(Path(name).read_bytes())
        require_known_format(stored["format_version"], name)
        return LeggedRobot(**{k: as_tuples(v) for k, v in stored["robot"].items()}), stored[
            "source"
        ]
    except (OSError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise InputError(
            f"{name} is not a run's robot ({type(error).__name__}: {error}). Give MJCF, URDF or a "
            "robot sheet, or restore it from a copy."
        ) from None


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value
