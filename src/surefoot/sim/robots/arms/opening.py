"""Loads the arm that `--robot` names, and serializes the copy that a run keeps."""

import functools
import io
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import mujoco

from surefoot.core.errors import InputError, require
from surefoot.core.run_directory import FORMAT_VERSION, require_known_format
from surefoot.sim.robots.arms.arm import Arm
from surefoot.sim.robots.arms.inference import infer_arm
from surefoot.sim.robots.reading.opening import as_tuples
from surefoot.sim.robots.reading.source import locate, naming, parse_model

KEPT_NAME = "arm.mjz"
_FACTS = "surefoot/arm"


def open_arm(name: str, gripper: tuple[str, ...]) -> tuple[Arm, bytes]:
    """The arm, and the bytes for a run to keep."""
    file = locate(name)
    return _open(file, gripper, file.stat().st_mtime_ns if file.is_file() else None)


def arm_of_model(
    spec: mujoco.MjSpec, gripper: tuple[str, ...] = (), guesses: Sequence[str] = ()
) -> tuple[Arm, bytes]:
    """It is read back from the bytes, so that a resumed run has the very same numbers.

    They are MuJoCo's own archive of the model and its meshes, with the rest as a custom text.
    """
    arm = infer_arm(spec, gripper, guesses)
    facts = {name: value for name, value in vars(arm).items() if name != "build"}
    spec.add_text(name=_FACTS, data=json.dumps({"format_version": FORMAT_VERSION, "arm": facts}))
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, KEPT_NAME)
        spec.encode(str(file), spec.compile())
        return _kept(file)


@functools.lru_cache(maxsize=8)
def _open(file: Path, gripper: tuple[str, ...], changed: int | None) -> tuple[Arm, bytes]:
    if file.name == KEPT_NAME:
        return _kept(file)
    with naming(file):
        require(file.suffix.lower() != ".toml", "Robot sheets are for legs. Give MJCF or URDF.")
        spec, extras = parse_model(file)
        try:
            return arm_of_model(spec, gripper, extras.guesses if extras else ())
        except InputError as error:
            if not (extras and extras.lost_meshes):
                raise
            lost = next(iter(extras.lost_meshes.values()))
            raise InputError(f"{error} Perhaps the cause is the mesh {lost}.") from None


def _kept(file: Path) -> tuple[Arm, bytes]:
    try:
        content = file.read_bytes()
        stored = json.loads(_unzipped(content).text(_FACTS).data)
        require_known_format(stored["format_version"], str(file))
        facts = {name: as_tuples(value) for name, value in stored["arm"].items()}
        return Arm(build=functools.partial(_unzipped, content), **facts), content
    except InputError:
        raise
    except (OSError, ValueError, AttributeError, KeyError, TypeError) as error:
        raise InputError(
            f"{file} is not a run's arm ({type(error).__name__}: {error}). Give MJCF or URDF, or "
            "restore it from a copy."
        ) from None


def _unzipped(content: bytes) -> mujoco.MjSpec:
    """Made anew for each use, since a task that held an `MjSpec` could not be pickled."""
    return mujoco.MjSpec.from_zip(io.BytesIO(content))
