"""RL Zoo's tuning line, timed beside RL Zoo with SBX."""

import collections
import subprocess
import tempfile
import time
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT, cold_cache
from benchmarks.harness.peers import sbx

LINE = (
    "--algo tqc --env Pendulum-v1 -n 5000 --n-trials {} --num-threads 1 --n-jobs 4 "
    "--log-interval 4900 --eval-episodes 16 --n-eval-envs 8 --seed 8 --vec-env dummy -optimize "
    "--sampler tpe --pruner median --n-startup-trials 10"
)
STUDY = Path("studies/Pendulum-v1-tqc")


def summary(journal: Path) -> dict:
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(journal)))
    study = optuna.load_study(study_name=None, storage=storage)
    states = collections.Counter(trial.state.name.lower() for trial in study.trials)
    last = max(trial.datetime_complete for trial in study.trials)
    return {"states": states, "best_return": round(study.best_value, 1), "ended": last.timestamp()}


def timed(command: list[str], journal: Path) -> Row:
    with tempfile.TemporaryDirectory() as folder, cold_cache() as environment:
        started = time.time()
        subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
        seconds, found = time.time() - started, summary(folder / journal)
    searching = found.pop("ended") - started
    return {"seconds_to_the_last_trial": round(searching), "seconds_in_all": round(seconds)} | found


@benchmark(trials=[10])
def beside_rl_zoo(trials: int) -> list[Row]:
    line, (peer, peers) = LINE.format(trials).split(), sbx()
    zoo = [*peer, *line, "--no-optim-plots", "--storage", "zoo.log"]
    return [
        {"tuner": "Surefoot"} | timed([*SUREFOOT, "tune", *line], STUDY / "journal.log"),
        {"tuner": "RL Zoo with SBX", "peers": peers} | timed(zoo, Path("zoo.log")),
    ]
