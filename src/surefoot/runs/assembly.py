"""From a config to the objects that carry it out."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax

from surefoot.base import machine
from surefoot.base.errors import InputError, require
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
from surefoot.learn.sac import SAC
from surefoot.learn.sharded import ShardedLearner
from surefoot.physics import EngineName, best_engines
from surefoot.runs.checkpoints import load_best
from surefoot.runs.config import RunConfig
from surefoot.runs.evaluation import Evaluator
from surefoot.tasks.task import Task

AnyEnv = TaskEnv | GymEnv | BraxEnv


def make_env(config: RunConfig, worlds: int, time_limit: int | None = None) -> AnyEnv:
    env = _env(config, worlds, time_limit)
    _require_room(env, 0, f"Simulating {worlds:,} worlds", "Ask for fewer worlds")
    return env


def make_learner(config: RunConfig, env: AnyEnv, devices: Sequence[Any] = ()) -> Learner:
    """`env` is one device's share of the worlds."""
    devices = devices or jax.local_devices()[:1]
    learner = LEARNERS[config.algo](config.learner, env, len(devices))
    needed = config.learner.memory_needed(env.spec) // len(devices)
    _require_room(env, needed, *config.learner._size_in_words())
    if isinstance(env, GymEnv) or (len(devices) == 1 and devices[0].platform == "cpu"):
        return learner
    return ShardedLearner(learner, devices, has_replay=isinstance(learner, SAC))


def learner_on(config: RunConfig, devices: Sequence[Any] = ()) -> Learner:
    """With its training worlds. By default, on the first device."""
    worlds = config.learner.worlds // max(1, len(devices))
    return make_learner(config, make_env(config, worlds, config.learner.time_limit), devices)


def engine_for(config: RunConfig) -> EngineName:
    """What `auto` stands for: the best engine for this device that can run the task."""
    if config.physics != "auto":
        return config.physics
    names = [name for name in best_engines() if not (config.portable and name == "warp")]
    if isinstance(config.task, BraxTask):
        names = [*(name for name in names if name == "warp"), "mjx"]
    return next((name for name in names[:-1] if can_run(config, name)), names[-1])


def can_run(config: RunConfig, engine: EngineName) -> bool:
    try:
        _env(dataclasses.replace(config, physics=engine), 1, None)
    except InputError:
        return False
    return True


def make_evaluator(config: RunConfig) -> Evaluator:
    return Evaluator(make_env(config, config.evaluation.episodes), config.evaluation.seed)


def open_policy(
    directory: RunDirectory, config: RunConfig, time_limit: int | None = None
) -> tuple[AnyEnv, Policy, int]:
    """A run's best policy, the step that it is from, and one world of its task."""
    if isinstance(config.task, Task):
        config = dataclasses.replace(config, physics="native")
    env = make_env(config, 1, time_limit)
    learner = LEARNERS[config.algo](config.learner, env)
    return env, *load_best(directory, learner.policy(learner.template().agent))


def _env(config: RunConfig, worlds: int, time_limit: int | None) -> AnyEnv:
    task = config.task
    if isinstance(task, GymTask):
        return GymEnv(task, worlds, time_limit=time_limit)
    kind: Any = BraxEnv
    if not isinstance(task, BraxTask):
        kind = PixelEnv if task.pixels.cameras else TaskEnv
    tuning = {"portable": config.portable, "contact_room": config.contact_room}
    return kind(task, worlds, engine_for(config), time_limit=time_limit, **tuning)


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
