"""All the settings of a run, and how they are resolved."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax

from surefoot.core import machine
from surefoot.core.errors import require, unknown_name
from surefoot.core.options import (
    convert,
    flatten,
    override,
    require_positive,
    require_within,
    spelt_as,
)
from surefoot.envs.adapters.brax import settings as brax
from surefoot.envs.checked_task import reporting_errors
from surefoot.envs.factory import AnyTask, EnvFactory, factory_for
from surefoot.mdp.recipe import Recipe
from surefoot.rl.algorithms import ALGORITHMS, AlgorithmName
from surefoot.rl.learner import LearnerConfig
from surefoot.sim.engines import EngineName
from surefoot.sim.engines.engine import GraphMode
from surefoot.training.lookup import (
    TaskLike,
    make_task,
)

MOST_CONTACT_ROOM = 1024
_MAX_SEED = 2**32 - 1
_DECIDE_RECIPES = ("algo", "physics", "task.robot_file")
_BATCH_OPTIONS = {"learner.worlds", "learner.horizon", "learner.minibatches", "learner.gru_layers"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """The fixed episodes that policies are judged on."""

    every: int = 100_000
    """Training steps between evaluations."""
    episodes: int = 32
    """Episodes in each evaluation."""
    seed: int = 0
    """Picks the episodes."""
    patience: int = 3
    """Roll back after this many collapsed evaluations in a row; 0 for never."""

    def __post_init__(self) -> None:
        require_positive(self, "evaluation.", "every", "episodes")
        require_within(self, "evaluation.", 0, _MAX_SEED, "seed")
        require_within(self, "evaluation.", 0, math.inf, "patience")


@dataclasses.dataclass(frozen=True, kw_only=True)
class CheckpointConfig:
    """How much work a crash can cost."""

    seconds: float = 20.0
    """Time between checkpoints."""
    keep: int = 3
    """How many of the newest are kept."""

    def __post_init__(self) -> None:
        require_within(self, "checkpoint.", 0, math.inf, "seconds")
        require_within(self, "checkpoint.", 2, math.inf, "keep")  # one to fall back on


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunConfig:
    task: AnyTask
    learner: LearnerConfig
    steps: int
    algo: AlgorithmName = "ppo"
    seed: int = 0
    physics: EngineName = "auto"
    portable: bool = False
    """Keep the mjx engine away from cuSolver. The guard turns this on by itself when needed."""
    contact_room: float = 1.0
    """Scales the warp engine's buffers. The guard raises this by itself when they overflow."""
    graph_mode: GraphMode = "staged"
    """How the warp engine records its CUDA graph. "staged" does so once, on buffers of its own."""
    precision: Literal["highest", "high", "default"] = "highest"
    """Of the networks' matrix products. On NVIDIA cards, all but "highest" are TF32."""
    video: bool = True
    """End the run with rollout.mp4."""
    init_from: str | None = None
    """The run whose best agent this one starts from."""
    teacher: str | None = None
    """The run whose best policy a distillation learns from."""
    evaluation: EvaluationConfig = dataclasses.field(default_factory=EvaluationConfig)
    checkpoint: CheckpointConfig = dataclasses.field(default_factory=CheckpointConfig)

    def __post_init__(self) -> None:
        require_positive(self, "", "steps", "contact_room")
        require_within(self, "", 0, MOST_CONTACT_ROOM, "contact_room")
        require_within(self, "", 0, _MAX_SEED, "seed")
        require(
            self.algo == "distill" or not self.teacher,
            f"{self.algo.upper()} has no teacher. Leave out --teacher, or use --algo distill.",
        )
        require(
            self.factory.engines or self.physics == "auto",
            f"A Gymnasium environment has its own physics, so leave out --physics {self.physics}.",
        )

    @property
    def factory(self) -> EnvFactory:
        return factory_for(self.task)


@dataclasses.dataclass(frozen=True)
class _TaskOptions:
    task: AnyTask


