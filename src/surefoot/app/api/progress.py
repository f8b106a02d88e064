"""How far a run has got."""

import collections
import dataclasses
from collections.abc import Mapping

from surefoot.core.files import Record

# Long enough to take in an evaluation, so that the time left allows for them.
_RATE_WINDOW = 200


@dataclasses.dataclass(frozen=True)
class Progress:
    """The state of a training, which `on_progress` gets after each update and change of phase."""

    phase: str = "starting"
    """One of starting, compiling, training, evaluating and exporting."""
    step: int = 0
    """The environment steps taken so far, over all worlds."""
    steps: int = 0
    """The run's budget in steps. The value is 0 until the first update."""
    steps_per_second: float | None = None
    """The rate over the recent updates, or None until there are two updates."""
    metrics: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """The latest value of everything in `metrics.jsonl`."""

    @property
    def seconds_left(self) -> float | None:
        """The estimated time until the budget is spent, or None while the rate is unknown."""
        if not self.steps_per_second:
            return None
        return max(0, self.steps - self.step) / self.steps_per_second


class Tracker:
    """Folds the worker's messages into a `Progress`."""

    def __init__(self) -> None:
        self.progress = Progress()
        self._recent: collections.deque[tuple[float, int]] = collections.deque(maxlen=_RATE_WINDOW)

    def take(self, message: Record) -> Progress:
        if message["event"] == "phase":
            if message["name"] == "starting":  # a restart: the count goes back to a checkpoint
                self._recent.clear()
            self.progress = dataclasses.replace(self.progress, phase=message["name"])
        else:
            # The worker's clock, since updates that waited for an evaluation arrive together.
            now, step = message["metrics"]["time/seconds"], message["step"]
            self._recent.append((now, step))
            since, earlier = self._recent[0]
            rate = (step - earlier) / (now - since) if now > since else None
            metrics = {**self.progress.metrics, **message["metrics"]}
            self.progress = Progress("training", step, message["steps"], rate, metrics)
        return self.progress
