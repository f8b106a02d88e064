"""SAC and TQC in the training loop: the replay on disk, resuming, and every task."""

import functools
import threading

import jax
import numpy as np
import onnxruntime
import pytest
from support import NEED_FILES, Puck, assert_same_run, last_checkpoint, training

import surefoot
from surefoot.core.files import read_records
from surefoot.core.options import override
from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.export import to_model
from surefoot.tasks.built_in import BUILT_IN
from surefoot.training import tensor_files
from surefoot.training.checkpoints import checkpoint_files
from surefoot.training.config import new_config
from surefoot.training.setup import make_env, make_learner, open_policy

UPDATE = 240
CONFIG = new_config(
    Puck,
    {
        "algo": "tqc",
        "steps": 12 * UPDATE,
        "learner.warmup_steps": 100,
        "learner.buffer_size": 4 * UPDATE + 16,
        "learner.batch_size": 32,
        "learner.learning_rate": 0.01,
        "learner.discount": 0.9,
        "learner.actor_layers": "16",
        "learner.critic_layers": "16",
        "learner.quantiles": 5,
        "evaluation.every": 4 * UPDATE,
        "checkpoint.seconds": 0,
    },
)


def pieces(directory):
    return sorted(directory.checkpoints.glob("replay-*"))


def test_it_learns_and_its_export_acts_as_it_does(finished):
    env, policy, _ = open_policy(finished, CONFIG)
    seen = np.float32([[1, 0], [-1, 0], [0.1, 0.5]])
    session = onnxruntime.InferenceSession(to_model(env, policy, {}).SerializeToString())
    (action,) = session.run(None, {"obs": seen})
    np.testing.assert_allclose(action, jax.jit(policy.__call__)({"actor": seen}), atol=1e-5)
    assert action[0] < -0.5 < 0.5 < action[1]


def test_a_run_that_stops_before_and_after_its_replay_wraps_ends_the_same(finished, tmp_path):
    directory = RunDirectory(tmp_path)
    for updates in (2, 5, 5):
        answers = iter([*[False] * (updates - 1), True])
        training(directory, CONFIG, should_stop=answers.__next__).run()
    assert_same_run(tmp_path, finished.path)


def test_an_older_checkpoint_finds_the_replay_of_its_time(copy, finished):
    for path in checkpoint_files(copy)[:2]:
        path.unlink()
    training(copy, CONFIG).run()
    assert_same_run(copy.path, finished.path)
    assert not copy.incidents.exists()


def test_a_checkpoint_writes_only_the_new_steps_and_drops_those_that_none_needs(finished):
    sizes = [tensor_files.load(path)[0]["reward"].size for path in pieces(finished)]
    assert sizes == [UPDATE + 16] * (5 + CONFIG.checkpoint.keep - 1)
    assert not any("replay" in name for name in last_checkpoint(finished.path)[0])


def test_training_goes_on_while_a_checkpoint_is_written(copy, monkeypatch):
    save, went_on = tensor_files.save, threading.Event()

    def slow_disk(path, *content):
        if path.parent == copy.checkpoints:
            assert went_on.wait(60)
        save(path, *content)

    def on_phase(name):  # the last update's evaluation, with the one before it still unsaved
        went_on.set()

    monkeypatch.setattr(tensor_files, "save", slow_disk)
    training(copy, override(CONFIG, {"steps": 14 * UPDATE}), on_phase=on_phase).run()
    assert last_checkpoint(copy.path)[1]["step"] == 14 * UPDATE


def test_a_damaged_piece_costs_only_its_own_steps(copy):
    pieces(copy)[-2].write_bytes(b"")
    run = training(copy, override(CONFIG, {"steps": 13 * UPDATE}))
    assert (~np.asarray(run.now.state.replay.steps.usable)).sum() == UPDATE - 16
    assert run.run()
    (incident,) = read_records(copy.incidents)
    assert f"{UPDATE - 16} steps of the replay" in incident["text"]


def test_with_half_the_worlds_it_keeps_their_half_of_the_replay(copy):
    whole = training(copy, CONFIG).now.state.replay
    config = override(CONFIG, {"learner.worlds": 8, "learner.buffer_size": 2 * UPDATE + 8})
    assert config.learner == CONFIG.learner._with_half_the_worlds()
    half = training(copy, config).now.state.replay
    np.testing.assert_array_equal(half.steps.action, whole.steps.action[:, :8])


@pytest.mark.slow
def test_a_run_from_pixels_resumes_exactly_and_can_be_fine_tuned(tmp_path):
    options = {"algo": "sac", "task.pixels.size": (16, 16), "task.episode_length": 10}
    options |= {"learner.warmup_steps": 100, "learner.buffer_size": 640, "evaluation.episodes": 2}
    train = functools.partial(surefoot.train, "CartpoleBalancePixels", video=False, quiet=True)
    whole = train(out=tmp_path / "whole", steps=1344, options=options)
    halted = train(out=tmp_path / "halted", steps=896, options=options)
    resumed = surefoot.resume(halted.path, steps=1344, video=False, quiet=True)
    assert whole.metrics[-1]["sac/gradient_steps"] > 100
    assert resumed.metrics[-1]["sac/value"] == whole.metrics[-1]["sac/value"]
    train(out=tmp_path / "tuned", steps=1, options=options | {"init_from": whole.path})


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in NEED_FILES])
def test_every_task_traces_and_exports(name):
    config = new_config(name, {"algo": "tqc", "learner.worlds": 256})
    learner = make_learner(config, env := make_env(config, 256))
    before = learner.template()
    after, _ = jax.eval_shape(learner.update, before, np.float32(0), np.float32(1))
    assert jax.tree.leaves(after) == jax.tree.leaves(before)
    policy = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), before.agent.policy)
    onnxruntime.InferenceSession(to_model(env, policy, {}).SerializeToString())
