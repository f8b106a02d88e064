"""Takes the numbers out of a clip's file, with whatever else the file says of them."""

import csv
import dataclasses
import io
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.sim.clips.clip import BASE_COLUMNS

_MOST_BYTES = 2**27
_MOST_FRAMES = 40_000
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
_CONVERT_A_PICKLE = (
    "it is a pickle, and opening one runs any code that is in it. If you trust it, convert it "
    "yourself. For GMR's, in Python: d = pickle.load(open(FILE, 'rb')); numpy.savetxt('clip.csv', "
    "numpy.hstack([d['root_pos'], d['root_rot'], d['dof_pos']]), delimiter=','). Then give "
    "d['fps'] as --fps."
)
_TOO_LONG = "Cut out the part that you want."
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?[,;\t])")  # and no spreadsheet's error, such as #N/A
_MJLAB_KEYS = ("joint_pos", "body_pos_w", "body_quat_w")
_USED_KEYS = (*_MJLAB_KEYS, "qpos", "fps", "joint_names", "joint_vel")


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """What a file holds, in its own order and units. All arrays have a row for each frame."""

    rows: np.ndarray
    """The base's position and quaternion, and then the joints."""
    scalar_first: bool
    """Whether the quaternions begin with w, as this kind of file usually has them."""
    is_order_stated: bool = False
    fps: float | None = None
    joint_names: tuple[str, ...] = ()
    link_positions: np.ndarray | None = None
    link_quats: np.ndarray | None = None
    joint_speeds: np.ndarray | None = None


def read_recording(file: Path, joints: int) -> Recording:
    require(file.is_file(), "there is no such file. Check the path.")
    require(
        file.stat().st_size <= _MOST_BYTES,
        f"it is larger than the limit of {_MOST_BYTES // 2**20} MB. {_TOO_LONG}",
    )
    try:
        content = file.read_bytes()
    except OSError as error:
        raise InputError(f"{error.strerror}. Make it readable.") from None
    require(file.suffix.lower() not in _PICKLES and content[:1] != b"\x80", _CONVERT_A_PICKLE)
    if content[:2] == b"PK":
        return _from_arrays(read_arrays(content, _USED_KEYS), joints)
    return _from_table(content, joints)


