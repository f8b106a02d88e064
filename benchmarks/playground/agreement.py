"""Do Playground's environments see and earn on `native` what they do on `mjx`?

Both engines start from the same keys, with the environment's randomizer, and get the same actions.
One that disagrees is compared again with its contacts off, which shows whether they are the cause.
"""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import mujoco
import numpy as np

import surefoot
from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.results import versions
from benchmarks.playground.coverage import ENVIRONMENTS, require_own_fault

WORLDS, STEPS, ACTION_SIZE = 8, 5, 0.3
# Of the mean difference, for values of up to 1. Larger ones count by their own size.
TOLERANCE = 0.05


def rollout(name: str, physics: str) -> dict[str, np.ndarray]:
    env = surefoot.load(f"playground:{name}", worlds=WORLDS, physics=physics)
    state, first = jax.jit(env.reset)(jax.random.key(0))
    step = jax.jit(lambda state, action: env.step(state, action, restart=False))
    shape = STEPS, WORLDS, env.spec.action_size
    seen, earned = [first["actor"]], []
    for action in np.random.default_rng(0).uniform(-ACTION_SIZE, ACTION_SIZE, shape):
        state, transition = step(state, np.float32(action))
        seen.append(transition.observation["actor"])
        earned.append(transition.reward)
    return {"observation": np.array(seen), "reward": np.array(earned)}


def differences(name: str) -> dict[str, float]:
    ours, theirs = rollout(name, "native"), rollout(name, "mjx")
    # Some earn a fiftieth in a step, so rewards are measured against their own size.
    floors = {"observation": 1, "reward": max(np.abs(theirs["reward"]).mean(), 0.02)}
    return {
        part: float(np.mean(np.abs(ours[part] - them) / np.maximum(np.abs(them), floors[part])))
        for part, them in theirs.items()
    }


def turn_contacts_off() -> None:
    from surefoot.sim.engines.mjx import mjx

    put_model = mjx.put_model

    def turned_off(model: mujoco.MjModel, *given: Any, **named: Any) -> Any:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        return put_model(model, *given, **named)

    mjx.put_model = turned_off


@benchmark(environment=ENVIRONMENTS)
def agreement(environment: str) -> Row:
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # nothing is timed
    row: Row = {"peers": versions("playground")}
    try:
        errors = differences(environment)
    except surefoot.SurefootError as error:
        require_own_fault(str(error))
        return row | {"agrees": "does not run"}
    row |= {part: float(f"{error:.1g}") for part, error in errors.items()}
    if max(errors.values()) <= TOLERANCE:
        return row | {"agrees": True}
    # In a new process, since this one keeps the environments that it has opened.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), turn_contacts_off) as pool:
        apart = max(pool.submit(differences, environment).result().values())
    return row | {"agrees": False, "without_contacts": float(f"{apart:.1g}")}
