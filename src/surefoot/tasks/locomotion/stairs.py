"""The Go1 on stairs and other terrain."""

import dataclasses

from surefoot.mdp import (
    Flat,
    Ground,
    HeightScan,
    Recipe,
    StairsDown,
    StairsUp,
    Terrain,
)
from surefoot.tasks.locomotion.go1 import Go1Walk
from surefoot.tasks.locomotion.rewards import RewardWeights

_KINDS = ("flat", "stairs_up", "stairs_down", "slopes", "boxes")
_CLIMBING = RewardWeights(speed=6.0, turn=3.0, power=-0.5, action_rate=-0.15)

_SEEN = Ground(terrain=Terrain(kinds=_KINDS), scan=HeightScan(seen_by="actor"))
_FELT = Ground(
    terrain=Terrain(
        kinds=_KINDS,
        first_level=3,
        flat=Flat(share=3.0),
        stairs_up=StairsUp(height=0.16),
        stairs_down=StairsDown(height=0.16),
    ),
    scan=HeightScan(seen_by="critic"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Go1WalkStairs(Go1Walk):
    """A Unitree Go1 walks over stairs, slopes and boxes, which it sees in a height scan."""

    ground: Ground = _SEEN
    high_steps: bool = True
    """For stairs: higher and slower steps, a wider range of actions, and gentler pushes."""
    push_seconds: float = 4.0
    """The mean time between pushes."""
    lasting_per_fall: float = 1.0
    """The curriculum rises while more episodes than this last for each that ends in a fall."""
    rewards: RewardWeights = _CLIMBING

    def declare_recipes(self) -> dict[str, Recipe]:
        recipes = super().declare_recipes()
        ppo = dataclasses.replace(recipes["ppo"], steps=8_000_000, evaluations=8)
        return recipes | {"ppo": ppo}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Go1WalkStairsBlind(Go1WalkStairs):
    """A Unitree Go1 feels its way over stairs. Distil it from Go1WalkStairs, with --teacher."""

    ground: Ground = _FELT
