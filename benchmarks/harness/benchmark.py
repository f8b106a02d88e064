"""A benchmark is a function that measures one case, with the list of its cases."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

Case = dict[str, str | int]
Row = dict[str, Any]
Measure = Callable[..., Row | list[Row]]


@dataclasses.dataclass(frozen=True)
class Benchmark:
    measure: Measure
    """Takes a case as its arguments, and returns a row of figures, or several.

    A row's entry `peers` gives the versions of other people's packages that took part.
    """
    cases: list[Case]
    median: bool

    @property
    def name(self) -> str:
        """As in "policies/picking"."""
        return f"{self.measure.__module__.split('.')[1]}/{self.measure.__name__}"

    def name_of(self, case: Case) -> str:
        """As in "policies/picking/PandaPick/0"."""
        return "/".join([self.name, *map(str, case.values())])


def benchmark(
    *cases: Case, median: bool = False, **axes: Sequence[str | int]
) -> Callable[[Measure], Benchmark]:
    """Make a benchmark with these cases, or with one for each combination of the axes' values.

    Args:
        median: End its table with a row of the medians.
    """
    grid = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    return lambda measure: Benchmark(measure, list(cases) or grid, median)