def read_arrays(content: bytes, keys: tuple[str, ...]) -> dict[str, np.ndarray]:
    """Those of the keys that an npz file has."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            require(
                sum(member.file_size for member in archive.zip.infolist()) <= _MOST_BYTES,
                f"it unpacks to more than the limit of {_MOST_BYTES // 2**20} MB. {_TOO_LONG}",
            )
            return {key: np.asarray(archive[key]) for key in keys if key in archive}
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        require(
            "pickle" not in str(error),
            "it holds pickled objects, and opening those runs any code that is in them. Save it "
            "again with plain arrays of numbers and strings.",
        )
        raise InputError(f"it is no whole npz file ({error}). Copy or export it again.") from None


def _from_arrays(arrays: Mapping[str, np.ndarray], joints: int) -> Recording:
    def numbers(key: str, *shape: int | None) -> np.ndarray:
        array = arrays[key]
        fits = array.ndim == len(shape) and all(
            size == (wanted or size) > 0 for size, wanted in zip(array.shape, shape, strict=True)
        )
        require(
            fits and array.dtype.kind in "fiu",
            f"its {key} has {array.dtype} in the shape {array.shape}, and not numbers in the shape "
            f"({', '.join(str(size or 'N') for size in shape)}). Export it again.",
        )
        require(len(array) <= _MOST_FRAMES, _too_many(len(array)))
        for frame, *_ in np.argwhere(~np.isfinite(array))[:1]:
            raise InputError(f"its {key} is NaN or infinite in frame {frame}. Mend or cut that.")
        return array.astype(float)

    key = "qpos" if "qpos" in arrays else "joint_pos"
    require(
        key in arrays,
        "it has neither joint_pos nor qpos. Give a CSV file, or an npz file of mjlab, BeyondMimic "
        "or holosoma.",
    )
    rows = numbers(key, None, None)
    frames, width = len(rows), BASE_COLUMNS + joints
    links, quats = (
        numbers(name, frames, None, size) if name in arrays else None
        for name, size in (("body_pos_w", 3), ("body_quat_w", 4))
    )
    if rows.shape[1] == joints and key == "joint_pos":
        if links is None or quats is None:
            raise InputError("it lacks body_pos_w or body_quat_w, for the base. Export it again.")
        base = int(links.any(axis=(0, 2)).argmax())  # the world may come first
        rows = np.hstack([links[:, base], quats[:, base], rows])
    require(
        links is None or quats is None or links.shape[1] == quats.shape[1],
        "its body_pos_w and body_quat_w are of different bodies. Export it again.",
    )
    require(
        rows.shape[1] != width + BASE_COLUMNS,
        f"its {key} has 7 columns more than the robot, as for an object, and the task has no "
        "objects. To track the robot alone, remove them.",
    )
    require(
        rows.shape[1] == width,
        f"its {key} has {rows.shape[1]} columns, and the robot has {joints} joints, or "
        f"{width} columns with its base. Use a clip that was made for this robot.",
    )
    speeds = numbers("joint_vel", frames, None)[:, -joints:] if "joint_vel" in arrays else None
    fps = arrays.get("fps")
    require(
        fps is None or (fps.size == 1 and fps.dtype.kind in "fiu"),
        "its fps is not one number. Export it again.",
    )
    return Recording(
        rows,
        scalar_first=True,
        fps=None if fps is None else float(fps.item()),
        joint_names=tuple(np.ravel(arrays.get("joint_names", [])).astype(str).tolist()),
        link_positions=links,
        link_quats=quats,
        joint_speeds=speeds,
    )


def _from_table(content: bytes, joints: int) -> Recording:
    try:
        lines = content.decode("utf-8-sig").splitlines()
    except UnicodeError:
        raise InputError(
            "it is neither an npz file nor text in UTF-8. Save it as a CSV file in UTF-8."
        ) from None
    require(len(lines) <= _MOST_FRAMES, _too_many(len(lines)))
    require(
        max(map(len, lines), default=0) < csv.field_size_limit(),
        "it has a line that is far longer than a frame. Give each frame a line of its own.",
    )
    numbered = [(n, line.strip()) for n, line in enumerate(lines, 1) if line.strip(" \t,;")]
    comments = [line.lstrip("# ") for _, line in numbered if _COMMENT.match(line)]
    numbered = [(number, line) for number, line in numbered if not _COMMENT.match(line)]
    require(numbered, "it has no rows. Export it again.")
    # Where a comma is the decimal point, spreadsheets separate with semicolons or tabs.
    separator = next((mark for mark in ";\t," if mark in numbered[-1][1]), " ")
    width = BASE_COLUMNS + joints

    def cells_of(line: str) -> list[str]:
        if separator == " ":
            return line.split()
        return [
            cell.strip() for cell in next(csv.reader([line.rstrip(separator)], delimiter=separator))
        ]

    table = [(number, cells_of(line)) for number, line in numbered]
    # NumPy writes a header as a comment.
    header = next((cells for cells in map(cells_of, comments) if len(cells) == width), [])
    first = table[0][1]
    if not any(map(_is_number, first)) or first == [str(column) for column in range(len(first))]:
        header = table.pop(0)[1]
    require(table, "it has a header and no rows. Export it again.")
    for number, cells in table:
        require(
            len(cells) == width,
            f"line {number} has {len(cells)} columns, and this robot needs {width}: the base's "
            f"position and quaternion, and {joints} joints. "
            + (
                "Remove any column of times or frame numbers."
                if len(cells) == width + 1
                else "Use a whole clip that was made for this robot."
            ),
        )
    require(
        len(header) in (0, width),
        f"its header has {len(header)} names for {width} columns. Correct it, or remove it.",
    )
    rows = np.array([[_number(cell) for cell in cells] for _, cells in table])
    for row, column in np.argwhere(~np.isfinite(rows))[:1]:
        number, cells = table[row]
        raise InputError(
            f"line {number} has {cells[column][:20]!r} in column {column + 1}, where a finite "
            "number belongs. Mend or cut that frame."
        )
    scalar = _column_of_w(header)
    return Recording(
        rows,
        scalar_first=scalar == 3,
        is_order_stated=scalar is not None,
        joint_names=tuple(header[BASE_COLUMNS:]),
    )


def _column_of_w(header: list[str]) -> int | None:
    named = [i for i, name in enumerate(header) if re.search(r"(\b|_|q|quat|rot)w$", name.lower())]
    require(
        set(named) <= {3, 6},
        "its header has the quaternion in other columns than the fourth to the seventh. Put the "
        "base's position first, then its quaternion, and then the joints.",
    )
    return next(iter(named), None)


def _number(cell: str) -> float:
    return float(cell.replace(",", ".")) if _is_number(cell) else np.nan


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _too_many(frames: int) -> str:
    return f"it has {frames:,} frames, and the limit is {_MOST_FRAMES:,}. {_TOO_LONG}"
