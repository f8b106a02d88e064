"""A run's `config.json`, and the user's files that the run keeps beside it."""

import importlib.metadata
import json
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from surefoot.core.errors import InputError, require, unknown_name
from surefoot.core.files import Record, write_atomically
from surefoot.core.options import flatten
from surefoot.core.run_directory import RunDirectory
from surefoot.core.user_code import file_of, find_object
from surefoot.mdp.task import KeptFile
from surefoot.training.config import RunConfig, new_config, with_mjx_on_a_cpu
from surefoot.training.lookup import TaskLike, is_findable, make_task
from surefoot.training.teacher import StoredTeacher

_PACKAGES = ("surefoot", "jax", "jaxlib", "mujoco", "mujoco-mjx", "equinox", "optax", "numpy")
_NETWORKS = ("learner.actor_network", "learner.critic_network")
_MOST_KEPT_BYTES = 2**29


def save_config(directory: RunDirectory, name: str, config: RunConfig) -> None:
    """The first call also copies the files. Their options go on naming the originals."""
    earlier = directory.read_config() if directory.config.exists() else {}
    files = earlier.get("files", {}) if earlier else _keep_files(directory, config)
    options = flatten(config)
    options |= {n: earlier["options"][n] for n in files if n in earlier.get("options", {})}
    changed = [n for n in _changed(config) if n not in files or n in earlier.get("changed", [n])]
    stored = {"task": name, "options": options, "changed": changed, "files": files}
    directory.write_config(stored | {"versions": earlier.get("versions", _versions())})
    if (file := file_of(name)) and file.exists() and not directory.task_source.exists():
        write_atomically(directory.task_source, file.read_bytes())


def open_config(directory: RunDirectory, task: TaskLike | None = None) -> tuple[str, RunConfig]:
    """A run's task name and settings. `task` supplies a class that cannot be found by name."""
    stored = directory.read_config()
    name, options = stored.get("task"), stored.get("options")
    if not (isinstance(name, str) and isinstance(options, dict)):
        raise InputError(f"{directory.config} lacks its task or options. Restore it from a copy.")
    if task is None:
        require(
            is_findable(name),
            f"This run's task, {name}, was defined in a notebook or script. Open the run from "
            "Python, and pass the class as `task=`.",
        )
    made = make_task(task or with_own_source(directory, name) or name)
    known = flatten(made, "task.")
    fallbacks = {n: value for n, value in stored.get("fallbacks", {}).items() if n in known}
    for option in _NETWORKS:  # a network's file may import its neighbours
        if (file := file_of(str(options.get(option)))) and str(file.parent) not in sys.path:
            sys.path.append(str(file.parent))
    config = new_config(made, fallbacks | options | kept_file_options(directory))
    return name, with_mjx_on_a_cpu(config) if stored.get("auto_means_mjx") else config


def kept_file_options(directory: RunDirectory) -> dict[str, str]:
    """The options that name kept files, with the paths of the run's own copies."""
    files = directory.read_config().get("files", {})
    return {option: str(directory.path.absolute() / place) for option, place in files.items()}


def with_own_source(directory: RunDirectory, name: str) -> type | None:
    """The task's class from the run's copy of its file, if there is one."""
    if file_of(name) and directory.task_source.exists():
        return find_object(name, "task", directory.task_source)
    return None


def version_changes(directory: RunDirectory) -> str:
    """Which packages differ from those that the run began with; empty if none does."""
    then, now = directory.read_config().get("versions", {}), _versions()
    return ", ".join(f"{p} {then[p]} to {now[p]}" for p in now if then.get(p, now[p]) != now[p])


def portable_options(config: RunConfig) -> Record:
    """As JSON holds them, and without the paths that differ between places and hosts."""
    paths = {
        *(f"task.{name}" for name in config.factory.files()),
        *_NETWORKS,
        "init_from",
        "teacher",
    }
    options = {name: value for name, value in flatten(config).items() if name not in paths}
    return json.loads(json.dumps(options, default=os.fspath))


def _keep_files(directory: RunDirectory, config: RunConfig) -> dict[str, str]:
    """Returns each option's new value, as a path inside the run."""
    options, kept = flatten(config), {}
    given: dict[str, Any] = {f"task.{n}": file for n, file in config.factory.files().items()}
    given |= {name: file_of(options[name]) for name in _NETWORKS if options[name]}
    if config.teacher:
        given["teacher"] = StoredTeacher(config.teacher).as_kept()
    for option, file in given.items():
        if option not in options:
            raise unknown_name("option in declare_files,", option, options)
        if not file:
            continue
        name = file.name if isinstance(file, KeptFile) else Path(file).expanduser().absolute().name
        copy = directory.robot if name == directory.robot.name else directory.files / option / name
        for inside, content in _contents(option, file):
            write_atomically(copy / inside, content)
        kept[option] = str(copy.relative_to(directory.path))
        if option in _NETWORKS:
            kept[option] += ":" + options[option].rpartition(":")[2]
    return kept


def _contents(option: str, file: str | Path | KeptFile) -> Iterator[tuple[Path, bytes]]:
    if isinstance(file, KeptFile):
        yield Path(), file.content
        return
    root = Path(file).expanduser()
    require(root.exists(), f"{option} is {root}, and there is no such file. Check the path.")
    members, size = [], 0
    for path in filter(Path.is_file, root.rglob("*") if root.is_dir() else [root]):
        members.append(path)
        require(
            (size := size + path.stat().st_size) <= _MOST_KEPT_BYTES,
            f"{root} is over {_MOST_KEPT_BYTES // 2**20} MB, which is too much to keep with a run. "
            f"Point {option} at only what the task reads.",
        )
    yield from ((path.relative_to(root), path.read_bytes()) for path in members)


def _changed(config: RunConfig) -> list[str]:
    """The options from which `new_config` would make this config again."""
    options = flatten(config)
    changed: Mapping[str, Any] = {"algo": config.algo} if config.algo != "ppo" else {}
    while True:  # since a recipe follows some of them
        try:
            usual = flatten(new_config(type(config.task), changed))
        except InputError:
            return list(options)
        more = {name: value for name, value in options.items() if usual.get(name) != value}
        # The task's come first, since the learner's may merely have followed them.
        more = {n: v for n, v in more.items() if n.startswith("task.") and n not in changed} or more
        if more.keys() <= changed.keys():
            return list(changed)
        changed = {**changed, **more}


def _versions() -> dict[str, str]:
    versions = {package: importlib.metadata.version(package) for package in _PACKAGES}
    return versions | {"python": platform.python_version()}
