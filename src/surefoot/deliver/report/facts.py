"""What a report says of one run, read from its directory."""

import bisect
import math
import shlex
from typing import Any

from surefoot.base.files import Record, read_records
from surefoot.base.layout import RunDirectory, stored_options
from surefoot.deliver.report.charts import Point

_PARTS_OF_THE_TIME = {
    "Compiling": "time/compiling",
    "Native physics": "time/physics",
    "Evaluating": "time/evaluating",
}


class Facts:
    def __init__(self, directory: RunDirectory) -> None:
        self.directory, self._config = directory, directory.read_config()
        self.task = str(self._config.get("task"))
        self.options = stored_options(self._config.get("options", {}))
        self.versions = self._config.get("versions", {})
        self.incidents = read_records(directory.incidents)
        self.curves: dict[str, list[Point]] = {}
        for line in read_records(directory.metrics):
            for name, value in line.items():
                if _is_number(value) and _is_number(line.get("step")):
                    self.curves.setdefault(name, []).append((line["step"], value))

    def last(self, name: str) -> float:
        return self.curves.get(name, [(0, 0)])[-1][1]

    @property
    def best(self) -> Point | None:
        return max(self.curves.get("eval/return", ()), key=lambda point: point[1], default=None)

    def seconds_at(self, step: float) -> float:
        clock = self.curves.get("time/seconds", [(0, 0)])
        return clock[min(bisect.bisect_left(clock, (step,)), len(clock) - 1)][1]

    def time_spent(self) -> dict[str, float]:
        parts = {
            label: sum(seconds for _, seconds in self.curves.get(name, ()))
            for label, name in _PARTS_OF_THE_TIME.items()
        }
        return parts | {
            "Acting and learning": max(0, self.last("time/seconds") - sum(parts.values()))
        }

    def command(self) -> str:
        """A run from before the changes were recorded gets all its options."""
        changed = self._config.get("changed", list(self.options))
        options = {name: self.options[name] for name in changed if name in self.options}
        if self.task.startswith("__main__:"):
            return f"surefoot.train({self.task.partition(':')[2]}, options={options!r})"
        flags = (_flag(name, value) for name, value in options.items())
        return shlex.join(["surefoot", "train", self.task, *filter(None, flags)])


def step_of(incident: Record) -> float:
    return incident["step"] if _is_number(incident.get("step")) else 0


def as_typed(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(as_typed, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _flag(name: str, value: Any) -> str | None:
    if name == "video":
        return None if value else "--no-video"
    if name == "portable":
        return "--portable" if value else None
    return f"--{name.replace('_', '-')}={as_typed(value)}"


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
