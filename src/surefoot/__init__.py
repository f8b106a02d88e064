"""Robot reinforcement learning on JAX and MuJoCo that finishes what it starts.

The names in `__all__` are the public interface. Each is imported on first use, so that
`import surefoot` is instant, and works where JAX does not.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefoot.api.functions import evaluate, export, list_tasks, load, resume, train
    from surefoot.api.progress import Progress
    from surefoot.api.robots import check, inspect
    from surefoot.api.run import Run
    from surefoot.api.showing import play, report
    from surefoot.api.tune import tune
    from surefoot.base.errors import InputError, SurefootError
    from surefoot.cluster.config import Cluster
    from surefoot.envs.env import Env
    from surefoot.guard.supervisor import Guard
    from surefoot.learn.ppo_config import PPOConfig
    from surefoot.learn.sac_config import SACConfig, TQCConfig
    from surefoot.render.renderer import Renderer
    from surefoot.render.variation import Variation
    from surefoot.tasks.any_walk import Walk
    from surefoot.tasks.cartpole import CartpoleBalance, CartpoleBalancePixels, CartpoleSwingup
    from surefoot.tasks.fr3_reach import Fr3Reach, Fr3ReachPixels
    from surefoot.tasks.g1_walk import G1Walk
    from surefoot.tasks.go1_walk import Go1Walk, Go1WalkRough
    from surefoot.tasks.joystick.task import Go1JoystickFlatTerrain
    from surefoot.tasks.pendulum import Pendulum
    from surefoot.tasks.pixels import Pixels
    from surefoot.tasks.task import Task
    from surefoot.tasks.world import World
    from surefoot.tuning.config import Winner

_NAMES_BY_MODULE = {
    "api.functions": ("evaluate", "export", "list_tasks", "load", "resume", "train"),
    "api.progress": ("Progress",),
    "api.robots": ("check", "inspect"),
    "api.run": ("Run",),
    "api.showing": ("play", "report"),
    "api.tune": ("tune",),
    "base.errors": ("InputError", "SurefootError"),
    "cluster.config": ("Cluster",),
    "envs.env": ("Env",),
    "guard.supervisor": ("Guard",),
    "learn.ppo_config": ("PPOConfig",),
    "learn.sac_config": ("SACConfig", "TQCConfig"),
    "render.renderer": ("Renderer",),
    "render.variation": ("Variation",),
    "tasks.any_walk": ("Walk",),
    "tasks.cartpole": ("CartpoleBalance", "CartpoleBalancePixels", "CartpoleSwingup"),
    "tasks.fr3_reach": ("Fr3Reach", "Fr3ReachPixels"),
    "tasks.go1_walk": ("Go1Walk", "Go1WalkRough"),
    "tasks.g1_walk": ("G1Walk",),
    "tasks.joystick.task": ("Go1JoystickFlatTerrain",),
    "tasks.pendulum": ("Pendulum",),
    "tasks.pixels": ("Pixels",),
    "tasks.task": ("Task",),
    "tasks.world": ("World",),
    "tuning.config": ("Winner",),
}

__all__ = [
    "CartpoleBalance",
    "CartpoleBalancePixels",
    "CartpoleSwingup",
    "Cluster",
    "Env",
    "Fr3Reach",
    "Fr3ReachPixels",
    "G1Walk",
    "Go1JoystickFlatTerrain",
    "Go1Walk",
    "Go1WalkRough",
    "Guard",
    "InputError",
    "PPOConfig",
    "Pendulum",
    "Pixels",
    "Progress",
    "Renderer",
    "Run",
    "SACConfig",
    "SurefootError",
    "TQCConfig",
    "Task",
    "Variation",
    "Walk",
    "Winner",
    "World",
    "check",
    "evaluate",
    "export",
    "inspect",
    "list_tasks",
    "load",
    "play",
    "report",
    "resume",
    "train",
    "tune",
]


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"surefoot.{module}"), name)
    raise AttributeError(f"module 'surefoot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
