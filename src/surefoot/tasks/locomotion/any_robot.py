"""The walking task on a robot from a file, and on the G1 and Go2, which are read likewise."""

import dataclasses
import functools
from pathlib import Path

from surefoot import mdp
from surefoot.tasks.locomotion import recipes
from surefoot.tasks.locomotion.rewards import RewardWeights
from surefoot.tasks.locomotion.walking import Walking

_EAGER = RewardWeights(speed=6.0, turn=3.0, power=-0.9, action_rate=-0.2)
# The feet pass through each other in training, and broad ones would meet in a sidestep.
_WARY = dataclasses.replace(_EAGER, crossing=-20.0)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walk(Walking):
    """Any legged robot follows joystick commands. Name it with --robot."""

    robot_file: str = ""
    """MJCF, URDF, menagerie:NAME, or a robot sheet. A biped has other defaults than these."""
    lasting_per_fall: float = 0.4
    """The curriculum rises while more episodes than this last for each that ends in a fall."""
    recovery_steps: bool = True
    """A biped that is told to stand is rewarded for stepping on, until it has slowed down."""
    rewards: RewardWeights = _WARY

    @property
    def robot(self) -> mdp.LeggedRobot:
        return self._opened[0]

    def declare_files(self) -> dict[str, str | Path | mdp.KeptFile]:
        return {"robot_file": self._opened[1]} if type(self).robot is Walk.robot else {}

    @property
    def _ppo_without_terrain(self) -> mdp.Recipe:
        has_a_robot = self.robot_file or type(self).robot is not Walk.robot
        is_biped = has_a_robot and len(self.robot.feet) == 2
        return recipes.ANY_BIPED_PPO if is_biped else recipes.MANY_LEGS_PPO

    @functools.cached_property
    def _opened(self) -> tuple[mdp.LeggedRobot, mdp.KeptFile]:
        return mdp.read_robot(self.robot_file) if self.robot_file else self._embedded()

    def _embedded(self) -> tuple[mdp.LeggedRobot, mdp.KeptFile]:
        raise mdp.InputError("Walk needs a robot, as in: --robot my_robot.urdf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class G1Walk(Walk):
    """A Unitree G1 humanoid follows joystick commands."""

    recovery_steps: bool = False
    """A biped that is told to stand is rewarded for stepping on, until it has slowed down."""
    rewards: RewardWeights = _EAGER

    @property
    def _ppo_without_terrain(self) -> mdp.Recipe:
        return recipes.BIPED_PPO

    def _embedded(self) -> tuple[mdp.LeggedRobot, mdp.KeptFile]:
        return mdp.embedded_robot(mdp.g1.build)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Go2Walk(Walk):
    """A Unitree Go2 follows joystick commands."""

    @property
    def _ppo_without_terrain(self) -> mdp.Recipe:
        return recipes.QUADRUPED_PPO

    def _embedded(self) -> tuple[mdp.LeggedRobot, mdp.KeptFile]:
        return mdp.embedded_robot(mdp.go2.build)
