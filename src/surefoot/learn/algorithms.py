"""The algorithms, by name."""

from typing import Any, Literal

from surefoot.learn.ppo import PPO
from surefoot.learn.sac import SAC
from surefoot.learn.tqc import TQC

Algorithm = Literal["ppo", "sac", "tqc"]

LEARNERS: dict[Algorithm, Any] = {"ppo": PPO, "sac": SAC, "tqc": TQC}
