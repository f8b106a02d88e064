"""Robot reinforcement learning on JAX and MuJoCo that finishes what it starts.

The names in `__all__` are the public interface. Each is imported on first use, so that
`import surefoot` is instant, and works where JAX does not.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefoot import mdp
    from surefoot.app.api.deploy import deploy_policy
    from surefoot.app.api.functions import evaluate, export, resume, train
    from surefoot.app.api.in_process import export_policy, list_tasks, load
    from surefoot.app.api.progress import Progress
    from surefoot.app.api.robots import check, inspect, inspect_clip
    from surefoot.app.api.run import Run
    from surefoot.app.api.seeds import train_seeds
    from surefoot.app.api.showing import play, report
    from surefoot.app.api.tune import tune
    from surefoot.app.cluster.config import Cluster
    from surefoot.app.tuning.config import Winner
    from surefoot.core.errors import InputError, SurefootError
    from surefoot.deploy.runtime.robot import MotorCommand, Reading, Remote, Robot
    from surefoot.envs.env import Env
    from surefoot.guard.options import Guard
    from surefoot.mdp.pixels import Pixels
    from surefoot.mdp.task import Task
    from surefoot.mdp.world import World
    from surefoot.rl.algorithms.distillation import DistillConfig
    from surefoot.rl.algorithms.ppo import PPOConfig
    from surefoot.rl.algorithms.sac import SACConfig
    from surefoot.rl.algorithms.tqc import TQCConfig
    from surefoot.sim.render.renderer import Renderer
    from surefoot.sim.render.variation import Variation
    from surefoot.tasks.classic.cartpole import (
        CartpoleBalance,
        CartpoleBalancePixels,
        CartpoleSwingup,
    )
    from surefoot.tasks.classic.pendulum import Pendulum
    from surefoot.tasks.locomotion.any_robot import G1Walk, Go2Walk, Walk
    from surefoot.tasks.locomotion.g1_stairs import G1WalkStairs
    from surefoot.tasks.locomotion.getting_up import Go1GetUp
    from surefoot.tasks.locomotion.go1 import Go1Walk, Go1WalkRough
    from surefoot.tasks.locomotion.stairs import Go1WalkStairs, Go1WalkStairsBlind
    from surefoot.tasks.manipulation.any_arm import PandaPick, PandaPickPixels, Pick, So101Pick
    from surefoot.tasks.manipulation.reach import Fr3Reach, Fr3ReachPixels
    from surefoot.tasks.ports.go1_joystick.task import Go1JoystickFlatTerrain
    from surefoot.tasks.tracking.any_robot import G1Track, Track

_NAMES_BY_MODULE = {
    "app.api.deploy": ("deploy_policy",),
    "deploy.runtime.robot": ("MotorCommand", "Reading", "Remote", "Robot"),
    "app.api.functions": ("evaluate", "export", "resume", "train"),
    "app.api.in_process": ("export_policy", "list_tasks", "load"),
    "app.api.progress": ("Progress",),
    "app.api.robots": ("check", "inspect", "inspect_clip"),
    "app.api.run": ("Run",),
    "app.api.seeds": ("train_seeds",),
    "app.api.showing": ("play", "report"),
    "app.api.tune": ("tune",),
    "core.errors": ("InputError", "SurefootError"),
    "app.cluster.config": ("Cluster",),
    "envs.env": ("Env",),
    "guard.options": ("Guard",),
    "rl.algorithms.distillation": ("DistillConfig",),
    "rl.algorithms.ppo": ("PPOConfig",),
    "rl.algorithms.sac": ("SACConfig",),
    "rl.algorithms.tqc": ("TQCConfig",),
    "sim.render.renderer": ("Renderer",),
    "sim.render.variation": ("Variation",),
    "tasks.locomotion.any_robot": ("G1Walk", "Go2Walk", "Walk"),
    "tasks.classic.cartpole": ("CartpoleBalance", "CartpoleBalancePixels", "CartpoleSwingup"),
    "tasks.manipulation.reach": ("Fr3Reach", "Fr3ReachPixels"),
    "tasks.locomotion.go1": ("Go1Walk", "Go1WalkRough"),
    "tasks.locomotion.getting_up": ("Go1GetUp",),
    "tasks.locomotion.g1_stairs": ("G1WalkStairs",),
    "tasks.locomotion.stairs": ("Go1WalkStairs", "Go1WalkStairsBlind"),
    "tasks.ports.go1_joystick.task": ("Go1JoystickFlatTerrain",),
    "tasks.manipulation.any_arm": ("PandaPick", "PandaPickPixels", "Pick", "So101Pick"),
    "tasks.tracking.any_robot": ("G1Track", "Track"),
    "tasks.classic.pendulum": ("Pendulum",),
    "mdp.pixels": ("Pixels",),
    "mdp.task": ("Task",),
    "mdp.world": ("World",),
    "app.tuning.config": ("Winner",),
}

__all__ = [
    "CartpoleBalance",
    "CartpoleBalancePixels",
    "CartpoleSwingup",
    "Cluster",
    "DistillConfig",
    "Env",
    "Fr3Reach",
    "Fr3ReachPixels",
    "G1Track",
    "G1Walk",
    "G1WalkStairs",
    "Go1GetUp",
    "Go1JoystickFlatTerrain",
    "Go1Walk",
    "Go1WalkRough",
    "Go1WalkStairs",
    "Go1WalkStairsBlind",
    "Go2Walk",
    "Guard",
    "InputError",
    "MotorCommand",
    "PPOConfig",
    "PandaPick",
    "PandaPickPixels",
    "Pendulum",
    "Pick",
    "Pixels",
    "Progress",
    "Reading",
    "Remote",
    "Renderer",
    "Robot",
    "Run",
    "SACConfig",
    "So101Pick",
    "SurefootError",
    "TQCConfig",
    "Task",
    "Track",
    "Variation",
    "Walk",
    "Winner",
    "World",
    "check",
    "deploy_policy",
    "evaluate",
    "export",
    "export_policy",
    "inspect",
    "inspect_clip",
    "list_tasks",
    "load",
    "mdp",
    "play",
    "report",
    "resume",
    "train",
    "train_seeds",
    "tune",
]


def __getattr__(name: str) -> Any:
    if name == "mdp":
        return importlib.import_module("surefoot.mdp")
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"surefoot.{module}"), name)
    raise AttributeError(f"module 'surefoot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
