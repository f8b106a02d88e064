"""What a run would be on an NVIDIA card, as far as a CPU can tell."""

import re

import jax
import numpy as np
import pytest

from surefoot.learn.algorithms import LEARNERS
from surefoot.learn.sharded import ShardedLearner
from surefoot.recipes import BUILT_IN
from surefoot.runs.assembly import engine_for, make_env
from surefoot.runs.config import new_config


def on_a_card(task, options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jax.default_backend", lambda: "gpu")
        return new_config(task, options)


def as_on_a_card(config):
    env = make_env(config, config.learner.worlds, config.learner.time_limit)
    part = LEARNERS[config.algo](config.learner, env)
    return ShardedLearner(part, jax.devices()[:1], has_replay=config.algo != "ppo")


def lowered_update(config):
    learner = as_on_a_card(config)
    state, number = learner.template(), np.float32(1)
    rest = type(state)(**vars(state) | {"agent": None})
    traced = learner._update.trace(rest, state.agent, number, number, learner._knobs)
    return traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("task", "algo"),
    [
        *(pytest.param(task, "ppo", marks=pytest.mark.slow) for task in BUILT_IN if task != "Walk"),
        ("Pendulum", "tqc"),
    ],
)
def test_an_update_is_one_cuda_program_that_never_calls_the_host(task, algo):
    config = on_a_card(task, {"algo": algo, "physics": "mjx"})
    text = lowered_update(config)
    assert config.learner.worlds >= 1024
    assert not re.findall(r"custom_call @\w*callback|stablehlo\.(?:send|infeed|outfeed)", text)
    assert "jax.buffer_donor" in text or "tf.aliasing_output" in text


@pytest.mark.slow
def test_so_is_that_of_a_robot_from_a_file(shared):
    robot = str(shared / "robots/unitree_go1/scene.xml")
    text = lowered_update(on_a_card("Walk", {"task.robot_file": robot, "physics": "mjx"}))
    assert not re.findall(r"custom_call @\w*callback", text)


def test_native_physics_feeds_a_learner_on_a_card_with_the_cpus_recipe():
    config = on_a_card("Pendulum", {"physics": "native"})
    assert config.learner == new_config("Pendulum", {}).learner
    learner = as_on_a_card(config)  # a callback cannot be lowered for a card that is not there
    _, metrics = learner.update(learner.init(0), np.float32(0), np.float32(1))
    assert metrics["ppo/kl"] > 0


@pytest.mark.parametrize("algo", ["ppo", "sac"])
def test_a_card_makes_as_many_updates_from_more_worlds(algo):
    cpu, gpu = (make("Go1Walk", {"algo": algo}) for make in (new_config, on_a_card))
    factor = gpu.learner.worlds / cpu.learner.worlds
    assert factor >= 4
    assert gpu.steps == factor * cpu.steps
    assert gpu.steps // gpu.evaluation.every == cpu.steps // cpu.evaluation.every
    if algo == "ppo":
        assert gpu.learner.anneal_steps == gpu.steps
    else:
        assert factor * gpu.learner.updates_per_step == cpu.learner.updates_per_step


def test_the_users_worlds_and_steps_stand():
    usual = new_config("Go1Walk", {})
    chosen = on_a_card("Go1Walk", {"learner.worlds": 3 * usual.learner.worlds})
    assert (chosen.learner.worlds, chosen.steps) == (3 * usual.learner.worlds, 3 * usual.steps)
    assert on_a_card("Go1Walk", {"steps": usual.steps}).learner == usual.learner


def test_on_a_card_auto_is_the_first_engine_that_can_run_the_task(monkeypatch):
    monkeypatch.setattr("surefoot.runs.assembly.best_engines", lambda: ("warp", "mjx", "native"))
    assert engine_for(new_config("Pendulum", {})) == "warp"
    assert engine_for(new_config("Pendulum", {"portable": True})) == "mjx"
