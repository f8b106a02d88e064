import json
import os

import pytest
from support import PUCK_NAME, SMALL_FLAGS, command

import surefoot
from surefoot.app.cli import main
from surefoot.training.config import new_config
from surefoot.training.setup import make_env, make_learner

REFUSED = {
    "task": ("Go1Wlak", {}, "Did you mean Go1Walk"),
    "option": ("Go1Walk", {"task.push-sped": "1"}, "Did you mean task.push-speed"),
    "word for a number": ("Go1Walk", {"task.push_speed": "fast"}, "must be a number, not 'fast'"),
    "nan": ("Go1Walk", {"learner.clip": "nan"}, "must be a number"),
    "fraction": ("Go1Walk", {"learner.worlds": "1.5"}, "must be a whole number"),
    "choice": ("Go1Walk", {"learner.activation": "rleu"}, "Did you mean relu"),
    "pair": ("Go1Walk", {"task.randomization.friction": "1"}, "must be 2 values"),
    "reversed": ("Go1Walk", {"task.randomization.friction": "1 0.5"}, "a low and a high"),
    "no worlds": ("Go1Walk", {"learner.worlds": 0}, "learner.worlds must be above 0, not 0"),
    "discount": ("Go1Walk", {"learner.discount": 1.5}, "from 0 to 1, not 1.5"),
    "seed": ("Go1Walk", {"seed": -1}, "seed must be from 0"),
    "latency": ("Go1Walk", {"task.max_latency": 5}, "from 0 to 0.5"),
    "two robots": ("Go1Walk", {"task.robot_file": "a.xml"}, "name the task Walk"),
    "no robot": ("Walk", {}, "Walk needs a robot"),
    "no clip": ("G1Track", {}, "G1Track needs a clip"),
    "a clip for walking": ("G1Walk", {"task.clip_file": "a.csv"}, "name the task G1Track"),
    "control_dt": (PUCK_NAME, {"task.control_dt": 0.06}, "no multiple .* 0.025 s"),
    "minibatches": (PUCK_NAME, {"learner.minibatches": 10**6}, "256 worlds x 32 steps"),
    "worlds": (PUCK_NAME, {"learner.worlds": 10**12}, r"needs at least [\d,.]+ GB, and .* GB"),
    "horizon": (PUCK_NAME, {"learner.horizon": 10**10}, "needs at least"),
    "layers": (PUCK_NAME, {"learner.actor_layers": "1e6 1e6"}, "needs at least"),
    "noise": (PUCK_NAME, {"learner.initial_std": 2}, "from 0.01 to 1"),
    "playground": ("playground:CartpoleBalanse", {}, "Did you mean CartpoleBalance"),
    "two memories": (PUCK_NAME, {"learner.gru_layers": "8", "learner.history": 2}, "Choose one"),
    "uneven": (PUCK_NAME, {"learner.gru_layers": "8", "learner.worlds": 30}, "do not divide"),
    "seeing gru": ("CartpoleBalancePixels", {"learner.gru_layers": "8"}, "task.pixels.history"),
    "algorithm": ("Pendulum", {"algo": "tqx"}, "Did you mean tqc"),
    "another's option": ("Pendulum", {"algo": "sac", "learner.clip": 1}, "Unknown option"),
    "all dropped": ("Pendulum", {"algo": "tqc", "learner.dropped_quantiles": 15}, "0 to 14"),
    "small replay": ("Pendulum", {"algo": "sac", "learner.buffer_size": 5}, "need at least 30"),
    "huge replay": ("Go1Walk", {"algo": "sac", "learner.buffer_size": 2e9}, "Lower learner.buf"),
    "entropy": ("Pendulum", {"algo": "sac", "learner.target_entropy": 1}, "no policy has more"),
    "off-policy pixels": (
        "CartpoleBalancePixels",
        {"algo": "sac", "learner.actor_network": "networks:Gated"},
        "takes a vector",
    ),
    "no gym prefix": ("Pendulum-v1", {}, "write gym:Pendulum-v1"),
    "gym id": ("gym:Pendulm-v1", {}, "Did you mean: `Pendulum`"),
    "gym module": ("gym:nowhere:A-v0", {}, "No module named 'nowhere'"),
    "discrete": ("gym:CartPole-v1", {}, r"CartPole-v1 has a discrete action space, Discrete\(2\)"),
    "gym kwargs": ("gym:Pendulum-v1", {"task.kwargs": "g=3"}, "must be a JSON object"),
    "gym argument": ("gym:Pendulum-v1", {"task.kwargs": '{"h": 3}'}, "keyword argument 'h'"),
    "gym physics": ("gym:Pendulum-v1", {"physics": "mjx"}, "has its own physics"),
    "gym worlds": ("gym:Pendulum-v1", {"learner.worlds": 10**10}, "needs at least"),
    "missing file": ("nowhere.py:Task", {}, "There is no file"),
    "no class named": ("mine.py", {}, "mine.py:MyTask"),
    "misspelt class": ("support:Pukc", {}, "Did you mean Puck"),
}


