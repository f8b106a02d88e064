"""What users type for a study: search spaces, config files, storages and RL Zoo's flags."""

import dataclasses
import shlex
import tomllib

import optuna
import pytest
from made_up import nvidia_smi
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from support import Puck

import surefoot
from surefoot.app.cli import main
from surefoot.app.compat import rl_zoo
from surefoot.app.tuning.definition import Definition
from surefoot.app.tuning.shares import shares
from surefoot.app.tuning.space import default_space, distributions, extremes, parse_space
from surefoot.app.tuning.storage import open_storage
from surefoot.core.option_files import read_config_file, read_toml
from surefoot.core.options import flatten
from surefoot.guard import settings
from surefoot.training.config import new_config
from surefoot.worker import trials

SPACE = """
[learner]
tau = { low = 1e-3, high = 1, log = true }
target_entropy = { low = -2, high = 0 }
n_step = { low = 1, high = 5, step = 2 }
actor_layers = [[8], [8, 8]]
quantiles = [5, 40]
dropped_quantiles = { choices = [0, 30] }

[task]
episode_length = 100
"""


def define(text, task="Pendulum", **given):
    space, given = parse_space(tomllib.loads(text)), given | {"algo": "tqc"}
    return Definition.of(trials.describe(task, given, extremes(space)), given, space, None, 4)


def test_each_option_gets_the_distribution_of_its_type():
    assert define(SPACE).space == {
        "learner.tau": FloatDistribution(1e-3, 1, log=True),
        "learner.target_entropy": FloatDistribution(-2, 0),
        "learner.n_step": IntDistribution(1, 5, step=2),
        "learner.actor_layers": CategoricalDistribution(["[8]", "[8, 8]"]),
        "learner.quantiles": CategoricalDistribution([5, 40]),
        "learner.dropped_quantiles": CategoricalDistribution([0, 30]),
        "task.episode_length": CategoricalDistribution([100]),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learner.lerning_rate = [0.1]", "lerning_rate.*Did you mean learner.learning_rate"),
        ("learner.tau = {low = 0.5, high = 0.1}", "range of learner.tau is empty"),
        ("learner.tau = []", "learner.tau has no choices"),
        ("learner.tau = {}", "learner.tau needs either low and high, or choices"),
        ("learner.tau = {min = 0.1, max = 0.5}", "Choose from: low, high"),
        ("learner.tau = {low = 0, high = 1, log = true}", "low must be above 0"),
        ("learner.tau = {low = 0.1, high = 2}", "at learner.tau: .* from 0 to 1, not 2"),
        ("learner.tau = {low = 0.1, high = nan}", "learner.tau.high must be a number"),
        ("learner.n_step = {low = 1, high = 2.5}", "must be a whole number"),
        ("learner.activation = ['relu', 'rleu']", "Did you mean relu"),
        ("learner.actor_layers = [128, 64]", r"each of its choices is a list, as in \[\[64, 64"),
        ("learner.worlds = [1]", "learner.worlds is both fixed by a flag and searched"),
        ("learner.tau = [0.1]\nLearner.TAU = [0.2]", "learner.tau is given twice"),
        ("seed = [1, 2]", "only options under learner and task"),
        ("", "The search space is empty"),
    ],
)
def test_a_wrong_search_space_is_refused_by_name(text, message):
    with pytest.raises(surefoot.InputError, match=message):
        define(text, **{"learner.worlds": 4})


@pytest.mark.parametrize("algo", ["ppo", "sac", "tqc"])
def test_every_default_space_holds_only_values_that_work(algo):
    options = flatten(new_config("Go1Walk", {"algo": algo}))
    space = default_space(options)
    trials.describe("Go1Walk", {"algo": algo}, extremes(space))
    assert distributions(space, options).keys() == space.keys()


def test_files_as_windows_saves_them_and_people_type_them(tmp_path):
    path = tmp_path / "file.toml"
    path.write_text(
        SPACE.upper().replace("TRUE", "true").replace("_", "-"), "utf-8-sig", newline="\r\n"
    )
    assert parse_space(read_toml(path)) == parse_space(tomllib.loads(SPACE))

    path.write_text('Task_Name = "Pendulum"\nALGO = "SAC"\n[Learner]\nN-Step = "2"', "utf-8-sig")
    config = new_config(*read_config_file(path))
    assert (config.algo, config.learner.n_step) == ("sac", 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("steps = 1\rseed =\xa01".encode(), r"not valid TOML.*line 2.*'seed =\\xa01'"),
        (b"", "is empty"),
        ("steps = 1".encode("utf-16"), "Save it as UTF-8"),
        (b"#" * 2**21, "over 1 MB"),
        (b"format_version = 99", "Upgrade Surefoot"),
    ],
    ids=["syntax", "empty", "encoding", "size", "version"],
)
def test_a_file_that_cannot_be_read_is_refused(content, message, tmp_path):
    (tmp_path / "file.toml").write_bytes(content)
    with pytest.raises(surefoot.InputError, match=message):
        read_config_file(tmp_path / "file.toml")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@rest@localhost/db",
        "postgresql:/me:hunter2@localhost/db",
        "me:hunter2@localhost/db",
        "mysql://me:hunter2@localhost/db",
        "postgresql://me:hunter2@/db?host={}",
        "postgresql:///db?host={}&password=hunter2",
        "postgresql://localhost:1/db?password=a@hunter2",
        "host=localhost password=hunter2",
    ],
)
def test_no_message_shows_a_password(url, tmp_path, capsys):
    url = url.format(tmp_path)  # a folder with no server's socket in it
    with pytest.raises(surefoot.InputError) as refusal, open_storage(url):
        pass
    assert main(["tune", "Pendulum", "--storge", url, f"--storag={url}"]) == 2
    assert "hunter2" not in str(refusal.value) + "".join(capsys.readouterr())


