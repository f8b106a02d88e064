"""Follows each page of the manual in a fresh clone, as a reader would."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from typing import TextIO

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import kept
from benchmarks.harness.exams import ROBOTS
from benchmarks.harness.peers import UV
from benchmarks.harness.results import ROOT, fresh_clone
from benchmarks.manual.blocks import Block, checksum, is_shown, pages_with_code
from benchmarks.manual.furnishing import furnish

PAGES = pages_with_code()
# These pages train as long as they say. The others' whole trainings are those of `policies`.
IN_FULL = ("tutorials/first-run", "tutorials/changing-a-task", "tutorials/when-a-run-fails")
SHORT = {
    "train": "--steps 1 --no-video",
    "resume": "--steps 10000 --no-video",
    "tune": "--steps 1 --trials 1 --finalists 1 --reruns 1 --no-plots",
    "check": "--episodes 1",
}
BUDGET = re.compile(r" (--steps|--seconds|--num_timesteps|-n|--(n-)?trials)[ =]\S+")
# CI and the benchmark `development` run these, and this benchmark is run by the last.
RUN_ELSEWHERE = re.compile(r"make (demo|test|test-slow|lint|docs|benchmarks)$|\.ci/run")
MEANT_TO_FAIL = re.compile(r"timeout -s KILL|surefoot train broken|surefoot doctor --python other")
# Nothing here may reach another machine.
ON_THIS_MACHINE = {
    r"--interface \S+": "--sim",
    r"postgresql://\S+": "sqlite:///studies.db",
    r"conda run -n \S+": "env",
    r"^make gpu-check.*": "make gpu-check FLAGS='--rehearse --only doctor'",
}


@benchmark(*({"page": page, "checksum": checksum(own)} for page, own in PAGES.items()))
def pages(page: str, checksum: str) -> Row:
    """The checksum makes a page whose code has changed a new case."""
    folder = fresh_clone(kept("manual"))
    furnish(folder, "".join(block.text for block in PAGES[page]))
    with kept(f"manual-{page.replace('/', '-')}.log").open("w", buffering=1) as log:
        reader = Reader(folder, log, in_full=page in IN_FULL)
        for block in PAGES[page]:
            reader.follow(block)
    return {"blocks": len(PAGES[page]), "commands_run": reader.commands}


class Reader:
    """Someone who has installed Surefoot with no extra, and types what a page shows."""

    def __init__(self, folder: Path, log: TextIO, *, in_full: bool) -> None:
        self.folder, self.log, self.in_full, self.commands = folder, log, in_full, 0
        venv = kept("manual-venv")
        subprocess.run([*UV, "venv", "--allow-existing", "-p", sys.executable, venv], check=True)
        install = ["pip", "install", "-p", venv, "--exact", "--reinstall-package", "surefoot"]
        subprocess.run([*UV, *install, "-c", ROOT / "constraints.txt", folder], check=True)
        path = folder / ".venv/bin", venv / "bin", os.environ["PATH"]
        unset = "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"
        self.environment = {name: own for name, own in os.environ.items() if name not in unset} | {
            "PATH": os.pathsep.join(map(str, path)),
            "VIRTUAL_ENV": str(venv),
            "MENAGERIE_ROOT": str(ROBOTS),
            "SUREFOOT_CACHE_DIR": str(kept("manual-cache")),
            "WANDB_MODE": "offline",
        }
        with socket.create_server(("127.0.0.1", 0)) as server:
            self.coordinator = f"127.0.0.1:{server.getsockname()[1]}"
        self.other_host = ""

    def follow(self, block: Block) -> None:
        if block.file:
            (self.folder / block.file).write_text(block.text)
        elif block.language == "python":
            (self.folder / "block.py").write_text(block.text)
            self.run("python block.py", [])
        else:
            for line, shown in block.commands():
                if "--host 0" in line:
                    self.other_host = self.adapted(line)
                elif "--host 1" in line:
                    self.run(f"{self.other_host} & {self.adapted(line)} && wait $!", shown)
                elif not RUN_ELSEWHERE.match(line):
                    self.run(self.adapted(line), shown)

    def adapted(self, line: str) -> str:
        for theirs, ours in (ON_THIS_MACHINE | {"node1:7000": self.coordinator}).items():
            line = re.sub(theirs, ours, line)
        match line.split():
            case ["pip", "install", *_] if not (self.folder / ".venv").exists():
                return f"uv {line}"  # which takes seconds where pip takes minutes
            case ["surefoot", "play", *flags] if "--video" not in flags:  # it runs until stopped
                return f"timeout --preserve-status -s INT 20 {line} --viewer browser; [ $? = 130 ]"
            case ["surefoot", "deploy", *_]:
                return f"echo ' ' | {line}"  # the stop button
            case ["surefoot", command, *_] if command in SHORT and not self.in_full:
                return f"{BUDGET.sub('', line)} {SHORT[command]}"
        return line

    def run(self, command: str, shown: list[str]) -> None:
        """A command must print what the page shows, and succeed unless it is meant to fail."""
        print(f"$ {command}", file=self.log)
        result = subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(result.stdout, file=self.log)
        self.commands += 1
        if missing := [line for line in shown if not is_shown(line, result.stdout)]:
            raise SystemExit(f"{command}\ndid not print {missing}. See {self.log.name}")
        if bool(result.returncode) != bool(MEANT_TO_FAIL.match(command)):
            raise SystemExit(f"{command}\nended with {result.returncode}. See {self.log.name}")
