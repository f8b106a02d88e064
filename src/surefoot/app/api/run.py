"""A run directory, opened for reading."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.core.files import Record, read_records
from surefoot.core.run_directory import RunDirectory

if TYPE_CHECKING:
    from surefoot.training.lookup import TaskLike


class Run:
    """A run directory, opened for reading. The training may be finished, stopped or running.

    Args:
        directory: The run directory.
        task: The task's class, if the class was defined in a notebook or a script.
    """

    def __init__(self, directory: str | os.PathLike[str], *, task: TaskLike | None = None) -> None:
        self._directory, self._task = RunDirectory(directory), task
        self._directory.read_config()

    @classmethod
    def _on_another_host(cls, directory: str) -> Run:
        """One that this host may be unable to read."""
        run = cls.__new__(cls)
        run._directory, run._task = RunDirectory(directory), None
        return run

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def path(self) -> Path:
        """The run directory."""
        return self._directory.path

    @property
    def metrics(self) -> list[Record]:
        """The lines of `metrics.jsonl`, one for each update."""
        return read_records(self._directory.metrics)

    @property
    def incidents(self) -> list[Record]:
        """The lines of `incidents.jsonl`, which records what went wrong and what was done."""
        return read_records(self._directory.incidents)

    @property
    def score(self) -> Record | None:
        """The best policy's scores on fresh episodes, as from `evaluate`; None until the end."""
        return self._directory.read_score()

    @functools.cached_property
    def policy(self) -> Callable[..., Any]:
        """The best policy, as a JAX function from an `Env`'s observation to its action.

        The "actor" array alone is enough, unless the policy is symmetric or uses cameras. A policy
        with a memory is called as `policy(observation, memory)`, with None as the first memory, and
        returns `(action, next_memory)`.
        """
        from surefoot.app.api.in_process import best_policy

        return best_policy(self._directory, self._task)


Location = str | os.PathLike[str] | Run


def open_run(run: Location, task: TaskLike | None = None) -> Run:
    if isinstance(run, Run):
        return Run(run.path, task=task or run._task)
    return Run(run, task=task)
