"""Training speed and time to the first update, beside MuJoCo Playground's Go1 and bare physics."""

import statistics
import tempfile
import time
from pathlib import Path

import mujoco
import numpy as np
from mujoco.batch import Batch

import surefoot
from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import cold_cache, json_from
from benchmarks.harness.exams import ROBOTS
from benchmarks.harness.peers import SCRIPTS, install, versions_in
from benchmarks.harness.watching import watch
from surefoot.core import machine
from surefoot.core.files import read_records

JOYSTICK = "Go1JoystickFlatTerrain"
SECONDS = 20
# The newest set on which Playground trains.
PLAYGROUND = [
    *("playground==0.2.0", "brax==0.14.2", "jax==0.9.2", "mujoco==3.6.0", "mujoco-mjx==3.6.0"),
    *("warp-lang<1.13", "flax<0.12.7", "orbax-checkpoint<0.11.35"),
]


def ours(task: str, seed: int) -> dict[str, float]:
    """The median of a real, supervised run's updates. Like the peer's, without evaluation."""
    with cold_cache() as environment, tempfile.TemporaryDirectory() as out:
        seen = watch([task, "--seed", seed], Path(out, "run"), environment, SECONDS)
        lines = read_records(seen.run.metrics)[1:]
        size = lines[1]["step"] - lines[0]["step"]
        shares = [
            each.get("time/physics", 0) * each["time/steps_per_second"] / size for each in lines
        ]
        return {
            "steps_per_second": seen.steps_per_second,
            "first_update": seen.first_update,
            "share_in_physics": round(statistics.median(shares), 2),
        }


def bare_physics(task: surefoot.Task, worlds: int = 512) -> float:
    """Control steps a second of `mujoco.batch` alone, with robots that stand and fidget."""
    batch, rng = Batch(task.model, worlds, machine.cores()), np.random.default_rng(0)
    batch.qpos[:, 2], batch.qpos[:, 7:], seconds = 0.29, task.actions.offset, []
    for _ in range(100):
        batch.ctrl = task.actions.offset + rng.normal(0, 0.05, batch.ctrl.shape)
        mujoco.set_mjcb_time(None)  # as the native engine does
        started = time.perf_counter()
        batch.step(nstep=task.substeps)
        seconds.append(time.perf_counter() - started)
    return worlds / statistics.median(seconds)


def playground() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        python = install(Path(folder), *PLAYGROUND)
        (package,) = Path(folder).glob("lib/*/site-packages/mujoco_playground")
        (package / "external_deps").mkdir(exist_ok=True)
        (package / "external_deps/mujoco_menagerie").symlink_to(ROBOTS)  # or it would download them
        started = time.time()
        figures = json_from(python, SCRIPTS / "playground_go1.py")
        return {
            "steps_per_second": figures["steps_per_second"],
            "first_update": round(figures["first_epoch_ended"] - started, 1),
            "peers": versions_in(python, "playground", "brax", "jax", "mujoco"),
        }


@benchmark(seed=[0])
def beside_playground(seed: int) -> list[Row]:
    theirs = playground()
    rows = [{"trainer": "Playground", "task": JOYSTICK} | theirs]
    for task in JOYSTICK, "Go1Walk":
        figures, bare = ours(task, seed), bare_physics(getattr(surefoot, task)())
        figures["share_of_bare_physics"] = round(figures["steps_per_second"] / bare, 2)
        ratios = {
            "times_as_fast": round(figures["steps_per_second"] / theirs["steps_per_second"], 1),
            "times_sooner": round(theirs["first_update"] / figures["first_update"], 1),
        }
        rows.append({"trainer": "Surefoot", "task": task} | figures | ratios)
    return rows
