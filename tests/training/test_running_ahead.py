"""The loop as on a GPU, which is sent updates ahead of the host and is evaluated beside."""

import dataclasses
import functools
import threading
from concurrent import futures

import equinox as eqx
import jax
import jax.numpy as jnp
import pytest
from support import SMALL, UPDATE, Puck, assert_same_run, last_checkpoint, training

from surefoot.core.files import read_records
from surefoot.core.options import override
from surefoot.core.run_directory import RunDirectory
from surefoot.rl.algorithms.ppo import PPO
from surefoot.rl.sharding import ShardedLearner
from surefoot.training.config import new_config
from surefoot.training.evaluation import Evaluator
from surefoot.training.setup import make_env

pytestmark = pytest.mark.xdist_group("running ahead")

OPTIONS = {"physics": "mjx", "steps": 50 * UPDATE, "evaluation.every": 3 * UPDATE}
CONFIG = new_config(Puck, SMALL | OPTIONS)


class Sabotaged(PPO):
    """Once, swaps the policy for one that pushes as hard as it can whatever it sees."""

    def iterate(self, state, step, update_scale, hyperparameters):
        shove = jnp.where(step == 25 * UPDATE, 100, 0)
        state = eqx.tree_at(
            lambda s: s.agent.policy.network.biases[-1], state, replace_fn=lambda x: x + shove
        )
        return super().iterate(state, step, update_scale, hyperparameters)


@functools.cache
def compiled():
    part = Sabotaged(CONFIG.learner, make_env(CONFIG, CONFIG.learner.worlds))
    judged = dataclasses.replace(CONFIG, physics="native")
    evaluator = Evaluator(make_env(judged, 16), 0, in_background=True)
    return ShardedLearner(part, jax.devices()[:1]), evaluator


@pytest.fixture
def parts(monkeypatch):
    learner, evaluator = compiled()
    monkeypatch.setattr(learner, "runs_ahead", True)
    return learner, evaluator


@pytest.fixture(scope="module")
def in_step(tmp_path_factory):
    """The same run, in which the host waits for every update and evaluation."""
    directory = RunDirectory(tmp_path_factory.mktemp("in-step"))
    assert training(directory, CONFIG, *compiled()).run()
    assert [each["kind"] for each in read_records(directory.incidents)] == ["policy-collapse"]
    return directory.path


@pytest.mark.slow
def test_running_ahead_changes_no_bit_even_across_a_rollback(in_step, parts, tmp_path):
    assert training(RunDirectory(tmp_path), CONFIG, *parts).run()
    assert_same_run(tmp_path, in_step)


@pytest.mark.parametrize("stops", [(3, 4, 5), (27, 31, 33, 34)])
def test_a_run_that_is_stopped_on_the_way_resumes_exactly(stops, in_step, parts, tmp_path):
    """With an update that is not yet received, an evaluation under way, and a collapse to come."""
    for updates in stops:
        run = training(
            RunDirectory(tmp_path),
            CONFIG,
            *parts,
            should_stop=lambda: run.now.step >= updates * UPDATE,  # noqa: B023
        )
        assert not run.run()
        assert last_checkpoint(tmp_path)[1]["step"] == updates * UPDATE
        assert read_records(tmp_path / "metrics.jsonl")[-1]["step"] == updates * UPDATE
    assert training(RunDirectory(tmp_path), CONFIG, *parts).run()
    assert_same_run(tmp_path, in_step)


def test_the_device_has_its_next_update_before_the_host_reads_the_last(parts, tmp_path):
    config, leads = override(CONFIG, {"steps": 12 * UPDATE, "evaluation.every": 12 * UPDATE}), []
    run = training(
        RunDirectory(tmp_path),
        override(config, {"checkpoint.seconds": 1e6}),
        *parts,
        on_update=lambda step, _: leads.append((run.now.step - step) // UPDATE),
    )
    run.run()
    assert leads == [0, *[1] * 10, 0]


def test_updates_go_on_while_an_evaluation_is_played(parts, tmp_path, monkeypatch):
    learner, evaluator = parts
    released, play, scores = threading.Event(), evaluator.start, []

    def held_back(policy):
        """All but the first end only when two more updates have been sent."""
        started = play(policy)
        if not scores:
            return started
        return thread.submit(lambda: released.wait(60) and started.result())

    def release():
        if run.now.step >= 6 * UPDATE:
            released.set()
        return False

    monkeypatch.setattr(evaluator, "start", held_back)
    config = override(CONFIG, {"steps": 7 * UPDATE, "checkpoint.seconds": 1e6})
    callbacks = {"should_stop": release, "on_evaluation": lambda *score: scores.append(score)}
    with futures.ThreadPoolExecutor(1) as thread:
        run = training(RunDirectory(tmp_path), config, learner, evaluator, **callbacks)
        assert run.run()

    lines = read_records(tmp_path / "metrics.jsonl")
    assert [line["step"] // UPDATE for line in lines] == [1, 2, 3, 4, 5, 6, 7]
    assert [line["step"] // UPDATE for line in lines if "eval/return" in line] == [1, 3, 6, 7]
    assert [number for number, _ in scores] == [0, 1, 2, 2]


def test_on_a_cpu_training_goes_on_beside_the_first_evaluation(in_step, tmp_path, monkeypatch):
    learner, evaluator = compiled()
    released, play = threading.Event(), evaluator.start

    def held_back(policy):
        started = play(policy)
        return thread.submit(lambda: released.wait(60) and started.result())

    def release():
        if run.now.step == 2 * UPDATE:
            assert not RunDirectory(tmp_path).best.exists()
            released.set()
        return False

    monkeypatch.setattr(evaluator, "shares_cores", True)
    monkeypatch.setattr(evaluator, "start", held_back)
    with futures.ThreadPoolExecutor(1) as thread:
        run = training(RunDirectory(tmp_path), CONFIG, learner, evaluator, should_stop=release)
        assert run.run()
    assert_same_run(tmp_path, in_step)
