"""Policies with a memory, in a run and in ONNX Runtime."""

import jax
import numpy as np
import onnxruntime
import pytest
from support import PUCK_NAME, SMALL, UPDATE, assert_same_run, training

import surefoot
from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.export import to_model
from surefoot.training.config import new_config
from surefoot.training.setup import make_env, make_learner
from surefoot.training.stored_config import save_config


@pytest.mark.slow
def test_a_recurrent_run_resumes_exactly_and_its_policy_hands_its_memory_back(tmp_path):
    config = new_config(PUCK_NAME, SMALL | {"learner.gru_layers": "8", "steps": 4 * UPDATE})
    whole, halves = RunDirectory(tmp_path / "whole"), RunDirectory(tmp_path / "halves")
    training(whole, config).run()
    training(halves, config, should_stop=lambda: True).run()
    training(halves, config).run()
    assert_same_run(halves.path, whole.path)

    save_config(whole, PUCK_NAME, config)
    policy, seen = jax.jit(surefoot.Run(whole.path).policy), np.float32([[0.5, 0]])
    first, memory = policy(seen)
    assert policy(seen, memory)[0] != first == policy(seen, 0 * memory)[0]


@pytest.mark.parametrize("task", [PUCK_NAME, "Go1Walk"])
@pytest.mark.parametrize("memory", [{"learner.gru_layers": "8 4"}, {"learner.history": 3}])
def test_onnx_runtime_remembers_as_the_policy_does(task, memory):
    config = new_config(task, memory | {"learner.worlds": 4, "learner.actor_layers": "16"})
    env, rng = make_env(config, 4), np.random.default_rng(0)
    shapes = make_learner(config, env).template().agent.policy
    policy = jax.tree.map(lambda leaf: np.float32(rng.uniform(0, 0.2, leaf.shape) ** 2), shapes)
    session = onnxruntime.InferenceSession(to_model(env, policy, {}).SerializeToString())
    feed = {i.name: np.zeros((4, *i.shape[1:]), np.float32) for i in session.get_inputs()}

    step, act = jax.jit(lambda *a: env.step(*a, restart=False)), jax.jit(type(policy).act)
    state, observation = jax.jit(env.reset)(jax.random.key(0))
    remembered = policy.blank_memory(observation)
    for _ in range(5):
        sensors = state.episodes.world.memory.get("sensors", {"obs": observation["actor"]})
        output, feed["memory"] = session.run(None, feed | jax.device_get(sensors))
        action, remembered = act(policy, observation, remembered)
        state, transition = step(state, action)
        observation = transition.observation
        expected = state.episodes.world.ctrl if task == "Go1Walk" else action
        np.testing.assert_allclose(output, expected, atol=1e-5)
        np.testing.assert_allclose(feed["memory"][:, -policy.memory_size :], remembered, atol=1e-4)
    assert np.abs(remembered).max() > 0.1
