"""Finds the files of ROS packages and expands xacro, without ROS."""

from pathlib import Path
from xml.etree import ElementTree

from surefoot.core.errors import InputError


def find_file(name: str, file: Path, mesh_folder: str = "") -> Path | None:
    """The file that a URDF names. A package is any folder above it with the rest of the path."""
    path = Path(name.removeprefix("package://").removeprefix("file://").replace("\\", "/"))
    folders = [*file.parents, file.parent / mesh_folder]
    endings = [path, Path(*path.parts[1:])] if name.startswith("package://") else [path]
    places = (folder / ending for folder in folders for ending in endings)
    return next(filter(Path.is_file, places), None)


def expand_xacro(file: Path) -> ElementTree.Element:
    """The URDF, with each argument at its default."""
    from unittest import mock

    import xacro.substitution_args  # here, or every run would wait for it

    missing = []

    def find(name: str) -> str:
        """A missing package matters only once a file in it is needed."""
        if (folder := _find_package(name, file)) is None:
            missing.append(name)
        return str(folder or f"package://{name}")

    # xacro has no hook for this, and would ask a ROS installation.
    with mock.patch.object(xacro.substitution_args, "_eval_find", find):
        try:
            return ElementTree.fromstring(xacro.process_file(str(file)).toxml())
        except Exception as error:  # its expressions are Python's, and may raise anything
            why = " ".join(str(error).split())
            for name in (name for name in missing if f"package://{name}" in why):
                why = f"the package {name} is in no folder above the file"
            raise InputError(
                f"xacro cannot expand it ({why}). Keep its packages side "
                "by side, and give each argument a default, or expand it yourself with: "
                "xacro FILE NAME:=VALUE > robot.urdf"
            ) from None


def _find_package(name: str, file: Path) -> Path | None:
    """A folder of that name above or beside the file's, or one whose package.xml has the name."""
    for folder in file.parents:
        manifest = folder / "package.xml"
        stated = manifest.is_file() and ElementTree.parse(manifest).findtext("name", "").strip()
        if name in (folder.name, stated):
            return folder
    return next(filter(Path.is_dir, (folder / name for folder in file.parents)), None)
