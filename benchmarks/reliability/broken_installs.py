"""`surefoot doctor` and `surefoot bisect` against real installations.

It needs a package index, and micromamba.
"""

import hashlib
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT
from benchmarks.harness.peers import versions_in
from benchmarks.reliability.breakage import TRAIN_WITH_BRAX
from surefoot.guard.installation import read_installation

GOOD_JAX = "0.9.0"

# Brax's own PPO on an environment with no physics: the cheapest way to its failing call.
REACH_BRAX_CALL = """
import jax.numpy as jnp
from brax.envs import Env, State
from brax.training.agents.ppo import train as ppo
class Still(Env):
    observation_size, action_size, backend = 1, 1, "none"
    def reset(self, rng): return State(None, jnp.zeros(1), jnp.zeros(()), jnp.zeros(()))
    def step(self, state, action): return state
ppo.train(Still(), num_timesteps=1, episode_length=1, num_envs=1, batch_size=1, num_minibatches=1,
          unroll_length=1, num_updates_per_batch=1, run_evals=False, seed=0)
"""
# SciPy's solver shows that conda's compiled packages still find their libraries in the copy.
MAKE_BRAX_CALL = """
import jax, scipy.linalg
scipy.linalg.cholesky([[4.0]])
jax.device_put_replicated(1.0, jax.local_devices())
"""


def doctor(python: Path) -> dict[str, Any]:
    command = [*SUREFOOT, "doctor", "--python", str(python), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


def errors(report: dict[str, Any]) -> list[dict[str, str]]:
    return [finding for finding in report["findings"] if finding["severity"] == "error"]


def fingerprint(prefix: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(prefix.rglob("*")):
        status = path.lstat()
        digest.update(f"{path} {status.st_size} {status.st_mtime_ns}".encode())
    return digest.hexdigest()


def bisected(python: Path, source: str) -> Row:
    installation = read_installation(str(python))
    ends = ["--good", GOOD_JAX, "--bad", str(installation.version("jax"))]
    before, started = fingerprint(installation.prefix), time.monotonic()
    command = [*SUREFOOT, "bisect", "jax", *ends, "--", str(python), "-c", source]
    answer = subprocess.check_output(command, text=True)
    found = re.search(r"First bad release: (.*)", answer)
    return {
        "bisect_finds": found and "device_put_replicated" in answer and found[1],
        "bisect_seconds": round(time.monotonic() - started),
        "original_untouched": fingerprint(installation.prefix) == before,
    }


def doctored(python: Path, source: str) -> Row:
    started = time.monotonic()
    report = doctor(python)
    if not (found := errors(report)):
        raise SystemExit("The doctor finds no error.")
    computed = [each for each in report["probes"] if not each["name"].startswith("render")]
    seconds, command = round(time.monotonic() - started), [str(python), "-c", source]
    before = subprocess.run(command, capture_output=True, text=True)
    subprocess.run(found[0]["fix"], shell=True, check=True, stdout=subprocess.DEVNULL)
    return {
        "doctor_finds": [each["kind"] for each in found],
        "probes_pass": all(each["status"] != "failed" for each in computed),
        "doctor_seconds": seconds,
        "fails_before_the_fix": "device_put_replicated" in before.stderr,
        "works_after_it": subprocess.run(command).returncode == 0 and not errors(doctor(python)),
    }


@benchmark(installer=["pip", "conda"])
def doctor_and_bisect(installer: str) -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "environment")
        python = folder / "bin/python"
        if installer == "pip":
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            packages, quick, whole = ["playground"], REACH_BRAX_CALL, TRAIN_WITH_BRAX
        else:
            create = ["micromamba", "create", "-qy", "--override-channels", "-c", "conda-forge"]
            with_jax = ["python=3.12", "pip", "jax>=0.10", "jaxlib=*=cpu*"]
            subprocess.run([*create, "-p", folder, *with_jax], check=True)
            # Only Brax's metadata matters here: MAKE_BRAX_CALL stands in for its trainer.
            packages, quick, whole = ["--no-deps", "brax==0.14.2"], MAKE_BRAX_CALL, MAKE_BRAX_CALL
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        peers = versions_in(python, "brax", "jax")
        return bisected(python, quick) | doctored(python, whole) | {"peers": peers}
