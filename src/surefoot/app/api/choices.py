"""What `train` and `tune` make of their arguments."""

import re
from collections.abc import Mapping
from typing import Any

from surefoot.core.errors import require
from surefoot.core.options import convert, flatten
from surefoot.core.run_directory import CheckpointName
from surefoot.core.user_code import file_of


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def chosen_options(algo: Any, options: Mapping[str, Any] | None, **others: Any) -> dict[str, Any]:
    """`algo` is a name, a learner's config, or None."""
    chosen = given(algo=algo)
    if not isinstance(algo, str | None):
        chosen = {"algo": algo._algo} | flatten(algo, "learner.")
    chosen |= given(**others) | dict(options or {})
    return chosen | {name: _findable(value) for name, value in chosen.items() if _is_network(name)}


def checked(checkpoint: str) -> CheckpointName:
    return convert("checkpoint", checkpoint, CheckpointName)


def on_terrain(terrain: str | None, height: float | None) -> dict[str, Any]:
    require(terrain or height is None, "--height is that of a terrain. Add --terrain KIND.")
    return {"terrain": terrain, "height": height}


def _is_network(option: str) -> bool:
    return option.replace("-", "_") in ("learner.actor_network", "learner.critic_network")


def _findable(network: Any) -> Any:
    """A network's name in a form that finds it from any directory and process."""
    if isinstance(network, type):
        require(
            network.__module__ != "__main__" and "<locals>" not in network.__qualname__,
            f"A run must be able to find {network.__name__} again. Put it in a file of its own.",
        )
        return f"{network.__module__}:{network.__name__}"
    if isinstance(network, str) and (file := file_of(network)):
        return f"{file}:{network.rpartition(':')[2]}"
    return network


def folder_name(task: Any) -> str:
    name = task if isinstance(task, str) else getattr(task, "__name__", type(task).__name__)
    return re.sub(r"[^\w-]+", "_", name.rpartition(":")[2])[:80]
