"""Deploys three policies on the simulated Unitree robots, in real time, and times the loop."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT, trained
from benchmarks.policies.tracking import trained_on
from surefoot.core.deployment_log import DeploymentLog

# Each command's keys, and its seconds: forward, turning, back, sideways, turning on the spot, rest.
WALK = [(keys, 10) for keys in ("wwwwww", "qqqq", "xssss", "xaaaaa", "xeeeee", "x")]


def deploy(run: Path, robot: str, script: list[tuple[str, int]]) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        log = DeploymentLog(Path(scratch, "log"))
        line = [*SUREFOOT, "deploy", run, "--to", robot, "--sim", "--log", log.path]
        pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        with subprocess.Popen(line, bufsize=0, **pipes) as process:
            next(said for said in process.stderr if said.startswith(b"Passive"))
            for keys, seconds in [("", 1), ("u", 5), ("g", 0.1), *script, (" ", 0)]:
                if process.poll() is None:
                    process.stdin.write(keys.encode())
                    time.sleep(seconds)
            process.stderr.read()
        steps = [step for step in log.read_steps() if step["phase"] == "running"]
        ending = log.read_events()[1][-1]["cause"]

    def column(name: str) -> np.ndarray:
        return np.array([step[name] for step in steps])

    def milliseconds(seconds: np.ndarray) -> str:
        return " / ".join(f"{1000 * each:.2f}" for each in np.percentile(seconds, [50, 99, 100]))

    return {
        "seconds": round(np.ptp(column("time")), 1),
        "stopped_because": ending,
        "most_tilt": round(np.degrees(np.arccos(-column("gravity")[:, 2].max())), 1),
        "latency": milliseconds(column("latency")),
        # The last step is that of the stop, which does not wait for its turn.
        "step_jitter": milliseconds(np.abs(np.diff(column("time")[:-1]) - 0.02)),
        "longest_gap": milliseconds(column("longest_gap")),
    }


@benchmark(task=["Go2Walk", "G1Walk", "G1Track"], seed=[0])
def deploying(task: str, seed: int) -> Row:
    if task == "G1Track":
        return deploy(trained_on("g1_hands_up", seed).path, "unitree-g1", [("", 12)])
    robot = "unitree-go2" if task == "Go2Walk" else "unitree-g1"
    return deploy(trained(task, seed).path, robot, WALK)
