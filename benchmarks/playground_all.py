"""Trains each of Playground's environments for two small updates, and exports its policy."""

import subprocess
import tempfile
import time

import tyro
from measuring import SUREFOOT, report, report_setting

from surefoot.envs.brax.playground import import_playground

SMALL = [
    *("--num_envs=8", "--batch_size=4", "--num_minibatches=2", "--unroll_length=4", "--steps=64"),
    *("--num_eval_envs=8", "--episode_length=8", "--domain_randomization", "--no-video"),
    "--max-restarts=0",
]


def main(names: tuple[str, ...] = ()) -> None:
    report_setting()
    for name in names or import_playground().registry.ALL_ENVS:
        with tempfile.TemporaryDirectory() as run:
            command = [*SUREFOOT, "train", f"playground:{name}", "--out", run, *SMALL]
            started = time.monotonic()
            result = subprocess.run(command, capture_output=True, text=True)
        failure = result.stderr[-600:] if result.returncode else None
        report(name=name, seconds=round(time.monotonic() - started), failure=failure)


if __name__ == "__main__":
    tyro.cli(main)
