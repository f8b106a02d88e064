"""Brings what an earlier format of run stored into the current one.

A migration goes by the stored version and names alone, and never by what the content looks like.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TypeVar

from surefoot.core.files import Record

T = TypeVar("T")

RUN_FORMAT_VERSION = 2

# Options that some runs of format 1 lack, with the values that held until they were added.
_OWN_WALKING_OPTIONS_1 = {"task.curriculum": False, "task.ground.obstacles": False}
_WALKING_OPTIONS_1 = {
    "task.solver_warm_start": True,
    "task.lasting_per_fall": 2,
    "task.body_collisions": False,
    "task.recovery_steps": False,
}
_PIXEL_OPTIONS_1 = {"task.pixels.simplified": True}
_PPO_OPTIONS_1 = {"learner.smoothness": 0}
_SAC_OPTIONS_1 = {"learner.anneal_steps": 0, "learner.usual_action": 1, "learner.action_penalty": 0}
_WALKING_TASKS_1 = ("Go1Walk", "Go1WalkRough", "G1Walk", "Walk", "Go1JoystickFlatTerrain")
_ARRAY_PREFIXES_1 = {
    "state/env/level": "state/env/curriculum/level",
    "state/env/episodes/world/_level": "state/env/episodes/world/curriculum/level",
    "state/env/episodes/sight": "state/env/episodes/cameras",
    "state/agent/owed": "state/agent/step_remainder",
    "best/owed": "best/step_remainder",
}
_HISTORY_FIELDS_1 = {"strikes": "collapsed_in_a_row", "pace": "update_scale"}


def migrated_config(stored: Record, run: Path) -> Record:
    """`config.json`. Its `fallbacks` are values for those of the options that the task has."""
    task, options = stored.get("task"), stored.get("options")
    if stored["format_version"] > 1 or not (isinstance(task, str) and isinstance(options, dict)):
        return stored
    if task.startswith("surefoot.") and ":" in task:  # by a module that has since moved
        task = task.rpartition(":")[2]
    files = {"task.robot_file": "robot.json"} if (run / "robot.json").exists() else {}
    return stored | {
        "task": task,
        "options": _unstated_1(task, options) | options,
        "fallbacks": _fallbacks_1(task),
        "files": files,
        "auto_means_mjx": True,  # for Playground's and Brax's environments, on a CPU
    }


def migrated_study_options(task: str, options: Record, known: Collection[str]) -> Record:
    """A study of the first release lacks the options that were added since. Later ones have all."""
    earlier = _fallbacks_1(task) | _unstated_1(task, options)
    return {name: value for name, value in earlier.items() if name in known} | options


def migrated_arrays(arrays: Mapping[str, T], version: int) -> dict[str, T]:
    """The arrays of a checkpoint, under today's names."""

    def renamed(name: str) -> str:
        for old, new in _ARRAY_PREFIXES_1.items():
            if name == old or name.startswith(f"{old}/"):
                return new + name.removeprefix(old)
        return name

    return {name if version > 1 else renamed(name): array for name, array in arrays.items()}


def migrated_notes(notes: Record, version: int) -> Record:
    if version > 1 or "standing" not in notes:
        return notes
    history = {_HISTORY_FIELDS_1.get(name, name): v for name, v in notes["standing"].items()}
    # Format 1 left out the fields that only a task's parents asked for. A step recomputes them.
    return notes | {"history": history, "may_lack": "state/env/episodes/world/data/"}


def _unstated_1(task: str, options: Record) -> Record:
    learner = _PPO_OPTIONS_1 if options.get("algo", "ppo") == "ppo" else _SAC_OPTIONS_1
    walking = {"task.curriculum": False} if task in _WALKING_TASKS_1 else {}
    return {
        **learner,
        **walking,
        **(_PIXEL_OPTIONS_1 if options.get("task.pixels.cameras") else {}),
    }


def _fallbacks_1(task: str) -> Record:
    return _WALKING_OPTIONS_1 | ({} if task in _WALKING_TASKS_1 else _OWN_WALKING_OPTIONS_1)
