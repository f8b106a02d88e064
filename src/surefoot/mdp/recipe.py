"""A task's tuned defaults for one algorithm."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A task's tuned defaults for one algorithm. Option files and flags override a recipe.

    Args:
        steps: The budget on a CPU. A GPU gets more worlds, and more steps with them.
        learner: The algorithm's options that differ from the algorithm's defaults, by name.
        evaluations: The number of evaluations in that budget.
        anneal: Whether to spread the algorithm's schedules over the whole budget.
    """

    steps: int
    learner: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    evaluations: int = 20
    anneal: bool = False

    def changed(self, steps: int | None = None, **learner: Any) -> Self:
        """Return a copy with another budget, or with the given learner options changed."""
        return dataclasses.replace(
            self, steps=steps or self.steps, learner={**self.learner, **learner}
        )
