"""`surefoot run` against real installations, each made afresh. It needs a package index."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT, cold_cache
from benchmarks.harness.peers import UV, install, versions_in

# Each release of JAX, and a Python that it supports.
RELEASES = {"0.4.25": "3.10", "0.4.36": "3.11", "0.10.2": "3.11", "0.12.1": "3.13"}

TRAIN_WITH_BRAX = """
from brax.training.agents.ppo import train as ppo
from mujoco_playground import registry, wrapper
env = registry.load("CartpoleBalance", config_overrides={"impl": "jax"})
ppo.train(env, wrap_env_fn=wrapper.wrap_for_brax_training, num_timesteps=64, episode_length=8,
          num_envs=4, num_eval_envs=2, batch_size=4, num_minibatches=1, unroll_length=4, seed=0)
"""
COMPILE_SLOWLY = """
import jax, numpy
def unrolled(x):
    return jax.lax.scan(lambda x, _: (jax.numpy.sort(x) @ x, 0), x, None, 4000, unroll=True)
lowered = jax.jit(unrolled).lower(numpy.eye(4))
print("compiling", flush=True)
lowered.compile()
"""
# For each package: a program that fails as it is installed, and the package at fault.
BROKEN = {"playground": (TRAIN_WITH_BRAX, "brax"), "ksim": ("import ksim", "xax")}


def command(python: Path, source: str, *options: str) -> list[str]:
    return [*SUREFOOT, "run", *options, "--", str(python), "-c", source]


def run(python: Path, source: str, *options: str, **variables: str) -> tuple[int, str]:
    """The exit status, and what was printed from the guard's first word on."""
    with cold_cache() as environment:
        result = subprocess.run(
            command(python, source, *options),
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
    return result.returncode, result.stderr.partition("surefoot: ")[2]


@benchmark(package=tuple(BROKEN))
def broken_peers(package: str) -> Row:
    source, culprit = BROKEN[package]
    with tempfile.TemporaryDirectory() as folder:
        python = install(Path(folder), package)
        peers, (status, said) = versions_in(python, package, culprit, "jax"), run(python, source)
        # The fix for this very installation if there is one, and else the general advice.
        fix = re.search(r"(?m)^Fix: (?:\S*uv )?(.*)$", said) or re.search(
            r"`(pip install .*?)`", said
        )
        activated = os.environ | {"VIRTUAL_ENV": folder}
        fixed = bool(fix and not subprocess.call([*UV, *shlex.split(fix[1])], env=activated))
        return {
            "names_the_mismatch": status != 0 and "removed-jax-api" in said and culprit in said,
            "works_after_the_fix": fixed and run(python, source)[0] == 0,
            "peers": peers,
        }


@benchmark(jax=tuple(RELEASES))
def jax_releases(jax: str) -> Row:
    of_its_time = ["numpy<2", "scipy<1.13"] if jax == "0.4.25" else []
    pins = [f"jax=={jax}", f"jaxlib=={jax}", *of_its_time]
    with tempfile.TemporaryDirectory() as folder:
        python = install(Path(folder), *pins, python=RELEASES[jax])
        add = "import jax; jax.numpy.ones(2) + 1"
        status, said = run(python, add, XLA_FLAGS="--xla_gpu_no_such_flag=1")
        dropped = status == 0 and "bad-xla-flag" in said
        status, said = run(python, COMPILE_SLOWLY, "--compile-timeout", "2")
        named = "jit_unrolled was still compiling" in said and "compiler.py" in said
        return {
            "python": RELEASES[jax],
            "drops_an_unknown_flag": dropped,
            "names_a_slow_compilation": status == 124 and named,
            "seconds_after_Ctrl-C": seconds_to_interrupt(python),
        }


def seconds_to_interrupt(python: Path) -> float | str:
    # A shell ignores Ctrl-C for what it starts in the background, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        command(python, COMPILE_SLOWLY),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as guard:
        assert guard.stdout
        guard.stdout.readline()
        time.sleep(1.5)
        pressed = time.monotonic()
        os.killpg(guard.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            guard.wait(10)
        status, seconds = guard.poll(), time.monotonic() - pressed
        guard.kill()
    return round(seconds, 2) if status == -signal.SIGINT else f"exit status {status}"
