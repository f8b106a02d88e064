"""The public functions that load JAX into the caller's own process."""

import inspect
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from surefoot.app.api.foreign_code import announce_code
from surefoot.app.compat.playground_config import translate_overrides
from surefoot.core.errors import require
from surefoot.core.kept_modules import importing_copies
from surefoot.core.options import convert
from surefoot.core.run_directory import RunDirectory
from surefoot.envs.env import Env, Observation
from surefoot.sim.engines import EngineName
from surefoot.tasks.built_in import BUILT_IN
from surefoot.training.config import RunConfig, new_config, with_mjx_on_a_cpu
from surefoot.training.lookup import TaskLike, lasting_name
from surefoot.training.setup import make_env, open_policy
from surefoot.training.stored_config import open_config


def load(
    task: TaskLike,
    *,
    worlds: int | None = None,
    physics: EngineName = "auto",
    options: Mapping[str, Any] | None = None,
    config_overrides: Mapping[str, Any] | None = None,
) -> Env:
    """Make a batched environment in this process, whose `reset` and `step` can be jitted.

    Args:
        task: Any task that `train` takes.
        worlds: The number of parallel worlds. The default is 1, or the batch size that
            `config_overrides` gives the renderer.
        physics: The physics engine, as for `train`. On a CPU, "auto" leaves a Playground or Brax
            environment on "mjx", which JAX can differentiate through, although "native" is faster.
        options: Options by their dotted names, as in `{"task.push_speed": 1.0}`.
        config_overrides: Settings under MuJoCo Playground's names, as in `{"ctrl_dt": 0.04}`.
    """
    theirs: dict[str, Any] = {}
    if config_overrides:
        name, theirs = translate_overrides(lasting_name(task), config_overrides, warnings.warn)
        task = name if isinstance(task, str) else task
    batch = convert("The renderer's batch size", theirs.pop("learner.worlds", 1), int)
    config = new_config(
        task, theirs | ({} if physics == "auto" else {"physics": physics}) | dict(options or {})
    )
    env = make_env(with_mjx_on_a_cpu(config), batch if worlds is None else worlds)
    for text in env._warnings():
        warnings.warn(text, stacklevel=2)
    return env


def export_policy(
    env: Env, policy: Callable[[Observation], Any], out: str | os.PathLike[str] = "policy.onnx"
) -> Path:
    """Write a policy that you trained yourself as an ONNX file, with the task's whole controller.

    Args:
        env: The environment that `load` returned.
        policy: A JAX function from that environment's observation to its action, both batched. The
            function may read the group "actor", and "mirrored" or "pixels" if the task has them.
        out: The file to write.

    Returns:
        The path of the ONNX file.
    """
    from surefoot.deploy.own_policy import export_function  # ONNX is slow to import

    export_function(env, policy, Path(out))
    return Path(out)


def list_tasks() -> dict[str, str]:
    """Return a one-line description of each built-in task, by the task's name."""
    return {
        name: (inspect.getdoc(task) or "").partition("\n")[0] for name, task in BUILT_IN.items()
    }


def best_policy(directory: RunDirectory, task: TaskLike | None) -> Callable[..., Any]:
    """See `Run.policy`."""
    announce_code(directory)
    with importing_copies(directory):
        _, best, _ = open_policy(directory, open_config(directory, task)[1])

    def policy(observation: Any, memory: Any = None) -> Any:
        groups = dict(observation) if isinstance(observation, Mapping) else {"actor": observation}
        require(
            groups.keys() >= set(best.groups),
            f"This policy reads {' and '.join(best.groups)}, so it needs the whole observation "
            "that the Env gave.",
        )
        if not best.memory_size:
            return best(groups)
        return best.act(groups, best.blank_memory(groups) if memory is None else memory)

    return policy


def default_config(task: str, algo: str) -> RunConfig:
    """For the help text."""
    return new_config(task, {"algo": algo})
