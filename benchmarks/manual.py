"""Runs the commands that the docs show, in order, with budgets cut to a few steps."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import tyro
from measuring import REFERENCES, report, report_setting

from surefoot.sim.robots import go1, so101

ROOT = Path(__file__).parents[1]
# They need what `.ci/run` or a person provides, and so does whatever runs them there.
RUN_ELSEWHERE = ("make ", "pip ", "uv ", ".ci/", "python benchmarks/")
LIVE = re.compile(r"surefoot play \S+$")
SHORT = {
    "train": "--steps 1 --no-video",
    "resume": "--steps 10000 --no-video",
    "tune": "--steps 1 --trials 1 --finalists 1 --reruns 1 --no-plots",
    "check": "--episodes 1",
}
GYM = """import gymnasium
gymnasium.register("Robot-v0", "gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=9)
"""


def shown_commands() -> Iterator[str]:
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    blocks = re.findall(r"```sh\n(.*?)```", "".join(map(Path.read_text, pages)), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    lines.sort(key=lambda line: line.startswith("surefoot report"))  # it needs other pages' runs
    for line in dict.fromkeys(" ".join(line.partition("  #")[0].split()) for line in lines):
        if line and not line.startswith(RUN_ELSEWHERE):
            yield line


def furnish(folder: Path) -> None:
    """With the files that the docs suppose their reader to have."""
    sys.path.append(str(ROOT / "tests"))
    from robot_files import write_urdf

    urdf = write_urdf(go1.build(), folder / "dog")
    (folder / "my_robot.urdf").write_bytes(urdf.read_bytes())
    (folder / "my_arm.xml").write_text(so101.build().to_xml())
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "unitree_go1").symlink_to(REFERENCES / "robots/unitree_go1")
    (folder / "my_env.py").write_text("from brax_envs import Slider as MyEnv\n")
    (folder / "my_envs.py").write_text(GYM)
    (folder / "train.py").write_text("print('trained')\n")
    (folder / "slurm-1234.out").write_text("RESOURCE_EXHAUSTED: Out of memory\n")


def made_small(line: str, port: int) -> str:
    line = line.replace("node1:7000", f"127.0.0.1:{port}").replace("conda run -n rl ", "env ")
    line = re.sub(r"postgresql://\S+", "sqlite:///studies.db", line)
    line = re.sub(r" (--steps|-n|--trials|--n-trials) \S+", "", line)
    if LIVE.match(line):  # it runs until it is stopped
        return f"timeout --preserve-status -s INT 30 {line} --viewer browser; [ $? = 130 ]"
    if "| surefoot deploy" in line:
        return line
    if line.startswith("surefoot deploy"):  # Space is the stop button
        return f"echo ' ' | {line}"
    if line.startswith("surefoot doctor"):  # status 1 is a finding, such as Brax beside a new JAX
        return f"{line} 2> errors; [ $? -le 1 ] && ! grep Traceback errors"
    line += " " + SHORT.get(line.split()[1], "")
    return f"{line} --seconds 1" if "deploy.py" in line else line


def main(only: str = "") -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        only: A pattern that picks some of the commands.
    """
    report_setting()
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    failures, lines = [], [line for line in shown_commands() if re.search(only, line)]
    with tempfile.TemporaryDirectory() as scratch:
        furnish(Path(scratch))
        environment = os.environ | {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": os.pathsep.join([scratch, str(ROOT / "tests")]),
            "MENAGERIE_ROOT": str(REFERENCES / "robots"),
            "SUREFOOT_CACHE_DIR": scratch,
            "WANDB_MODE": "offline",
        }
        for line in lines:
            command, started = made_small(line, port), time.monotonic()
            if "--host 0" in line:
                command = f"{command.replace('--host 0', '--host 1')} & {command} && wait $!"
            elif "--host 1" in line:
                continue
            result = subprocess.run(
                ["bash", "-c", command],
                cwd=scratch,
                env=environment,
                capture_output=True,
                text=True,
            )
            print(f"{time.monotonic() - started:4.0f} s  {line}", file=sys.stderr)
            if result.returncode:
                print(result.stdout[-1000:], result.stderr[-1000:], file=sys.stderr)
                failures.append(line)
    report(commands=len(lines), failed=failures)
    sys.exit(bool(failures))


if __name__ == "__main__":
    tyro.cli(main)
