"""The G1 on stairs and other terrain."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms, World
from surefoot.tasks.locomotion.any_robot import G1Walk
from surefoot.tasks.locomotion.rewards import RewardWeights

_GROUND = mdp.Ground(
    terrain=mdp.Terrain(
        kinds=("flat", "stairs_up", "stairs_down", "slopes", "boxes"),
        stairs_up=mdp.StairsUp(height=0.18, tread=(0.27, 0.4)),
        stairs_down=mdp.StairsDown(height=0.18, tread=(0.27, 0.4), share=3.0),
        slopes=mdp.Slopes(height=0.25, share=0.3),
        boxes=mdp.Boxes(height=0.12, share=0.3),
    ),
    scan=mdp.HeightScan(seen_by="actor", ahead=0.63, behind=0.14, aside=0.07, spacing=0.07),
)
_RANDOMIZATION = mdp.Randomization(friction=(0.6, 1.2), payload=(-0.03, 0.1))
# For each leg's hip pitch, roll and yaw, knee, and ankle pitch and roll, in rad.
_REACH = (0.9, 0.4, 0.35, 1.1, 0.8, 0.35)
_LIFT = np.array([-0.36, 0, 0, 0.72, -0.36, 0], np.float32)  # which raises a level foot by 11 cm
_MOTORS_LAG = 0.03  # in s


@dataclasses.dataclass(frozen=True, kw_only=True)
class G1StairsWeights(RewardWeights):
    """Each term's weight. Penalties are negative."""

    tiptoe: float = -3.0
    """Feet that are not level."""


_WEIGHTS = G1StairsWeights(speed=8.0, gait=1.0, pose=-0.5, power=-0.5, action_rate=-0.2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class G1WalkStairs(G1Walk):
    """A Unitree G1 humanoid walks over stairs, slopes and boxes, which it sees in a height scan."""

    ground: mdp.Ground = _GROUND
    high_steps: bool = True
    """For stairs: higher and slower steps, and gentler pushes."""
    push_seconds: float = 5.0
    """The mean time between pushes."""
    lasting_per_fall: float = 1.0
    """The curriculum rises while more episodes than this last for each that ends in a fall."""
    randomization: mdp.Randomization = _RANDOMIZATION
    rewards: G1StairsWeights = _WEIGHTS

    fields = ("site_xmat",)

    def declare_actions(self) -> mdp.JointActions:
        actions = super().declare_actions()
        scale = actions.each("scale").copy()
        scale[actions.driven] = _REACH * 2
        return dataclasses.replace(actions, scale=scale)

    def controller_commands(self, memory: Terms) -> jax.Array:
        """Return joint targets that lift each leg in its turn, plus the policy's action.

        Without the lift, a policy needs so much noise to find high steps that it learns to flail.
        """
        robot = self._stepping_robot
        phases = memory["phase"] + _MOTORS_LAG * robot.gait_frequency + np.array(robot.foot_phases)
        swings = jnp.sin(np.pi * jnp.minimum(phases % 1 / robot.swing_share, 1))
        lift = (swings[:, None] * _LIFT).ravel()
        return self.motor_commands(memory["action"] + lift / self.actions.scale)

    def reward_rates(self, world: World, action: jax.Array) -> Terms:
        leans = world.site_xmat[self.body.foot_sites, 6:8]
        tiptoe = self.rewards.tiptoe * mdp.squared_norm(leans)
        return super().reward_rates(world, action) | {"tiptoe": tiptoe}

    def declare_recipes(self) -> dict[str, mdp.Recipe]:
        recipes = super().declare_recipes()
        ppo = recipes["ppo"].changed(
            14_000_000, horizon=16, epochs=3, target_kl=0.035, entropy_bonus=0.003, initial_std=0.2
        )
        return recipes | {"ppo": dataclasses.replace(ppo, evaluations=14)}
