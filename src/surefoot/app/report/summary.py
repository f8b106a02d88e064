"""What a report says of one run, read from its directory."""

import bisect
import math
import re
import shlex
from array import array
from collections import defaultdict
from typing import Any

from surefoot.app.report.charts import Point
from surefoot.core.files import Record, each_record, read_records
from surefoot.core.run_directory import RunDirectory

_MOST_POINTS = 200


class Curve:
    """`points` are means of neighbours, each at its last step. The rest is exact."""

    def __init__(self) -> None:
        self.total = self.last = 0.0
        self.highest: Point | None = None
        self.points: list[Point] = []
        self._count, self._group_size = 0, 1

    def add(self, step: float, value: float) -> None:
        self.total, self.last = self.total + value, value
        if self.highest is None or value > self.highest[1]:
            self.highest = step, value
        if self._count == _MOST_POINTS * self._group_size:
            pairs = zip(self.points[::2], self.points[1::2], strict=True)
            self.points = [(end, (first + second) / 2) for (_, first), (end, second) in pairs]
            self._group_size *= 2
        earlier = self._count % self._group_size
        mean = self.points.pop()[1] if earlier else 0
        self.points.append((step, mean + (value - mean) / (earlier + 1)))
        self._count += 1


_PARTS_OF_THE_TIME = {
    "Compiling": "time/compiling",
    "Native physics": "time/physics",
    "Evaluating": "time/evaluating",
}


class RunSummary:
    def __init__(self, directory: RunDirectory) -> None:
        self.directory, self._config = directory, directory.read_config()
        self.task = str(self._config.get("task"))
        self.options = self._config.get("options", {})
        self._scores = directory.read_score() or {}
        self.score = self._scores.get("return_mean")
        self.versions = self._config.get("versions", {})
        self.incidents = read_records(directory.incidents)
        self.curves: defaultdict[str, Curve] = defaultdict(Curve)
        self._steps, self._seconds = array("d"), array("d")
        for line in each_record(directory.metrics):
            if _is_number(line.get("step")):
                self._add(line)

    def _add(self, line: Record) -> None:
        for name, value in line.items():
            if _is_number(value):
                self.curves[name].add(line["step"], value)
        if _is_number(line.get("time/seconds")):
            self._steps.append(line["step"])
            self._seconds.append(line["time/seconds"])

    def last(self, name: str) -> float:
        return self.curves[name].last

    @property
    def best(self) -> Point | None:
        return self.curves["eval/return"].highest

    def failures_by_time(self) -> list[Point]:
        """In each part of a clip, for the delivered policy, or else at the last evaluation."""
        latest = {name.removeprefix("eval/"): curve.last for name, curve in self.curves.items()}
        return sorted(
            (float(match[1]), rate)
            for name, rate in (self._scores or latest).items()
            if (match := re.fullmatch(r"failures_from/(\d+\.\d)", name)) and _is_number(rate)
        )

    def seconds_at(self, step: float) -> float:
        index = min(bisect.bisect_left(self._steps, step), len(self._steps) - 1)
        return self._seconds[index] if self._seconds else 0

    def time_spent(self) -> dict[str, float]:
        parts = {label: self.curves[name].total for label, name in _PARTS_OF_THE_TIME.items()}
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
