"""From a config to the objects that carry it out."""

import dataclasses
import math
from typing import Any

import jax

from surefoot.base import machine
from surefoot.base.errors import require
from surefoot.base.layout import RunDirectory
from surefoot.envs.brax.env import BraxEnv
from surefoot.envs.brax.task import BraxTask
from surefoot.envs.gym_env import GymEnv
from surefoot.envs.gym_task import GymTask
from surefoot.envs.pixel_env import PixelEnv
from surefoot.envs.task_env import TaskEnv
from surefoot.learn.algorithms import LEARNERS
from surefoot.learn.learner import Learner
from surefoot.learn.policy import Policy
from surefoot.runs.checkpoints import load_best
from surefoot.runs.config import RunConfig
from surefoot.runs.evaluation import Evaluator
from surefoot.tasks.task import Task

AnyEnv = TaskEnv | GymEnv | BraxEnv


def make_env(config: RunConfig, worlds: int, time_limit: int | None = None) -> AnyEnv:
    env = _env(config, worlds, time_limit)
    _require_room(env, 0, f"Simulating {worlds:,} worlds", "Ask for fewer worlds")
    return env


def make_learner(config: RunConfig, env: AnyEnv) -> Learner:
    learner = LEARNERS[config.algo](config.learner, env)
    _require_room(env, config.learner.memory_needed(env.spec), *config.learner._size_in_words())
    return learner


def make_evaluator(config: RunConfig) -> Evaluator:
    return Evaluator(make_env(config, config.evaluation.episodes), config.evaluation.seed)


def open_policy(
    directory: RunDirectory, config: RunConfig, time_limit: int | None = None
) -> tuple[AnyEnv, Policy, int]:
    """A run's best policy, the step that it is from, and one world of its task."""
    if isinstance(config.task, Task):
        config = dataclasses.replace(config, physics="native")
    env = make_env(config, 1, time_limit)
    return env, *load_best(directory, LEARNERS[config.algo](config.learner, env))


def _env(config: RunConfig, worlds: int, time_limit: int | None) -> AnyEnv:
    task = config.task
    if isinstance(task, GymTask):
        return GymEnv(task, worlds, time_limit=time_limit)
    kind: Any = BraxEnv
    if not isinstance(task, BraxTask):
        kind = PixelEnv if task.pixels.cameras else TaskEnv
    return kind(task, worlds, config.physics, portable=config.portable, time_limit=time_limit)


def _require_room(env: AnyEnv, learner_bytes: int, work: str, fix: str) -> None:
    needed = env.worlds * env.bytes_per_world + learner_bytes
    if env.spec.image:
        height, width, channels = env.spec.image
        work += f", on {width:,} x {height:,} pixels with {channels:,} channels,"
        fix += ", or use a smaller task.pixels.size"
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        room, place = machine.memory_bytes(), "this machine"
    else:
        room, place = (device.memory_stats() or {}).get("bytes_limit", math.inf), device.device_kind
    require(
        needed <= room,
        f"{work} needs at least {needed / 1e9:,.1f} GB, and {place} has {room / 1e9:,.1f} GB. "
        f"{fix}.",
    )
