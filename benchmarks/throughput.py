"""Go1Walk's training steps/s and where its time goes, beside MuJoCo Playground's on its own Go1."""

import statistics
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import tyro
from measuring import REFERENCES, install_peer, json_from, report, report_setting

import surefoot
from surefoot.physics import native
from surefoot.runs.assembly import make_env, make_learner
from surefoot.runs.config import new_config

# The newest set on which Playground trains.
PLAYGROUND = [
    *("playground==0.2.0", "brax==0.14.2", "jax==0.9.2", "mujoco==3.6.0", "mujoco-mjx==3.6.0"),
    *("warp-lang<1.13", "flax<0.12.7", "orbax-checkpoint<0.11.35"),
]
UPDATES = 60


def surefoot_rate(scratch: Path) -> float:
    """The median of a real, supervised run's updates. Like the peer's, without evaluation."""
    steps = UPDATES * 512 * 24
    run = surefoot.train("Go1Walk", steps=steps, out=scratch / "run", video=False, quiet=True)
    return statistics.median(line["time/steps_per_second"] for line in run.metrics)


def time_shares() -> dict[str, float]:
    seconds = dict.fromkeys(("physics", "rollout", "learner"), 0.0)

    def timed(name, function):
        def call(*arguments):
            started = time.perf_counter()
            result = function(*arguments)
            seconds[name] += time.perf_counter() - started
            return result

        return call

    for method in ("step", "forward"):
        setattr(native._Simulator, method, timed("physics", getattr(native._Simulator, method)))
    config = new_config("Go1Walk", {})
    learner = make_learner(config, make_env(config, config.learner.worlds))
    collect, improve = learner._collect, learner._improve
    learner._collect = timed("rollout", lambda *given: jax.block_until_ready(collect(*given)))
    learner._improve = timed("learner", lambda *given: jax.block_until_ready(improve(*given)))
    state = learner.init(0)
    for update in range(21):
        if update == 1:  # the first one compiles
            seconds.update(dict.fromkeys(seconds, 0.0))
        state, _ = learner.update(state, np.float32(0), np.float32(1))
    seconds["rollout"] -= seconds["physics"]
    return {name: round(spent / sum(seconds.values()), 2) for name, spent in seconds.items()}


def playground_rate(scratch: Path) -> dict:
    python = install_peer(PLAYGROUND, scratch / "peer")
    (package,) = scratch.glob("peer/lib/*/site-packages/mujoco_playground")
    if (REFERENCES / "robots").is_dir():  # otherwise Playground downloads Menagerie
        (package / "external_deps").mkdir(exist_ok=True)
        (package / "external_deps/mujoco_menagerie").symlink_to(REFERENCES / "robots")
    return json_from(python, Path(__file__).with_name("playground_go1.py"))


def main(peer: bool = True) -> None:
    report_setting()
    with tempfile.TemporaryDirectory() as scratch:
        ours = surefoot_rate(Path(scratch))
        report(steps_per_second=round(ours), shares=time_shares())
        if peer:
            theirs = playground_rate(Path(scratch))
            report(peer=theirs, ratio=round(ours / theirs["steps_per_second"], 1))


if __name__ == "__main__":
    tyro.cli(main)
