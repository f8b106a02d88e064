"""The one table of algorithms."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from surefoot.rl.algorithms.distillation import Distillation, DistillConfig
from surefoot.rl.algorithms.ppo import PPO, PPOConfig
from surefoot.rl.algorithms.sac import SAC, SACConfig
from surefoot.rl.algorithms.tqc import TQC, TQCConfig
from surefoot.rl.learner import DeviceLearner, LearnerConfig

AlgorithmName = Literal["ppo", "sac", "tqc", "distill"]


class Algorithm(NamedTuple):
    config: type[LearnerConfig]
    learner: Callable[..., DeviceLearner]
    family: AlgorithmName
    """Algorithms of one family have the same kind of policy, and can use each other's recipes."""


ALGORITHMS: dict[AlgorithmName, Algorithm] = {
    "ppo": Algorithm(PPOConfig, PPO, "ppo"),
    "sac": Algorithm(SACConfig, SAC, "sac"),
    "tqc": Algorithm(TQCConfig, TQC, "sac"),
    "distill": Algorithm(DistillConfig, Distillation, "ppo"),
}
