"""RL Zoo's tuning line, run whole while its workers and its parent are being killed."""

import contextlib
import random
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT, cold_cache, evaluate
from benchmarks.speed.tuning import LINE, STUDY, summary
from surefoot.core.files import read_records

SECONDS_BETWEEN_KILLS, PARENT_KILLED_AFTER = 30, 135


def under_fire(trials: int, folder: Path, environment: dict[str, str]) -> Row:
    def launch() -> psutil.Popen:
        command = [*SUREFOOT, "tune", *LINE.format(trials).split()]
        return psutil.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)

    dice, started, parent = random.Random(0), time.time(), launch()
    kills, next_kill, parent_killed = 0, SECONDS_BETWEEN_KILLS, False
    while parent.poll() is None:
        time.sleep(0.2)
        if time.time() - started >= PARENT_KILLED_AFTER and not parent_killed:
            parent.kill()
            parent.wait()
            parent, parent_killed = launch(), True
        if time.time() - started >= next_kill:
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                workers = [p for p in parent.children() if "surefoot.worker" in p.cmdline()]
                dice.choice(workers).kill()
                kills, next_kill = kills + 1, next_kill + SECONDS_BETWEEN_KILLS

    found, out = summary(folder / STUDY / "journal.log"), folder / STUDY
    del found["ended"]
    logged = sum(len(read_records(path)) for path in out.glob("*/*/incidents.jsonl"))
    seconds = round(time.time() - started)
    winner = ["train", "--config", str(out / "best.toml"), "--seed", "100", "--out", "winner"]
    subprocess.run([*SUREFOOT, *winner], cwd=folder, check=True, capture_output=True)
    return {
        "workers_killed": kills,
        "parent_killed": parent_killed,
        "incidents": logged,
        "exit_status": parent.returncode,
        "seconds": seconds,
        **found,
        "winner_on_a_new_seed": round(evaluate(folder / "winner", 500)["return_mean"], 1),
    }


@benchmark(trials=[50])
def study_under_fire(trials: int) -> Row:
    with tempfile.TemporaryDirectory() as folder, cold_cache() as environment:
        return under_fire(trials, Path(folder), environment)
