"""Deploys three policies on the simulated Unitree robots, in real time, and times the loop."""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro
from measuring import REFERENCES, SUREFOOT, report, report_setting, train

from surefoot.core.deployment_log import DeploymentLog

CLIP = "--clip", str(REFERENCES / "clips/g1_hands_up.csv"), "--fps", "60"
# Each command's keys, and its seconds: forward, turning, back, sideways, turning on the spot, rest.
WALK = [(keys, 10) for keys in ("wwwwww", "qqqq", "xssss", "xaaaaa", "xeeeee", "x")]
JOBS = {
    "Go2Walk": ("unitree-go2", (), WALK),
    "G1Walk": ("unitree-g1", (), WALK),
    "G1Track": ("unitree-g1", CLIP, [("", 12)]),
}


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


def main(tasks: tuple[str, ...] = tuple(JOBS), seed: int = 0, keep: Path | None = None) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        keep: A directory for the runs. One that is there already is used again.
    """
    report_setting(seed=seed)
    with tempfile.TemporaryDirectory() as scratch:
        for task in tasks:
            (robot, flags, script), run = JOBS[task], Path(keep or scratch, f"{task}-{seed}")
            if not (run / "policy.onnx").exists():
                train(task, seed, run, "--no-video", *flags)
            report(task=task, **deploy(run, robot, script))


if __name__ == "__main__":
    tyro.cli(main)
