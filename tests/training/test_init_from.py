"""A run that starts from another's weights."""

import dataclasses
import shutil
from pathlib import Path
from unittest import mock

import jax
import mujoco
import numpy as np
import pytest
from support import PUCK, SMALL, UPDATE, Puck

import surefoot
from surefoot import mdp
from surefoot.core.run_directory import RunDirectory
from surefoot.training import tensor_files
from surefoot.training.config import new_config
from surefoot.training.init_from import first_state, interface_of, with_inherited
from surefoot.training.setup import learner_on, open_policy
from surefoot.training.stored_config import open_config, save_config

NETWORK = f"{Path(__file__).parents[1] / 'networks.py'}:Gated"
SAC = {"algo": "sac", "learner.warmup_steps": 64, "steps": 500, "evaluation.episodes": 4}
SAC |= {"learner.actor_layers": "8", "learner.critic_layers": "8"}
PPO = SMALL | {"steps": 2 * UPDATE}
KINDS = {
    "ppo": PPO,
    "history": PPO | {"learner.history": 3},
    "gru": PPO | {"learner.gru_layers": "4"},
    "sac": SAC,
}


class Taught(Puck):
    def declare_curricula(self):
        return {"reach": mdp.ramp(steps=100 * UPDATE)}


class Rearranged(Taught):
    """It has a new input and a new action ahead of the old, and its old inputs are swapped."""

    def build(self):
        motor = '<actuator><motor name="idle" joint="rail" gear="0" ctrlrange="-1 1"/>'
        return mujoco.MjSpec.from_string(PUCK.replace("<actuator>", motor))

    def observe(self, world, key):
        far = 500 + 100 * jax.random.uniform(key, (2,))
        return {"actor": {"far": far, "velocity": world.qvel, "position": world.qpos}}


def trained(path, options, task=Taught):
    """A run whose agent has made-up weights and statistics, which saves compiling a training."""
    directory, config = RunDirectory(path), new_config(task, options)
    save_config(directory, "__main__:Taught", config)
    learner, rng = learner_on(config), np.random.default_rng(0)

    def made_up(path, leaf):
        is_weight = "network" in str(path) or "critics" in str(path)
        return (rng.uniform(0.1, 0.5, leaf.shape) - 0.3 * is_weight).astype(leaf.dtype)

    state = jax.tree.map_with_path(made_up, dataclasses.replace(learner.template(), replay=None))
    notes = {"step": 1, "interface": interface_of(learner.env)}
    tensor_files.save(directory.best, state.agent.policy, notes)
    tensor_files.save(
        directory.checkpoints / "step-1.safetensors", {"state": state, "best": state.agent}, notes
    )
    return directory, config


def started(source, task, **options):
    config, notes = new_config(task, with_inherited(task, {"init_from": source, **options})), []
    learner = learner_on(config)
    return config, first_state(config, learner, notes.append), notes


def actions(policy, observations):
    memory, taken = policy.blank_memory({"actor": observations[0]}), []
    for seen in observations:
        action, memory = policy.act({"actor": seen}, memory)
        taken.append(action)
    return np.array(taken)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("source"), PPO)[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_inputs_and_actions_are_matched_by_name_and_new_ones_have_no_effect(kind, tmp_path):
    directory, old = trained(tmp_path, KINDS[kind])
    before = open_policy(directory, old)[1]
    config, state, notes = started(tmp_path, Rearranged, **{"learner.worlds": old.learner.worlds})
    assert (config.algo, config.learner.actor_layers) == (old.algo, old.learner.actor_layers)

    seen = np.random.default_rng(0).normal(size=(4, 8, 4)).astype(np.float32)
    then, now = actions(before, seen[..., [3, 2]]), actions(state.agent.policy, seen)
    assert np.ptp(then) > 1e-3
    np.testing.assert_allclose(now, np.concatenate([0 * then, then], axis=-1), atol=1e-6)
    for normalizer in (state.agent.policy.normalizer, state.agent.critic_normalizer):
        np.testing.assert_allclose(normalizer.mean[:2], 550, atol=10)
    assert state.env.curriculum["reach"] > 0
    assert [note.rpartition(": ")[2] for note in notes[1:]] == ["far.", "far.", "idle."]


def test_the_critic_is_taken_over_unless_its_layers_differ(source):
    options = {"learner.worlds": 32, "learner.horizon": 16}
    _, state, notes = started(source.path, Taught, **options)
    assert (len(notes), state.agent.return_normalizer.count > 0) == (1, True)
    _, state, notes = started(source.path, Taught, **options, **{"learner.critic-layers": "5"})
    assert ("critic starts anew" in notes[1], state.agent.return_normalizer.count) == (True, 0)


def test_a_run_without_checkpoints_gives_its_policy(source, tmp_path):
    copy = shutil.copytree(source.path, tmp_path / "copy", ignore=lambda *_: ["checkpoints"])
    _, state, notes = started(copy, Taught)
    best = open_policy(source, open_config(source, Taught)[1])[1]
    jax.tree.map(np.testing.assert_array_equal, state.agent.policy, best)
    assert "critic starts anew" in notes[1]


def test_an_input_that_is_gone_is_named(source):
    blind = type("Blind", (Puck,), {"observe": lambda _, w, key: {"actor": {"velocity": w.qvel}}})
    assert (
        "Gone from the actor's inputs, or of another size: position."
        in started(source.path, blind)[2]
    )


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (Puck, {"algo": "sac"}, "holds a PPO policy, which SAC cannot train"),
        (Puck, {"learner.actor_layers": "7"}, "network/.*/0 .* cannot be matched"),
        (Puck, {"learner.actor_layers": "16 1"}, "cannot be matched"),
        (Puck, {"learner.activation": "tanh"}, "are for learner.activation elu, not tanh"),
        (Puck, {"learner.actor_network": NETWORK}, "cannot be matched"),
        (surefoot.Pendulum, {}, "none of the actor's inputs has the same name"),
    ],
)
def test_what_cannot_be_matched_is_refused_by_name(source, task, options, message):
    with pytest.raises(surefoot.InputError, match=message):
        started(source.path, task, **options)


def test_a_policy_whose_meaning_would_change_is_refused_or_named(tmp_path):
    class Symmetric(Taught):
        def declare_symmetry(self):
            return mdp.Symmetry(-np.eye(1), lambda seen: -seen)

    trained(tmp_path, PPO, Symmetric)
    with pytest.raises(
        surefoot.InputError, match="its policy is symmetric, and this one would not"
    ):
        started(tmp_path, Taught)

    def acting(scale, unit):
        actions = mdp.Actions(("push",), np.zeros(1), np.full(1, scale), unit)
        return type("Other", (Symmetric,), {"actions": actions})

    with pytest.raises(surefoot.InputError, match="actions are in ctrl, and these are in rad"):
        started(tmp_path, acting(10, "rad"))
    assert started(tmp_path, acting(5, "ctrl"))[2][1].endswith("another offset or scale: push.")


def test_a_config_file_may_say_that_there_is_no_earlier_run():
    assert new_config(Puck, with_inherited(Puck, {"init_from": "none"})).init_from is None


def test_fine_tuning_anneals_over_its_own_steps():
    config = new_config("Go1Walk", {"steps": 1000})
    assert config.learner.anneal_steps == 3_800_000
    assert new_config("Go1Walk", {"steps": 1000, "init_from": "x"}).learner.anneal_steps == 1000
    with mock.patch("jax.default_backend", return_value="gpu"):
        config = new_config("Go1Walk", {"init_from": "x"})
    assert config.learner.anneal_steps == config.steps > 3_800_000
