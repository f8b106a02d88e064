"""The options that make any task one to be learned from cameras."""

import dataclasses

import numpy as np

from surefoot.core.errors import require
from surefoot.core.options import require_positive
from surefoot.sim.render.variation import Variation

_NO_VARIATION = Variation()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pixels:
    """The camera images that the actor sees. The critic keeps the true state."""

    cameras: tuple[str, ...] = ()
    """The model's cameras to look through, or overview. With none, the actor gets the state."""
    size: tuple[int, int] = (64, 64)
    """Each image's width and height."""
    grey: bool = False
    """One channel for each image, in place of red, green and blue."""
    history: int = 1
    """How many of the latest frames the actor sees."""
    proprioception: tuple[str, ...] = ()
    """The actor's terms that it keeps beside the images, by name, or all."""
    shadows: bool = False
    """Draw shadows, which is slower."""
    simplified: bool = False
    """Draw each mesh as one fitted shape, and textures as checkers or plain colours."""
    variation: Variation = _NO_VARIATION

    def __post_init__(self) -> None:
        require_positive(self, "task.pixels.", "history")
        require(
            np.shape(self.size) == (2,) and min(self.size) > 0,
            f"task.pixels.size must be a width and a height above 0, not {self.size}.",
        )
        fields = dataclasses.fields(self)
        require(
            self.cameras or all(getattr(self, field.name) == field.default for field in fields),
            "The options under task.pixels mean nothing without task.pixels.cameras. Name a "
            "camera, such as overview.",
        )

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """The shape of one frame: the height, the width, and the channels of all cameras."""
        return self.size[1], self.size[0], len(self.cameras) * (1 if self.grey else 3)
