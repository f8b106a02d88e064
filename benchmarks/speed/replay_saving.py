"""How long a checkpoint holds training up, with a million steps of a Go1 in the replay."""

import dataclasses
import tempfile
import time

import jax
import numpy as np

from benchmarks.harness.benchmark import Row, benchmark
from surefoot.core.run_directory import RunDirectory
from surefoot.training.checkpoints import Checkpoint, CheckpointWriter
from surefoot.training.config import new_config
from surefoot.training.setup import make_env, make_learner


@benchmark()
def replay_saving() -> list[Row]:
    rows = []
    config = new_config("Go1Walk", {"algo": "sac", "learner.buffer_size": 1_000_000})
    learner = make_learner(config, make_env(config, config.learner.worlds))
    state = learner.init(0)
    full = dataclasses.replace(state.replay, now=state.replay.now + state.replay.length)
    now = Checkpoint(dataclasses.replace(state, replay=full), state.agent)
    empty = Checkpoint(state, state.agent)  # so that the first save finds every step new
    gigabytes = round(sum(array.nbytes for array in jax.tree.leaves(full)) / 1e9, 2)
    with tempfile.TemporaryDirectory() as folder:
        writer = CheckpointWriter(RunDirectory(folder), empty, config.checkpoint.keep, notes={})
        for saved in ("The whole replay", "The new steps"):
            due = time.monotonic() + config.checkpoint.seconds
            while time.monotonic() < due:
                now.state, metrics = learner.update(now.state, np.float32(0), np.float32(1))
                now.step += learner.steps_per_update
                jax.block_until_ready(metrics)
            started = time.monotonic()
            writer.save(now)
            pause = time.monotonic() - started
            writer.wait()
            rows.append(
                {
                    "saved": saved,
                    "replay_gigabytes": gigabytes,
                    "pause_seconds": round(pause, 2),
                    "write_seconds": round(time.monotonic() - started, 2),
                }
            )
    return rows
