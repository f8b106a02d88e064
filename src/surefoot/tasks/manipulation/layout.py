"""The size of the box to be picked, where it lies, and where its goals are."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from surefoot import mdp

_CLEAR_OF_THE_BASE = 0.2  # as a share of the distance to the far end of the arm's own area


class Layout(NamedTuple):
    """In m."""

    sides: np.ndarray
    low: np.ndarray
    """The goals' lowest corner. The box starts on the floor below them."""
    high: np.ndarray

    def require_possible(self, arm: mdp.Arm, size_spread: float) -> None:
        least, most = arm.box[0] / 4, arm.gap / (1 + size_spread)
        fits = self.sides[:2].max() < most and self.sides[2] < arm.length / 2
        mdp.require(
            fits and self.sides.min() >= least,
            f"task.box_size is {_listed(self.sides)} m, and this gripper holds a box that is "
            f"{least:.3f} to {most:.3f} m wide. Give three such lengths, in m.",
        )
        furthest = np.linalg.norm(np.maximum(-self.low, self.high))
        nearest = np.linalg.norm(np.clip(0, self.low[:2], self.high[:2]))
        clear = _CLEAR_OF_THE_BASE * max(map(abs, arm.area))
        mdp.require(
            nearest > clear and furthest < arm.length,
            f"task.area and task.heights reach from {nearest:.2f} to {furthest:.2f} m from the "
            f"base, and this arm works only from {clear:.2f} to at most {arm.length:.2f} m. Keep "
            f"near its own area, {_listed(arm.area)}, and heights, {_listed(arm.heights)}.",
        )

    def __str__(self) -> str:
        """In the form of the options that change it."""
        *area, lowest, highest = np.c_[self.low, self.high].ravel()
        return (
            f"box size {_listed(self.sides)}, area {_listed(area)}, "
            f"heights {_listed((lowest, highest))}"
        )


def _listed(lengths: Iterable[float]) -> str:
    return " ".join(f"{length:.3g}" for length in lengths)
