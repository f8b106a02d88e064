"""Do Playground's environments see and earn on `native` what they do on `mjx`?

Both engines start from the same keys, with the environment's randomizer, and get the same actions.
One that disagrees is compared again with its contacts off, which shows whether they are the cause.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import mujoco
import numpy as np
import tyro
from measuring import json_from, report, report_setting

import surefoot
from surefoot.core import machine
from surefoot.envs.adapters.brax.playground import import_playground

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

    def without_contacts(model: mujoco.MjModel, *given: Any, **named: Any) -> Any:
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
        return put_model(model, *given, **named)

    mjx.put_model = without_contacts


def main(names: tuple[str, ...] = (), here: bool = False, contacts: bool = True) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        here: Compare only the first of the names, in this process.
        contacts: With `here`, whether anything collides.
    """
    if here:
        if not contacts:
            turn_contacts_off()
        return report(**differences(names[0]))
    report_setting(worlds=WORLDS, steps=STEPS, tolerance=TOLERANCE)
    names = names or import_playground().registry.ALL_ENVS
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # nothing is timed

    def compare(name: str) -> dict:
        command = sys.executable, __file__, "--names", name, "--here"
        try:
            errors = json_from(*command)
        except subprocess.CalledProcessError:
            return {"agrees": "does not run"}
        shown = {part: float(f"{error:.1g}") for part, error in errors.items()}
        if max(errors.values()) <= TOLERANCE:
            return shown | {"agrees": True}
        apart = max(json_from(*command, "--no-contacts").values())
        return shown | {"agrees": False, "without_contacts": float(f"{apart:.1g}")}

    with ThreadPoolExecutor(machine.cores()) as pool:
        for name, row in zip(names, pool.map(compare, names), strict=True):
            report(environment=name, **row)
    return None


if __name__ == "__main__":
    tyro.cli(main)
