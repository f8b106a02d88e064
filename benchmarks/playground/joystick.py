"""Trains Go1JoystickFlatTerrain, and scores the exported policy in Playground's own environment."""

from collections.abc import Callable

import jax
import numpy as np
import onnxruntime

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import HELD_OUT_SEED, trained
from benchmarks.harness.results import versions
from surefoot.envs.adapters.brax.playground import import_playground

TASK, EPISODES, STEPS = "Go1JoystickFlatTerrain", 128, 1000


def score(act: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
    env = import_playground().registry.load(TASK, config_overrides={"impl": "jax"})
    step = jax.jit(jax.vmap(env.step))
    keys = jax.random.split(jax.random.PRNGKey(HELD_OUT_SEED), EPISODES)
    state = jax.tree.map(np.asarray, jax.jit(jax.vmap(env.reset))(keys))
    returns, alive = np.zeros(EPISODES), np.ones(EPISODES, bool)
    for _ in range(STEPS):
        state = step(state, act(np.asarray(state.obs["state"])))
        returns += np.where(alive, state.reward, 0)
        alive &= np.asarray(state.done) == 0
    return {
        "mean_return": round(returns.mean(), 2),
        "standard_error": round(returns.std() / EPISODES**0.5, 2),
        "falls": int((~alive).sum()),
    }


@benchmark(seed=[0])
def joystick(seed: int) -> list[Row]:
    run = trained(TASK, seed)
    session = onnxruntime.InferenceSession(run.policy)
    learned = score(lambda obs: session.run(["action"], {"obs": obs})[0])
    still = score(lambda obs: np.zeros((len(obs), 12), np.float32))
    return [
        {"policy": "trained", "seconds": run.seconds, **learned, "peers": versions("playground")},
        {"policy": "standing still", **still},
    ]
