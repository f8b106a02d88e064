"""The picking task on an arm from a file, on the Panda and on the SO-101."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

from surefoot import mdp
from surefoot.tasks.manipulation.picking import Picking

_WRIST_CAMERA = mdp.Pixels(
    cameras=("wrist",),
    proprioception=("all",),
    variation=mdp.Variation(
        colours=0.12, brightness=0.3, light_angle=0.5, camera_position=0.003, camera_angle=0.02
    ),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pick(Picking):
    """Any arm with a gripper brings a box to a goal in the air. Name it with --robot."""

    robot_file: str = ""
    """MJCF, URDF, xacro or menagerie:NAME."""
    gripper: tuple[str, ...] = ()
    """The joints that close the gripper, where Surefoot cannot tell them."""

    @property
    def arm(self) -> mdp.Arm:
        return self._opened[0]

    def declare_files(self) -> dict[str, str | Path | mdp.KeptFile]:
        return {"robot_file": self._opened[1]} if type(self).arm is Pick.arm else {}

    def find_warnings(self) -> Iterator[str]:
        yield from super().find_warnings()
        if type(self)._embedded is Pick._embedded:
            gripper = " ".join(self.arm.gripper)
            yield f"Check what Surefoot made of the arm: gripper {gripper}, {self.layout}."

    @functools.cached_property
    def _opened(self) -> tuple[mdp.Arm, mdp.KeptFile]:
        return mdp.read_arm(self.robot_file, self.gripper) if self.robot_file else self._embedded()

    def _embedded(self) -> tuple[mdp.Arm, mdp.KeptFile]:
        raise mdp.InputError("Pick needs an arm, as in: --robot my_arm.xml")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PandaPick(Pick):
    """A Franka Panda brings a box to a goal in the air, and holds it there."""

    def declare_recipes(self) -> dict[str, mdp.Recipe]:
        recipes = super().declare_recipes()
        return (
            recipes if self.pixels.cameras else recipes | {"ppo": recipes["ppo"].changed(1_200_000)}
        )

    def _embedded(self) -> tuple[mdp.Arm, mdp.KeptFile]:
        return mdp.embedded_arm(mdp.panda.build)


@dataclasses.dataclass(frozen=True, kw_only=True)
class PandaPickPixels(PandaPick):
    """PandaPick with a camera on the wrist in place of the box's pose. Give it a --teacher."""

    pixels: mdp.Pixels = _WRIST_CAMERA


@dataclasses.dataclass(frozen=True, kw_only=True)
class So101Pick(Pick):
    """An SO-101 brings a box to a goal in the air, and holds it there."""

    area: tuple[float, float, float, float] | None = (0.14, 0.32, -0.16, 0.16)
    """The lowest and highest x, and y, of the box's start and of the goal. None suits the arm."""
    heights: tuple[float, float] | None = (0.06, 0.24)
    """The lowest and highest goal, in m. None suits the arm."""

    def _embedded(self) -> tuple[mdp.Arm, mdp.KeptFile]:
        return mdp.embedded_arm(mdp.so101.build)
