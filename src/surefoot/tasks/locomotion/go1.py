"""The walking task on a Unitree Go1."""

import dataclasses

from surefoot.mdp import Ground, LeggedRobot, Recipe, go1
from surefoot.tasks.locomotion import recipes
from surefoot.tasks.locomotion.rewards import RewardWeights
from surefoot.tasks.locomotion.walking import Walking

GO1 = LeggedRobot(
    model=go1.build,
    feet=tuple(go1.LEGS),
    imu="imu",
    default_pose=(-0.1, 0.9, -1.8, 0.1, 0.9, -1.8) * 2,  # feet apart, to stand up to pushes
    kp=(35.0,) * 12,
    kd=(0.8,) * 12,
    action_scale=0.8,
    pose_weights=(1.0, 0.2, 0.1) * 4,
    mirror=go1.MIRROR,
    foot_phases=(0.0, 0.5, 0.5, 0.0),  # a trot
    gait_frequency=2.4,
    swing_height=0.05,
    command_limits=(1.2, 0.6, 1.2),
)
_THRIFTY = RewardWeights(turn=2.5, power=-0.8)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Go1Walk(Walking):
    """A Unitree Go1 follows joystick commands."""

    push_seconds: float = 2.0
    """The mean time between pushes."""
    rewards: RewardWeights = _THRIFTY

    @property
    def robot(self) -> LeggedRobot:
        return GO1

    @property
    def _ppo_without_terrain(self) -> Recipe:
        return recipes.QUADRUPED_PPO


_BUMPS = Ground(roughness=0.16)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Go1WalkRough(Go1Walk):
    """A Unitree Go1 follows joystick commands over bumps that it cannot see."""

    ground: Ground = _BUMPS
    push_seconds: float = 3.0
    """The mean time between pushes."""
    rewards: RewardWeights = dataclasses.field(default_factory=RewardWeights)

    @property
    def _ppo_without_terrain(self) -> Recipe:
        return recipes.QUADRUPED_PPO.changed(7_000_000)
