import dataclasses
import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import SMALL, UPDATE, Puck, assert_same_run, last_checkpoint

import surefoot
from surefoot.core.files import read_records
from surefoot.core.run_directory import RunDirectory
from surefoot.envs.env import NetworkInputs, TeacherInputs
from surefoot.envs.task_env import TaskEnv
from surefoot.training.config import new_config
from surefoot.training.setup import learner_on
from surefoot.worker import training as jobs

STUDENT = {n: v for n, v in SMALL.items() if n not in ("learner.discount", "learner.critic_layers")}
STUDENT |= {"learner.gru_layers": "8", "learner.learning_rate": 0.01, "learner.linear_decay": False}


@dataclasses.dataclass(frozen=True)
class NoSpeedometer(Puck):
    def observe(self, world, key):
        return {"actor": {"position": world.qpos}, "teacher": {"velocity": world.qvel}}


def train(path, task, options):
    path.mkdir()
    jobs.train(RunDirectory(path), task, options)
    return path


def score(run):
    return json.loads((run / "score.json").read_text())["return_mean"]


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return train(tmp_path_factory.mktemp("runs") / "teacher", Puck, SMALL | {"steps": 40 * UPDATE})


@pytest.fixture(scope="module")
def student(teacher):
    options = STUDENT | {"teacher": str(teacher), "steps": 30 * UPDATE}
    return train(teacher.with_name("student"), NoSpeedometer, options)


def test_a_student_that_sees_less_comes_near_its_teacher(teacher, student):
    lines = read_records(student / "metrics.jsonl")
    assert lines[-1]["distill/action_error"] < 0.3 * lines[0]["distill/action_error"]
    assert lines[0]["eval/return"] < 0.7 * score(teacher)
    assert score(student) > 0.93 * score(teacher)


def test_it_resumes_exactly_without_the_teachers_run(teacher, student, tmp_path):
    copy = shutil.copytree(teacher, tmp_path / "teacher")
    run = train(
        tmp_path / "run", NoSpeedometer, STUDENT | {"teacher": str(copy), "steps": 10 * UPDATE}
    )
    shutil.rmtree(copy)
    jobs.resume(RunDirectory(run), None, {"steps": 30 * UPDATE})
    assert_same_run(run, student)


@pytest.mark.slow
def test_ppo_goes_on_from_a_student_once_it_has_a_critic(student, tmp_path):
    options = SMALL | {"init_from": str(student), "steps": 2 * UPDATE}
    run = train(tmp_path / "run", NoSpeedometer, options | {"learner.critic_warmup": 2})
    name = "policy/network/head/weights/0"
    distilled = last_checkpoint(student)[0][f"best/{name}"]
    np.testing.assert_array_equal(last_checkpoint(run)[0][f"state/agent/{name}"], distilled)
    jobs.resume(RunDirectory(run), None, {"steps": 3 * UPDATE})
    assert (last_checkpoint(run)[0][f"state/agent/{name}"] != distilled).any()


@dataclasses.dataclass(frozen=True)
class NoTeacherGroup(Puck):
    def observe(self, world, key):
        return {"actor": {"position": world.qpos}}


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("CartpoleBalance", {}, r"its action push has the offset and scale \[0.0, 10.0\], not"),
        ("Go1Walk", {}, "another robot.*drives push, and this task drives FR_hip_joint and 11"),
        (Puck, {"task.control_dt": 0.1}, "its task.control_dt is 0.05, not 0.1"),
        (NoTeacherGroup, {}, "the teacher reads 'velocity', of size 1, and no group here has"),
        (Puck, {"teacher": None}, "needs a teacher. Name its run with --teacher"),
        (Puck, {"algo": "sac"}, "SAC has no teacher"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(task, options, message, teacher):
    with pytest.raises(surefoot.InputError, match=message):
        learner_on(new_config(task, {"algo": "distill", "teacher": str(teacher)} | options))


@pytest.mark.slow
def test_the_blind_task_shows_a_teacher_just_what_it_saw_in_its_own():
    quiet = {"sensor_noise": 0.0, "curriculum": False}
    seeing = surefoot.Go1WalkStairs(**quiet)
    scan = dataclasses.replace(seeing.ground.scan, offset=0.0, drop_rate=0.0)
    seeing, blind = (
        dataclasses.replace(seeing, ground=dataclasses.replace(seeing.ground, scan=each))
        for each in (scan, dataclasses.replace(scan, seen_by="critic"))
    )
    own = TaskEnv(seeing, 8)
    inputs = NetworkInputs(teacher=TeacherInputs(("actor",), own.actor_terms, True))
    env = TaskEnv(blind, 8, inputs=inputs)
    theirs, shown = (jax.jit(each.reset)(jax.random.key(0))[1] for each in (own, env))
    assert "height_scan" not in env.actor_terms
    assert jnp.ptp(theirs["actor"][:, -60:], axis=1).max() > 0.02
    for group in "actor", "mirrored":
        np.testing.assert_allclose(shown[f"teacher/{group}"], theirs[group], atol=1e-5)
