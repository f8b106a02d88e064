"""TQC on Gymnasium's Pendulum-v1, in Surefoot and in SBX by turns, on the same episodes."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import jax

import surefoot
from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import HELD_OUT_SEED, SUREFOOT, cold_cache, evaluate, json_from
from benchmarks.harness.peers import sbx
from surefoot.core.files import read_records
from surefoot.training.evaluation import episodes_key

TASK, STEPS, GOAL = "gym:Pendulum-v1", 20_000, -200
SBX_SETTINGS = surefoot.TQCConfig(
    worlds=1,
    updates_per_step=1,
    warmup_steps=100,
    buffer_size=1_000_000,
    batch_size=256,
    n_step=1,
    discount=0.99,
    learning_rate=1e-3,
    tau=0.005,
    actor_every=1,
    initial_temperature=1,
    actor_layers=(256, 256),
    critic_layers=(256, 256),
    layer_norm=False,
    normalize=False,
    quantiles=25,
    dropped_quantiles=2,
)


def episode_seeds(seed: int, episodes: int) -> list[int]:
    """Those with which Surefoot's evaluation resets the environment."""
    state, _ = jax.jit(surefoot.load(TASK, worlds=episodes).reset)(episodes_key(seed))
    return state.episodes.seed.tolist()


def rate(times: dict[int, float]) -> float:
    """Steps a second, each with a gradient step, between compiling and the last evaluation."""
    first, last = 1000, STEPS - 250
    return round((last - first) / (times[last] - times[first]), 1)


@benchmark(seed=[0])
def same_settings(seed: int) -> list[Row]:
    times: dict[int, float] = {}
    with tempfile.TemporaryDirectory() as out:
        surefoot.train(
            TASK,
            algo=SBX_SETTINGS,
            steps=STEPS,
            seed=seed,
            out=out,
            options={"evaluation.every": STEPS},  # so that the last policy is scored, as SBX's is
            on_progress=lambda progress: times.setdefault(progress.step, time.time()),
            quiet=True,
        )
        score = evaluate(Path(out), 500)["return_mean"]
    peer, peers = sbx()
    job = {"seed": seed, "episodes": episode_seeds(HELD_OUT_SEED, 500), "goal": None}
    theirs = json_from(*peer, json.dumps(job))
    their_rate = rate({int(step): at for step, at in theirs["times"].items()})
    return [
        {"trainer": trainer, "gradient_steps_per_second": speed, "return": round(mean, 1)}
        | {"peers": peers}
        for trainer, speed, mean in [
            ("Surefoot", rate(times), score),
            ("SBX", their_rate, theirs["return"]),
        ]
    ]


def seconds_to_goal(seed: int, out: Path) -> float | None:
    command = [*SUREFOOT, "train", TASK, "--algo", "tqc", "--seed", str(seed), "--out", str(out)]
    with cold_cache() as environment:
        started, reached = time.time(), None
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=environment, **quiet) as process:
            while process.poll() is None:
                lines = read_records(out / "metrics.jsonl")
                if reached is None and any(each.get("eval/return", GOAL) > GOAL for each in lines):
                    reached = round(time.time() - started, 1)
                time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return reached


@benchmark(seed=range(5), median=True)
def race_with_sbx(seed: int) -> Row:
    with tempfile.TemporaryDirectory() as out:
        ours, score = seconds_to_goal(seed, Path(out)), evaluate(Path(out), 500)["return_mean"]
    peer, peers = sbx()
    job, started = {"seed": seed, "episodes": episode_seeds(0, 32), "goal": GOAL}, time.time()
    result = json_from(*peer, json.dumps(job))
    # SBX stops as soon as it has reached the goal.
    theirs = round(max(result["times"].values()) - started, 1) if result["return"] > GOAL else None
    return {
        "seconds": ours,
        "final_return": round(score, 1),
        "seconds_of_SBX": theirs,
        "times_sooner": ours and theirs and round(theirs / ours, 1),
        "peers": peers,
    }
