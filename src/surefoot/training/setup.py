"""From a config to the objects that carry it out."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax

from surefoot.core import machine
from surefoot.core.errors import InputError, require
from surefoot.core.options import flatten
from surefoot.core.run_directory import CheckpointName, RunDirectory
from surefoot.envs.env import Env, EnvRequest, NetworkInputs, TeacherInputs
from surefoot.rl.algorithms import ALGORITHMS
from surefoot.rl.learner import Learner
from surefoot.rl.policies import Policy
from surefoot.rl.sharding import ShardedLearner
from surefoot.sim.engines import EngineName, best_engines
from surefoot.sim.engines.engine import EngineOptions
from surefoot.training.checkpoints import load_policy
from surefoot.training.config import RunConfig
from surefoot.training.evaluation import Evaluator
from surefoot.training.teacher import StoredTeacher

_MOST_EPISODES_FOR_THE_CPU = 256


def make_env(
    config: RunConfig,
    worlds: int,
    time_limit: int | None = None,
    teacher: TeacherInputs | None = None,
) -> Env:
    env = _env(config, worlds, time_limit, teacher)
    _require_room(env, 0, f"Simulating {worlds:,} worlds", "Ask for fewer worlds")
    return env


def make_learner(config: RunConfig, env: Env, devices: Sequence[Any] = (), **parts: Any) -> Learner:
    """`env` is one device's share of the worlds. `parts` go to the algorithm."""
    devices = devices or jax.local_devices()[:1]
    learner = ALGORITHMS[config.algo].learner(config.learner, env, len(devices), **parts)
    needed = config.learner.memory_needed(env.spec) // len(devices)
    _require_room(env, needed, *config.learner._size_in_words())
    as_on_a_gpu = _trains_as_on_a_gpu(config)
    if not config.factory.engines or (len(devices) == 1 and not as_on_a_gpu):
        return learner
    return ShardedLearner(learner, devices, runs_ahead=as_on_a_gpu)


def learner_on(config: RunConfig, devices: Sequence[Any] = ()) -> Learner:
    """With its training worlds. By default, on the first device."""
    worlds = config.learner.worlds // max(1, len(devices))
    if config.algo != "distill":
        return make_learner(config, make_env(config, worlds, config.learner.time_limit), devices)
    require(config.teacher, "Distillation needs a teacher. Name its run with --teacher RUN.")
    teacher = StoredTeacher(str(config.teacher))
    teacher.require_same_robot(make_env(config, 1), flatten(config))
    env = make_env(config, worlds, config.learner.time_limit, teacher.inputs)
    return make_learner(config, env, devices, teacher=teacher.fitted_to(env))


def engine_for(config: RunConfig, note: Callable[[str], None] = lambda text: None) -> EngineName:
    """What `auto` stands for: the best engine for this device that can run the task.

    `note` is told why each better one cannot.
    """
    if config.physics != "auto":
        return config.physics
    names = [name for name in best_engines() if not (config.portable and name == "warp")]
    if config.factory.calls_mjx:
        names = [*itertools.takewhile(lambda name: name != "mjx", names), "mjx"]
    for name in names[:-1]:
        if (refusal := refusal_of(name, config)) is None:
            return name
        if name in refusal.lower():  # and not a mistake in the task, which is reported later
            note(f"Not using {name}. {refusal.partition(' Use --physics')[0]}")
    return names[-1]


def refusal_of(engine: EngineName, config: RunConfig) -> str | None:
    """Why the engine cannot run the task on this device, or None if it can."""
    try:
        _env(dataclasses.replace(config, physics=engine), 1, None)
    except InputError as error:
        return str(error)
    return None


def can_be_native(config: RunConfig) -> bool:
    factory = config.factory
    return bool(factory.engines) and not (factory.calls_mjx and refusal_of("native", config))


def for_evaluation(config: RunConfig) -> RunConfig:
    """With the engine that plays the evaluations.

    A few episodes keep a GPU as long as thousands do, so the CPU plays them wherever it can.
    """
    is_few = config.evaluation.episodes <= _MOST_EPISODES_FOR_THE_CPU
    suits_cpu = _trains_as_on_a_gpu(config) and is_few and config.factory.engines
    if suits_cpu and not config.factory.calls_mjx and not refusal_of("native", config):
        return dataclasses.replace(config, physics="native", portable=False)
    return config


def make_evaluator(config: RunConfig, *, may_share_cores: bool = False) -> Evaluator:
    """For a run that trains with this config."""
    judged = for_evaluation(config)
    env = make_env(judged, config.evaluation.episodes)
    in_background = _trains_as_on_a_gpu(config) and judged.physics == "native"
    has_cores = jax.default_backend() == "cpu" and machine.cores() > 1 and jax.device_count() == 1
    shares = may_share_cores and has_cores and config.physics == "native"
    return Evaluator(env, config.evaluation.seed, in_background=in_background, shares_cores=shares)


def open_policy(
    directory: RunDirectory,
    config: RunConfig,
    time_limit: int | None = None,
    checkpoint: CheckpointName = "best",
) -> tuple[Env, Policy, int]:
    """One world of a run's task, one of its policies, and the step that the policy is from."""
    if can_be_native(config):
        config = dataclasses.replace(config, physics="native")
    env = make_env(config, 1, time_limit)
    learner = ALGORITHMS[config.algo].learner(config.learner, env)
    return env, *load_policy(directory, learner.policy(learner.template().agent), checkpoint)


def _trains_as_on_a_gpu(config: RunConfig) -> bool:
    """Warp on a CPU is too slow to be anything but a rehearsal, so it takes the GPU's path."""
    return jax.default_backend() != "cpu" or config.physics == "warp"


def _env(
    config: RunConfig, worlds: int, time_limit: int | None, teacher: TeacherInputs | None = None
) -> Env:
    options = EngineOptions(config.portable, config.contact_room, config.graph_mode)
    inputs = NetworkInputs(config.learner.actor_groups, config.learner.critic_groups, teacher)
    engine = engine_for(config) if config.factory.engines else "auto"
    return config.factory.make(EnvRequest(worlds, engine, options, time_limit, inputs))


def _require_room(env: Env, learner_bytes: int, work: str, fix: str) -> None:
    needed = env.worlds * env.bytes_per_world + learner_bytes
    if env.spec.image:
        height, width, channels = env.spec.image
        work += f", on {width:,} x {height:,} pixels with {channels:,} channels,"
        fix += ", or use a smaller task.pixels.size"
    device = jax.local_devices()[0]
    room: float
    if device.platform == "cpu":
        room, place = machine.memory_bytes(), "this machine"
        if machine.address_space_limit() < room:
            room, place = machine.address_space_limit(), "under `ulimit -v` this process"
    else:
        room, place = (device.memory_stats() or {}).get("bytes_limit", math.inf), device.device_kind
    require(
        needed <= room,
        f"{work} needs at least {needed / 1e9:,.1f} GB, and {place} has {room / 1e9:,.1f} GB. "
        f"{fix}.",
    )
