"""The settings of Brax's trainers, as Surefoot's options.

They come from Playground's published configs, and from options named `brax.SETTING`, which is
what the flags of `train-jax-ppo` become.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from surefoot.core.errors import InputError, require
from surefoot.core.options import convert

PREFIX = "brax."
# The settings of a Playground environment that size Warp's buffers.
BUFFERS = ("naconmax", "naccdmax", "nconmax", "njmax")

Settings = dict[str, Any]

_SHARED = {
    "episode_length": "task.episode_length",
    "action_repeat": "task.action_repeat",
    "domain_randomization": "task.domain_randomization",
    "policy_obs_key": "task.actor_key",
    "value_obs_key": "task.critic_key",
    "num_envs": "learner.worlds",
    "num_eval_envs": "evaluation.episodes",
    "discounting": "learner.discount",
    "learning_rate": "learner.learning_rate",
    "normalize_observations": "learner.normalize",
    "policy_hidden_layer_sizes": "learner.actor_layers",
    "value_hidden_layer_sizes": "learner.critic_layers",
}
_PPO = _SHARED | {
    "num_minibatches": "learner.minibatches",
    "num_updates_per_batch": "learner.epochs",
    "entropy_cost": "learner.entropy_bonus",
    "clipping_epsilon": "learner.clip",
    "max_grad_norm": "learner.max_gradient_norm",
}
_SAC = _SHARED | {
    "batch_size": "learner.batch_size",
    "max_replay_size": "learner.buffer_size",
    "min_replay_size": "learner.warmup_steps",
    "q_network_layer_norm": "learner.layer_norm",
}
# For each algorithm, the option that each setting becomes.
OPTIONS = {"ppo": _PPO, "sac": _SAC, "tqc": _SAC, "distill": {}}
_BATCH = ("num_envs", "batch_size", "num_minibatches", "unroll_length")
_COUNTS = (*_BATCH, "num_timesteps", "num_evals", "action_repeat")
# What Brax does where a config says nothing.
_PPO_DEFAULTS = {
    "learner.actor_layers": (32,) * 4,
    "learner.critic_layers": (256,) * 5,
    "learner.activation": "swish",
    "learner.clip": 0.3,
    "learner.gae_lambda": 0.95,
    "learner.target_kl": 0.0,
    "evaluation.episodes": 128,
}
_SAC_DEFAULTS = {
    "learner.actor_layers": (256, 256),
    "learner.critic_layers": (256, 256),
    "learner.tau": 0.005,
    "learner.n_step": 1,
    "learner.actor_every": 1,
    "learner.target_entropy": -0.5,
}
# Playground's batches for the tasks that Surefoot has its own builds of, in the order of _BATCH.
_TWINS_BATCHES = {
    "CartpoleBalance": (2048, 1024, 32, 30),
    "CartpoleSwingup": (2048, 1024, 32, 30),
    "CartpoleBalancePixels": (1024, 256, 8, 20),
    "Go1JoystickFlatTerrain": (8192, 256, 32, 20),
}
_CPU_WORLDS, _CPU_EPOCHS, _CPU_FEWEST_STEPS = 512, 3, 8_000_000
# For each minibatch, and for each core.
_CPU_UNROLLS = 64
# On a CPU, the published networks would take several times as long as the physics.
_CPU_LEARNER = {"learner.activation": "relu", "learner.target_kl": 0.02}
_CPU_LAYERS = (128, 128)


def translate(
    options: Mapping[str, Any],
    published: Settings | None,
    task: str,
    usual: Mapping[str, Any],
    cores: int | None,
    note: Callable[[str], None],
) -> dict[str, Any]:
    """Surefoot's own options win over typed settings, and those over the published ones.

    Args:
        usual: Every option, with its value in the task's recipe.
        cores: The CPU's, or None on a GPU.
    """
    typed = {n.removeprefix(PREFIX): v for n, v in options.items() if n.startswith(PREFIX)}
    own = {name: value for name, value in options.items() if not name.startswith(PREFIX)}
    for name in typed.keys() & set(_COUNTS):
        typed[name] = convert(f"--{name}", typed[name], int)
        require(typed[name] > 0, f"--{name} must be above 0, not {typed[name]}.")
    is_ppo, settings, chosen = usual["algo"] == "ppo", {}, {}
    if published:
        settings = published | published.get("network_factory", {})
        chosen = dict(_PPO_DEFAULTS if is_ppo else _SAC_DEFAULTS)
        # Left to the environment's config, which the published ones copy and a user may override.
        settings.pop("episode_length", None)
        if cores and is_ppo and not typed.keys() & set(_BATCH):
            settings, chosen = _cut_for_a_cpu(settings, chosen, cores, note)
    elif typed.keys() & set(_BATCH) - {"num_envs"} and task in _TWINS_BATCHES and is_ppo:
        settings = dict(zip(_BATCH, _TWINS_BATCHES[task], strict=True))
    settings |= typed

    names = OPTIONS[usual["algo"]]
    for name in settings.keys() & names.keys():
        if names[name] in usual:
            chosen[names[name]] = settings[name]
        elif name == "domain_randomization":
            note(f"--domain_randomization is ignored: {task} has no such switch.")
        elif (name, settings[name]) != ("action_repeat", 1):
            raise InputError(f"--{name} is for Playground's and Brax's environments, not {task}.")
    for name in typed.keys() - {*names, "num_timesteps", "num_evals", *(_BATCH if is_ppo else ())}:
        raise InputError(f"--{name} is no setting of {usual['algo'].upper()}. Leave it out.")
    if is_ppo:
        chosen |= _horizon(settings, usual)
        if "learning_rate" in typed:
            chosen["learner.target_kl"] = 0.0  # Brax's rate is constant
    elif "grad_updates_per_step" in settings:
        chosen["learner.updates_per_step"] = (
            settings["grad_updates_per_step"] / settings["num_envs"]
        )
    return chosen | _schedule(settings, own, usual) | own


def _horizon(settings: Settings, usual: Mapping[str, Any]) -> dict[str, int]:
    """`batch_size` counts unrolls, and each world gives its share of them, one after another."""
    if not settings.keys() & {"batch_size", "unroll_length"}:
        return {}
    worlds = settings.get("num_envs", usual["learner.worlds"])
    minibatches = settings.get("num_minibatches", usual["learner.minibatches"])
    unrolls = settings["batch_size"] * minibatches if "batch_size" in settings else worlds
    require(
        unrolls % worlds == 0,
        f"--batch_size x --num_minibatches is {unrolls:,} unrolls, which {worlds:,} worlds cannot "
        "share evenly. Make it a multiple of --num_envs.",
    )
    length = settings.get("unroll_length", usual["learner.horizon"])
    return {"learner.horizon": length * unrolls // worlds}


def _schedule(
    settings: Settings, own: Mapping[str, Any], usual: Mapping[str, Any]
) -> dict[str, int]:
    """Brax counts each repeat of an action as a step, and its first evaluation is at the start."""
    chosen = {}
    if "num_timesteps" in settings:
        chosen["steps"] = math.ceil(settings["num_timesteps"] / settings.get("action_repeat", 1))
    if "num_evals" in settings:
        steps = convert("steps", {**usual, **chosen, **own}["steps"], int)
        chosen["evaluation.every"] = max(1, steps // max(settings["num_evals"] - 1, 1))
    return chosen


def _cut_for_a_cpu(
    settings: Settings, options: dict[str, Any], cores: int, note: Callable[[str], None]
) -> tuple[Settings, dict[str, Any]]:
    """One published update can take a CPU minutes, so it makes smaller ones."""
    unrolls = settings["batch_size"] * settings["num_minibatches"]
    if unrolls <= _CPU_WORLDS:
        return settings, options
    worlds = min(max(_CPU_WORLDS, _CPU_UNROLLS * cores), unrolls) // _CPU_UNROLLS * _CPU_UNROLLS
    note(
        "On a CPU, the defaults are a smaller batch and smaller networks than Playground's. Its "
        f"own flag --num_envs={settings['num_envs']} brings back its settings."
    )
    steps = settings["num_timesteps"]
    smaller = {
        "num_envs": worlds,
        "num_minibatches": worlds // _CPU_UNROLLS,
        "batch_size": _CPU_UNROLLS,
        "num_updates_per_batch": min(settings["num_updates_per_batch"], _CPU_EPOCHS),
        "num_timesteps": max(steps * _CPU_WORLDS // unrolls, min(steps, _CPU_FEWEST_STEPS)),
        "num_evals": 11,
        "num_eval_envs": 32,
        "policy_hidden_layer_sizes": _CPU_LAYERS,
        "value_hidden_layer_sizes": _CPU_LAYERS,
    }
    # The published rate suits the published batch, so it adapts.
    return settings | smaller, options | _CPU_LEARNER
