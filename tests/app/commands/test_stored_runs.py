"""Runs that earlier releases stored must keep opening. Add to `stored/`, and never change it."""

import json
import shutil
from dataclasses import make_dataclass
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pytest
from release_surface import surface
from support import Puck

import surefoot
from surefoot.app.cli import main
from surefoot.app.report.summary import RunSummary
from surefoot.core.option_files import read_config_file
from surefoot.core.run_directory import RunDirectory
from surefoot.training.checkpoints import load_checkpoint
from surefoot.training.config import new_config
from surefoot.training.setup import make_env, make_learner
from surefoot.training.stored_config import open_config
from surefoot.worker import delivery

ROOT = Path(__file__).parents[2] / "stored"
STORED = sorted(path.parent for path in ROOT.glob("*/*/config.json"))


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_stored_run_restores_and_exports_the_controller_that_it_did(stored, tmp_path):
    directory = RunDirectory(shutil.copytree(stored, tmp_path / "run"))
    _, config = open_config(directory)
    learner = make_learner(config, make_env(config, config.learner.worlds))
    checkpoint = load_checkpoint(directory, learner, pytest.fail)
    assert not checkpoint.state.replay or checkpoint.state.replay.steps.usable[0].all()
    assert checkpoint.step == surefoot.Run(stored).metrics[-1]["step"]

    directory.policy.unlink()
    delivery.export(directory, None)
    then, now = map(onnxruntime.InferenceSession, (stored / "policy.onnx", directory.policy))
    rng = np.random.default_rng(0)
    inputs = {i.name: np.float32(rng.uniform(-1, 1, (8, *i.shape[1:]))) for i in then.get_inputs()}
    for old, new in zip(then.run(None, inputs), now.run(None, inputs), strict=True):
        np.testing.assert_allclose(new, old, atol=1e-5)
    old, new = (session.get_modelmeta().custom_metadata_map for session in (then, now))
    assert all(new[key] == old[key] for key in old.keys() - {"run", "self_test"})
    if "self_test" in old:  # whose last digits depend on the processor
        recorded = (jax.tree.leaves(json.loads(each["self_test"])) for each in (new, old))
        np.testing.assert_allclose(*recorded, atol=1e-5)


@pytest.mark.parametrize("name", ["CartpoleBalance", "Pendulum-sac", "gym-tqc"])
@pytest.mark.slow
def test_a_stored_run_of_each_algorithm_trains_on(name, tmp_path):
    stored = surefoot.Run(shutil.copytree(ROOT / "format-1" / name, tmp_path / "run"))
    before = [line["step"] for line in stored.metrics]
    (stored.path / "policy.onnx").unlink()
    run = surefoot.resume(stored.path, steps=before[-1] + 1, video=False, quiet=True)
    assert [line["step"] for line in run.metrics] == [*before, before[-1] + before[0]]
    assert (run.path / "policy.onnx").exists()


def test_options_that_are_newer_than_a_run_are_as_they_were_then():
    directory = RunDirectory(ROOT / "format-1/Go1Walk")
    _, config = open_config(directory)
    assert (config.task.curriculum, config.learner.smoothness) == (False, 0)
    assert "--learner.smoothness=0 --task.curriculum=false" in RunSummary(directory).command()


def test_a_stored_humanoid_falls_and_advances_as_it_did_then():
    task = open_config(RunDirectory(ROOT / "format-1/G1Walk-gru"))[1].task
    assert (task.robot.least_upright, task.robot.lowest_height) == (0.6, 0.7)
    assert (task.lasting_per_fall, task.rewards.power) == (2, -0.6)
    assert (task.robot.gait_scale, task.robot.effort_scale) == (1, 1.6)


def test_on_stored_rough_ground_only_the_feet_collide():
    model = open_config(RunDirectory(ROOT / "format-1/Go1WalkRough-history"))[1].task.model
    assert (model.geom_conaffinity[model.geom_bodyid > 0] > 0).sum() == 4


def test_a_format_1_curriculum_goes_on_from_its_level():
    directory = RunDirectory(ROOT / "format-1/Go1Walk-curriculum")
    _, config = open_config(directory)
    learner = make_learner(config, make_env(config, config.learner.worlds))
    state = load_checkpoint(directory, learner, pytest.fail).state
    assert (
        state.env.curriculum["level"] >= surefoot.Run(directory.path).metrics[-1]["train/level"] > 0
    )


@pytest.mark.parametrize(("version", "curriculum"), [(1, False), (2, True)])
def test_a_run_is_migrated_by_its_version_and_not_by_its_looks(version, curriculum, tmp_path):
    weights = make_dataclass("Weights", [("gait", float, 1.0)], frozen=True)
    fields = [("push_speed", float, 1.0), ("rewards", weights, weights())]
    lookalike = make_dataclass("Lookalike", fields, bases=(Puck,), frozen=True)
    options = {"task.push_speed": 2, "task.rewards.gait": 3}
    directory = RunDirectory(tmp_path)
    directory.write_config({"format_version": version, "task": "mine:Task", "options": options})
    assert open_config(directory, lookalike)[1].task.push_speed == 2
    walking = open_config(directory, surefoot.Go1Walk)[1].task
    assert (walking.curriculum, walking.ground.obstacles) == (curriculum, curriculum)
    assert walking.solver_warm_start == (version == 1)


@pytest.mark.parametrize("release", sorted(ROOT.glob("surface-*.json")), ids=lambda path: path.stem)
def test_every_public_name_argument_and_flag_of_a_release_is_still_there(release):
    then, now = json.loads(release.read_text()), surface(main)
    assert "--task.push-speed" in then["train Go1Walk"]
    lost = {name: set(members) - set(now.get(name, ())) for name, members in then.items()}
    assert (then.keys() - now.keys(), {n: each for n, each in lost.items() if each}) == (set(), {})


def test_a_stored_study_opens_and_names_the_winner_that_it_did(tmp_path):
    out = shutil.copytree(ROOT / "format-1" / "study", tmp_path / "study")
    task, options = read_config_file(out / "best.toml")
    settings = {"algo": "sac", "steps": 750, "trials": 2, "finalists": 1, "reruns": 1}
    winner = surefoot.tune(task, out=out, plots=False, **settings)
    assert new_config(task, winner.options) == new_config(task, options)
    assert not (out / "trials").exists()
    assert new_config(task, options).learner.tau == options["learner.tau"]


def test_a_format_1_run_of_sac_gets_none_of_the_newer_recipe(tmp_path):
    directory = RunDirectory(tmp_path)
    directory.write_config({"format_version": 1, "task": "Go1Walk", "options": {"algo": "sac"}})
    learner = open_config(directory)[1].learner
    assert (learner.anneal_steps, learner.usual_action, learner.action_penalty) == (0, 1, 0)


def test_a_stored_camera_sees_the_simple_shapes_that_it_saw_then():
    task = open_config(RunDirectory(ROOT / "format-1/CartpoleBalancePixels"))[1].task
    assert task.pixels.simplified
    assert not surefoot.CartpoleBalancePixels().pixels.simplified
