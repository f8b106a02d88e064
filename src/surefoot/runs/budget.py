"""How long a run trains, and when it is evaluated."""

import dataclasses
from typing import Literal

from surefoot.runs.checkpoints import Checkpoint


@dataclasses.dataclass(frozen=True)
class Budget:
    total: float
    every: float
    """How much is spent between evaluations."""
    unit: Literal["steps", "seconds"] = "steps"

    def spent(self, now: Checkpoint) -> float:
        return now.step if self.unit == "steps" else now.learning_seconds

    def evaluations(self, now: Checkpoint) -> int:
        """How many have come due."""
        return int(self.spent(now) / self.every + 1e-9)  # a third of 100, three times, is 100

    def is_spent(self, now: Checkpoint) -> bool:
        return self.spent(now) >= self.total