def new_config(
    task: TaskLike, options: Mapping[str, Any], note: Callable[[str], None] = lambda text: None
) -> RunConfig:
    """Resolves the options: the task's recipe, then the device's changes to it, then `options`."""
    made = make_task(task)
    require(
        "task.robot_file" not in options or hasattr(made, "robot_file"),
        f"{type(made).__name__} has its own robot. With --robot, name the task Walk or Pick.",
    )
    require(
        "task.clip_file" not in options or hasattr(made, "clip_file"),
        f"{type(made).__name__} follows no clip. With --clip, name the task G1Track or Track.",
    )
    factory, algo = factory_for(made), convert("algo", options.get("algo", "ppo"), AlgorithmName)
    # A recipe may depend on the task's options.
    own = {name: value for name, value in options.items() if name.lower().startswith("task.")}
    recipe = recipe_for(factory_for(override(_TaskOptions(made), own).task), algo)
    config = _following(made, algo, recipe)
    published, on_cpu = factory.published(algo), jax.default_backend() == "cpu"
    usual, cores = flatten(config), _cores_to_fill() if on_cpu else None
    options = brax.translate(options, published, type(made).__name__, usual, cores, note)
    asked = override(config, options)
    named = {spelt_as(name, usual) for name in options}
    if not (on_cpu or published or asked.physics == "native") and factory.engines:
        config = widened(config, recipe, asked, named)
    elif factory.engines and not (named & _BATCH_OPTIONS or asked.factory.has_cameras):
        config = dataclasses.replace(config, learner=config.learner._for_cores(_cores_to_fill()))
    # A longer run gets longer schedules. A shorter one is the start of the whole, unless it
    # fine-tunes, and so must end as the whole does.
    if recipe.anneal and "steps" in named and (asked.steps > config.steps or asked.init_from):
        config = dataclasses.replace(config, learner=config.learner._for_budget(asked.steps))
    return override(config, options)


def with_mjx_on_a_cpu(config: RunConfig) -> RunConfig:
    """Where `auto` would take an environment that was written for MJX to another engine."""
    would_move = config.physics == "auto" and jax.default_backend() == "cpu"
    is_kept = would_move and config.factory.calls_mjx
    return dataclasses.replace(config, physics="mjx") if is_kept else config


def _cores_to_fill() -> int:
    """Hosts must agree on the settings, whatever cores each has."""
    return machine.cores() if jax.process_count() == 1 else 1


def side_effects(task: TaskLike, options: Mapping[str, Any], config: RunConfig) -> dict[str, Any]:
    """The options that differ from their defaults only because of others that were given."""
    basics = {n: v for n, v in options.items() if n.lower().replace("-", "_") in _DECIDE_RECIPES}
    usual, now = flatten(new_config(task, basics)), flatten(config)
    direct = brax.OPTIONS[config.algo] | {
        "num_timesteps": "steps",
        "num_evals": "evaluation.every",
    }
    named = {
        direct.get(name.removeprefix(brax.PREFIX))
        if name.startswith(brax.PREFIX)
        else spelt_as(name, now)
        for name in options
    }
    return {
        name: value for name, value in now.items() if name not in named and value != usual[name]
    }


def recipe_for(factory: EnvFactory, algo: AlgorithmName) -> Recipe:
    recipes = factory.recipes()
    for name in recipes.keys() - ALGORITHMS.keys():
        raise unknown_name("algorithm in declare_recipes,", name, ALGORITHMS)
    if algo in recipes:
        return recipes[algo]
    related = recipes[ALGORITHMS[algo].family]
    if algo != "distill":
        return related
    # A student gets PPO's actor, and needs fewer steps.
    shapes = "worlds", "actor_groups", "critic_groups", *ALGORITHMS[algo].config._architecture
    settings = {name: value for name, value in related.learner.items() if name in shapes}
    return Recipe(max(1, related.steps // 3), settings, evaluations=related.evaluations)


def widened(config: RunConfig, recipe: Recipe, asked: RunConfig, named: set[str]) -> RunConfig:
    """The recipe for an accelerator, with far more worlds than on a CPU.

    The user's worlds are taken as they are. The user's steps may leave room for fewer.
    """
    learner, worlds = config.learner, asked.learner.worlds
    if "learner.worlds" not in named:
        enough = learner._worlds_for_a_gpu(cameras=asked.factory.has_cameras)
        budget = asked.steps if "steps" in named else math.inf
        while worlds < enough and 2 * worlds * config.steps <= learner.worlds * budget:
            worlds *= 2
    if worlds <= learner.worlds:
        return config
    learner, steps = learner._with_more_worlds(worlds, config.steps)
    evaluation = EvaluationConfig(every=max(1, steps // recipe.evaluations))
    return dataclasses.replace(config, learner=learner, steps=steps, evaluation=evaluation)


def _following(task: AnyTask, algo: AlgorithmName, recipe: Recipe) -> RunConfig:
    with reporting_errors(task, "declare_recipes"):
        require(min(recipe.steps, recipe.evaluations) > 0, "steps and evaluations must be above 0.")
        learner, steps = override(ALGORITHMS[algo].config(), recipe.learner), int(recipe.steps)
    if recipe.anneal:
        learner = learner._for_budget(steps)
    evaluation = EvaluationConfig(every=max(1, steps // recipe.evaluations))
    return RunConfig(task=task, learner=learner, steps=steps, algo=algo, evaluation=evaluation)