@pytest.mark.parametrize(("task", "options", "message"), REFUSED.values(), ids=REFUSED)
def test_a_setting_is_refused_before_any_work(task, options, message):
    def assemble():
        config = new_config(task, options)
        make_learner(config, make_env(config, config.learner.worlds))

    with pytest.raises(surefoot.InputError, match=message):
        assemble()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "Did you mean train"),
        (["train", "Go1Walk", "--task.push-speed"], "--task.push-speed needs a value"),
        (["train"], "Name a task"),
        (["train", "--config", "nowhere.toml"], "Cannot read nowhere.toml"),
        (["resume", "nowhere"], "nowhere holds no run"),
        (["eval", "\x1b[31m"], r"\x1b[31m holds no run"),
    ],
)
def test_a_wrong_command_line_gets_one_line(arguments, message, capsys):
    assert main(arguments) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["config.json", "policy.onnx", "task.py"])
def test_an_out_with_anything_to_lose_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(surefoot.InputError, match=r"[Cc]hoose another --out"):
        surefoot.train("CartpoleBalance", out=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize("function", [surefoot.resume, surefoot.evaluate, surefoot.export])
def test_a_newer_format_is_refused_by_name(function, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(surefoot.InputError, match=r"format version 99.*Upgrade Surefoot"):
        function(tmp_path)


BROKEN_TASKS = """
import jax.numpy as jnp
import surefoot
from support import Puck

class Sour(Puck):
    def reward(self, world, action):
        return {"root": jnp.sqrt(world.qpos)}

class Sorting(surefoot.Go1Walk):
    def actor_terms(self, sensors, memory):
        return {"ranked": jnp.sort(sensors["joint_pos"])}
"""


@pytest.mark.parametrize(
    ("name", "message"),
    [("Sour", "Sour.reward, term 'root' gave NaN"), ("Sorting", "sort"), ("Sore", "mean Sour")],
)
def test_a_refused_run_gets_one_message_and_leaves_nothing(name, message, tmp_path):
    (tmp_path / "broken.py").write_text(BROKEN_TASKS)
    result = command("train", tmp_path / f"broken.py:{name}", *SMALL_FLAGS, "--out", tmp_path / "a")
    assert result.returncode == 2
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "a").exists()


def test_a_jax_that_cannot_be_imported_is_not_called_the_users_mistake(tmp_path):
    (tmp_path / "jax.py").write_text("raise ImportError('jaxlib is broken')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = command("train", "Go1Walk", "--out", tmp_path / "run", env=environment)
    assert result.returncode == 1
    assert "jaxlib is broken" in result.stderr
    assert "During handling" not in result.stderr
    assert "surefoot doctor" in result.stderr.splitlines()[-1]
