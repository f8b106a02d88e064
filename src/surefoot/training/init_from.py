"""Starts a new run from another run's best agent."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.core.files import Record
from surefoot.core.options import convert, flatten, spelt_as
from surefoot.core.run_directory import RunDirectory
from surefoot.envs.env import Env
from surefoot.jax_utils.trees import named_leaves, with_leaves
from surefoot.rl.algorithms import ALGORITHMS, AlgorithmName
from surefoot.rl.learner import Learner, LearnerState
from surefoot.rl.transfer import Arrays, Interface, Transfer
from surefoot.training import hosts
from surefoot.training.checkpoints import newest_whole_checkpoint, read_policy_file
from surefoot.training.config import RunConfig, new_config
from surefoot.training.lookup import TaskLike
from surefoot.training.setup import make_env
from surefoot.training.stored_config import kept_file_options, open_config
from surefoot.training.teacher import actions_of

# A student has no critic, and has more to lose from exploring than to gain.
_AFTER_DISTILLATION = {"learner.critic_warmup": 30, "learner.initial_std": 0.12}


def interface_of(env: Env) -> Record:
    """The names that are stored with the weights."""
    return Interface(
        env.actor_terms, env.term_sizes["critic"], actions_of(env), env.actions.unit
    )._asdict()


def with_inherited(task: TaskLike, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, over the algorithm and the networks' shapes of the run that they start from."""
    if convert("teacher", options.get("teacher"), str | None):
        options = {"algo": "distill", **options}
    named = [name for name in options if name.lower().replace("-", "_") == "init_from"]
    if not named or convert("init_from", options[named[0]], str | None) is None:
        return dict(options)
    source = RunDirectory(Path(options[named[0]]).expanduser().absolute())
    stored = source.read_config().get("options", {}) | kept_file_options(source)
    was = convert("algo", stored.get("algo", "ppo"), AlgorithmName)
    algo = convert("algo", options.get("algo", "ppo" if was == "distill" else was), AlgorithmName)
    require(
        ALGORITHMS[algo].family == ALGORITHMS[was].family,
        f"{source.path} holds a {was.upper()} policy, which {algo.upper()} cannot train. Leave out "
        "--algo.",
    )
    shapes = [f"learner.{name}" for name in ALGORITHMS[algo].config._architecture]
    known = flatten(new_config(task, {"algo": algo}))
    own = {name: value for name, value in options.items() if name not in named}
    typed = {spelt_as(name, known) for name in own if not name.startswith("brax.")}
    inherited = {name: stored[name] for name in shapes if name in stored and name not in typed}
    if (was, algo) == ("distill", "ppo"):
        inherited |= {
            name: value for name, value in _AFTER_DISTILLATION.items() if name not in typed
        }
    return inherited | own | {"algo": algo, "init_from": str(source.path)}


def first_state(config: RunConfig, learner: Learner, note: Callable[[str], None]) -> LearnerState:
    """A new state, with the agent and the curricula of `config.init_from` if there is one."""
    if config.init_from is None:
        return learner.init(config.seed)
    source = RunDirectory(config.init_from)
    agent, curricula, notes = _read(source)
    old = notes.get("interface") or interface_of(make_env(open_config(source)[1], 1))
    history = getattr(config.learner, "history", 1)
    transfer = Transfer(Interface(**old), Interface(**interface_of(learner.env)), history)
    stored = source.read_config()["options"]
    if stored.get("learner.layer_norm") != getattr(config.learner, "layer_norm", None):
        agent = {name: array for name, array in agent.items() if "critics/" not in name}
    _require_same_meaning(source, stored, config)
    if stored.get("learner.initial_std") != getattr(config.learner, "initial_std", None):
        agent.pop("log_std", None)  # the user wants to explore anew

    def matched(fresh: Arrays) -> Arrays:
        unstored = {
            n: fresh[n] for n in ("log_std", "log_temperature", "learning_rate") if n in fresh
        }
        try:
            return transfer.apply(unstored | agent, fresh)
        except InputError as error:
            raise InputError(
                f"Cannot start from {source.path}: {error}. Undo that change, or leave out "
                "--init-from."
            ) from None

    def start(statistics: Arrays) -> LearnerState:
        state = hosts.to_host(learner.init(config.seed))
        moved = matched(named_leaves(state.agent) | statistics)
        own = named_leaves(state.env.curriculum)
        alike = {n: v for n, v in curricula.items() if n in own and v.shape == own[n].shape}
        env = dataclasses.replace(state.env, curriculum=with_leaves(state.env.curriculum, alike))
        state = dataclasses.replace(state, agent=with_leaves(state.agent, moved), env=env)
        return learner.placed(state)

    shapes = named_leaves(learner.template().agent)  # to refuse before anything is compiled
    matched({name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in shapes.items()})
    state = start({})
    if transfer.has_new_inputs:
        state = start(_measured_statistics(learner, state))
    note(f"Starting from the best policy of {source.path}.")
    for sentence in transfer.differences():
        note(sentence)
    return state


def _read(source: RunDirectory) -> tuple[Arrays, Arrays, Record]:
    """The best agent, the curricula and the notes. Without a checkpoint there is only a policy."""
    if found := newest_whole_checkpoint(source):
        arrays, notes = found
        return _under("best/", arrays), _under("state/env/curriculum/", arrays), notes
    arrays, notes = read_policy_file(source)
    return {f"policy/{name}": array for name, array in arrays.items()}, {}, notes


def _require_same_meaning(source: RunDirectory, stored: Record, config: RunConfig) -> None:
    """These change what weights compute without changing their shapes."""
    for name in ("activation", "normalize", "history"):
        now = getattr(config.learner, name, None)
        require(
            stored.get(f"learner.{name}", now) == now,
            f"The weights of {source.path} are for learner.{name} "
            f"{stored.get(f'learner.{name}')}, not {now}. Leave that option out.",
        )


def _measured_statistics(learner: Learner, state: LearnerState) -> Arrays:
    """The observations' statistics in one update, which is then thrown away.

    The stored ones stand for millions of steps, so a new input's would otherwise stay near 0 and 1.
    """
    counts = [name for name in named_leaves(state.agent) if name.endswith("normalizer/count")]
    forgetful = with_leaves(state.agent, dict.fromkeys(counts, np.float32(0)))
    state = learner.placed(dataclasses.replace(state, agent=forgetful))
    after = learner.update(state, np.float32(0), np.float32(1))[0].agent
    leaves = named_leaves(jax.device_get(hosts.to_host(after)))
    return {name: array for name, array in leaves.items() if "normalizer/" in name}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