@dataclasses.dataclass(frozen=True)
class Adjustable(Puck):
    bonus: float | None = None


def test_trials_are_judged_on_one_task_as_far_as_their_policies_can_run_on_it():
    text = "[task]\nbonus = {low = 0, high = 1}\nepisode_length = [5]\ncontrol_dt = [0.1]"
    definition = define(text, Adjustable)
    assert definition.space["task.bonus"] == FloatDistribution(0, 1)
    drawn = {"task.bonus": 0.5, "task.episode_length": 5, "task.control_dt": 0.1}
    expected = {"task.bonus": None, "task.episode_length": 20, "task.control_dt": 0.1}
    assert definition.judged_with(definition.options_for(drawn)) == expected


def test_another_task_of_the_same_name_does_not_continue_a_study(tmp_path):
    def agree(study, task):
        define("learner.tau = [0.1]", task).reconcile(study, "here")

    agree(study := optuna.create_study(direction="maximize"), Adjustable(bonus=1))
    with pytest.raises(surefoot.InputError, match=r"another task.bonus \(1"):
        agree(study, Adjustable(bonus=2))

    (file := tmp_path / "mine.py").write_text("from support import Puck")
    agree(study := optuna.create_study(direction="maximize"), f"{file}:Puck")
    file.write_text("from support import Puck  # edited")
    with pytest.raises(surefoot.InputError, match="another task file"):
        agree(study, f"{file}:Puck")
    with pytest.raises(surefoot.InputError, match="does not maximize"):
        agree(optuna.create_study(), "Pendulum")


def test_a_file_that_is_no_journal_is_left_alone(tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(surefoot.InputError, match="no Optuna journal"), open_storage(str(path)):
        pass
    assert path.read_text() == "mine"


def test_cards_and_their_memory_are_divided(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", nvidia_smi(tmp_path, "printf 'A, 580.1, 40960, 1, 9.0\\n%.0s' 1 2"))
    fraction = "XLA_PYTHON_CLIENT_MEM_FRACTION"
    split = [(share["CUDA_VISIBLE_DEVICES"], share.get(fraction)) for share in shares(3)]
    assert split == [("0", "0.375"), ("1", None), ("0", "0.375")]

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-7")
    monkeypatch.setenv("XLA_CLIENT_MEM_FRACTION", "0.9")
    for share in shares(2):
        assert (share["CUDA_VISIBLE_DEVICES"], share["XLA_CLIENT_MEM_FRACTION"]) == (
            "GPU-7",
            "0.45",
        )
        assert "XLA_PYTHON_CLIENT_MEM_FRACTION" not in share
        raised = settings._move_memory_fraction(settings.Settings(share), up=True)
        assert raised.get("XLA_CLIENT_MEM_FRACTION") == "0.45"


def test_rl_zoos_other_flags_are_translated_or_noted():
    notes = []
    line = (
        "--env=A-v0 --gym-packages mine --env-kwargs g:9.8 'name:\"x\"' "
        "-params gamma:0.9 train_freq:8 --algo sac --log-interval -2 "
        "--max-total-trials 7 --n-trials 3 --seed -1 --sampler auto -tags a b -P --no-optim-plots"
    )
    assert rl_zoo.translate(shlex.split(line), notes.append).words == [
        *("gym:mine:A-v0", "--algo", "sac"),
        '--task.kwargs={"g": 9.8, "name": "x"}',
        *("--trials", "7", "--no-plots"),
        *("--learner.discount=0.9", "--learner.horizon=8", "--learner.updates_per_step=0.125"),
    ]
    assert [note.split()[0] for note in notes] == ["--log-interval", "--sampler", "-tags", "-P"]
    with pytest.raises(surefoot.InputError, match="Did you mean gamma"):
        rl_zoo.translate(["-params", "gama:0.9"], notes.append)


def test_a_study_of_the_first_release_keeps_its_task_when_defaults_change():
    today, study = (
        define("learner.tau = [0.1]", surefoot.Go1WalkRough()),
        optuna.create_study(direction="maximize"),
    )
    today.reconcile(study, "here")
    stored = study.user_attrs["surefoot"]
    del stored["implied"]
    for part in stored["options"], stored["asked"]:
        del part["task.body_collisions"], part["task.solver_warm_start"]
        part["task.rewards.speed"] = 1.5
    study.set_user_attr("surefoot", stored)

    implied = trials.describe(surefoot.Go1WalkRough(), {}, {})["implied"]
    task = new_config("Go1WalkRough", today.reconcile(study, "here", implied).options).task
    assert (task.body_collisions, task.solver_warm_start, task.rewards.speed) == (False, True, 1.5)


def test_a_default_does_not_continue_a_study_that_chose_another_value():
    def agree(task):
        implied = trials.describe(task, {}, {})["implied"]
        define("learner.tau = [0.1]", task).reconcile(study, "here", implied)

    study = optuna.create_study(direction="maximize")
    agree(Adjustable(bonus=1))
    with pytest.raises(surefoot.InputError, match=r"another task.bonus \(1"):
        agree(Adjustable())
