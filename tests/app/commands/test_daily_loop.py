"""Fine-tuning, seeds, other checkpoints and options, and edits, as users type them."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from support import PUCK_NAME, SMALL, SMALL_FLAGS, UPDATE, as_shipped, command

import surefoot
from surefoot.core.run_directory import RunDirectory
from surefoot.training.config import new_config, side_effects
from surefoot.training.stored_config import open_config
from surefoot.worker import delivery

EXAMPLE = Path(__file__).parents[3] / "examples" / "windy_walk.py"
SEEDS = ["train", PUCK_NAME, *SMALL_FLAGS, "--steps", 30 * UPDATE, "--seeds", 3, 5]


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    out = tmp_path_factory.mktemp("seeds")
    result = command(*SEEDS, "--out", out)
    assert result.returncode == 0, result.stderr
    return out, result.stdout


@pytest.fixture
def run(seeds, tmp_path):
    return RunDirectory(shutil.copytree(seeds[0] / "seed-3", tmp_path / "run"))


@pytest.mark.slow
def test_seeds_get_a_run_each_and_one_report_of_the_spread(seeds):
    out, printed = seeds
    scores = [surefoot.Run(out / f"seed-{seed}").score["return_mean"] for seed in (3, 5)]
    assert scores[0] != scores[1]
    spread = f"{np.mean(scores):.4g} ± {np.std(scores, ddof=1):.2g}"
    assert spread in printed
    (out / "report.html").unlink()
    assert spread in surefoot.report(out).read_text()
    with pytest.raises(surefoot.InputError, match="Name one of its seed-N"):
        surefoot.evaluate(out)
    with pytest.raises(surefoot.InputError, match="seeds of another command"):
        surefoot.train_seeds(PUCK_NAME, [3, 5], out=out, options=SMALL, steps=1)


@pytest.mark.slow
def test_resume_starts_the_seeds_that_were_not_reached(seeds, tmp_path):
    out = shutil.copytree(seeds[0], tmp_path / "copy", ignore=lambda *_: ["seed-5"])
    finished = (out / "seed-3/policy.onnx").stat().st_mtime_ns
    assert command("resume", out).stdout.splitlines()[:3] == seeds[1].splitlines()[:3]
    assert (out / "seed-3/policy.onnx").stat().st_mtime_ns == finished


@pytest.mark.parametrize("seeds", [[], [1, 1], [-1], [0.5]])
def test_wrong_seeds_are_refused(seeds, tmp_path):
    with pytest.raises(surefoot.InputError, match="seed"):
        surefoot.train_seeds(PUCK_NAME, seeds, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_the_last_score_is_from_other_episodes_than_chose_the_policy(run):
    score, best = run.read_score(), surefoot.Run(run.path).metrics[-1]["eval/best_return"]
    assert score["return_mean"] != best == delivery.evaluate(run, None, {})["return_mean"]
    assert delivery.evaluate(run, None, {"evaluation.seed": score.pop("seed")}) == score


def test_eval_takes_the_tasks_options_and_the_last_checkpoint(run):
    shutil.rmtree(run.best.parent)
    flags = "--task.episode-length", 7, "--checkpoint", "last", "--json"
    scores = json.loads(command("eval", run.path, *flags).stdout)
    assert (scores["episode_length"], scores["step"]) == (7, 30 * UPDATE)
    assert open_config(run)[1].task.episode_length == 20
    with pytest.raises(surefoot.InputError, match="only the task's options"):
        surefoot.evaluate(run.path, options={"learner.worlds": 2})


def test_the_last_policy_is_exported_beside_the_best(run):
    best = run.policy.read_bytes()
    shutil.rmtree(run.best.parent)
    delivery.export(run, None, "last")
    about = onnxruntime.InferenceSession(run.path / "policy-last.onnx").get_modelmeta()
    assert json.loads(about.custom_metadata_map["run"])["step"] == 30 * UPDATE
    assert run.policy.read_bytes() == best


@pytest.mark.slow
def test_resume_says_what_an_edit_changed_and_chooses_the_best_anew(run):
    stored = run.read_config()
    stored["options"] |= {"task.episode_length": 5, "learner.clip": 0.1}
    run.write_config(stored)
    told = command("resume", run.path, "--steps", 35 * UPDATE).stderr
    assert "task.episode_length from 20 to 5, learner.clip from 0.2 to 0.1." in told
    assert run.read_score()["step"] == 35 * UPDATE  # though its return is a quarter of the old best


def test_a_run_from_another_starts_where_that_ended(run, tmp_path):
    options = {name: value for name, value in SMALL.items() if "layers" not in name}
    new = surefoot.train(
        PUCK_NAME, init_from=run.path, steps=1, out=tmp_path / "b", options=options
    )
    old = [line["eval/return"] for line in surefoot.Run(run.path).metrics if "eval/return" in line]
    assert new.metrics[0]["eval/return"] > max(old) - 1 > old[0] + 3
    shutil.rmtree(run.path)
    assert open_config(RunDirectory(new.path))[1].learner.actor_layers == (16,)


@pytest.mark.parametrize(
    ("options", "also"),
    [
        ({"brax.num_envs": "512"}, {}),
        ({"steps": 5_000_000}, {"learner.anneal_steps": 5_000_000}),
        ({"brax.learning_rate": "1e-4"}, {"learner.target_kl": 0}),
    ],
)
def test_one_flag_changes_one_thing_or_says_what_else(options, also):
    config = new_config("CartpoleBalance", options)
    assert side_effects("CartpoleBalance", options, config) == also
    assert config.learner.horizon == 32


@pytest.mark.slow
def test_the_walking_example_learns_to_walk_and_passes_the_check(tmp_path):
    assert len(EXAMPLE.read_text().splitlines()) <= 60
    flags = "--steps", 1_200_000, "--learner.anneal-steps", 1_200_000, "--no-video"
    result = command("train", f"{EXAMPLE}:WindyWalk", *flags, "--out", tmp_path, env=as_shipped())
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    last = surefoot.Run(tmp_path).metrics[-1]
    assert last["curriculum/wind"] == pytest.approx(0.4, abs=0.01)
    assert last["reward/torque"] < 0
    inputs = onnxruntime.InferenceSession(tmp_path / "policy.onnx").get_inputs()
    assert "base_velocity" in [each.name for each in inputs]
    plain, *_ = surefoot.check(tmp_path, episodes=4, quiet=True)
    assert plain["falls"] == 0
    assert plain["speed_error"] < 0.15  # standing still has 0.4
