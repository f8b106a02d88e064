"""Loads the clip that `--clip` names, and serializes the copy that a run keeps."""

import io
import math
from pathlib import Path

import numpy as np

from surefoot.core.errors import require
from surefoot.core.run_directory import FORMAT_VERSION, require_known_format
from surefoot.sim.clips.clip import Clip, Puppet
from surefoot.sim.clips.conventions import understand
from surefoot.sim.clips.flaws import mended
from surefoot.sim.clips.footing import planted
from surefoot.sim.clips.formats import read_arrays, read_recording
from surefoot.sim.robots.reading.source import naming

STORED_SUFFIX = ".clip.npz"
_STORED_KEYS = ("format_version", "qpos", "fps", "joint_names", "notes")


def as_recorded(name: str, puppet: Puppet, fps: float | None) -> Clip:
    """In MuJoCo's conventions, with nothing mended."""
    with naming(name):
        recording = read_recording(Path(name).expanduser(), len(puppet.joint_names))
        return understand(recording, puppet, fps)


def as_mended(name: str, recorded: Clip, puppet: Puppet) -> Clip:
    with naming(name):
        return planted(mended(recorded, puppet), puppet)


def open_clip(name: str, puppet: Puppet, fps: float | None) -> Clip:
    """Ready to track. A run's copy is taken as it is, so that no later Surefoot mends it anew."""
    file = Path(name).expanduser()
    with naming(name):
        is_kept = name.endswith(STORED_SUFFIX) and file.is_file()
        stored = read_arrays(file.read_bytes(), _STORED_KEYS) if is_kept else {}
        if len(stored) == len(_STORED_KEYS):
            return _from_stored(stored, puppet, fps)
    return as_mended(name, as_recorded(name, puppet, fps), puppet)


def as_stored(clip: Clip, puppet: Puppet) -> bytes:
    content = io.BytesIO()
    np.savez(
        content,
        format_version=FORMAT_VERSION,
        qpos=clip.qpos,
        fps=clip.fps,
        joint_names=puppet.joint_names,
        notes=np.array(clip.notes, str),
    )
    return content.getvalue()


def _from_stored(stored: dict[str, np.ndarray], puppet: Puppet, fps: float | None) -> Clip:
    require_known_format(stored["format_version"].item(), "it")
    require(
        stored["joint_names"].tolist() == puppet.joint_names,
        "it was kept by a run of another robot. Use a clip that was made for this one.",
    )
    rate = stored["fps"].item()
    require(
        fps is None or math.isclose(fps, rate),
        f"it says that it has {rate:g} frames a second, and not {fps}. Leave out --fps.",
    )
    return Clip(stored["qpos"], rate, tuple(stored["notes"].tolist()))
