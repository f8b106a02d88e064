"""Playground's Go1 training speed, with its published settings. Runs in the peer's environment."""

import functools
import json
import time

from brax.training.agents.ppo import networks
from brax.training.agents.ppo import train as ppo
from mujoco_playground import registry, wrapper
from mujoco_playground.config import locomotion_params

TASK = "Go1JoystickFlatTerrain"

settings = locomotion_params.brax_ppo_config(TASK).to_dict()
per_iteration = settings["batch_size"] * settings["num_minibatches"] * settings["unroll_length"]
# Brax counts compilation into its first two epochs, so the fastest of three is reported.
settings |= {"num_timesteps": 3 * per_iteration}
settings |= {"num_evals": 4, "num_resets_per_eval": 0}
epochs = []
ppo.train(
    registry.load(TASK, config_overrides={"impl": "jax"}),
    wrap_env_fn=wrapper.wrap_for_brax_training,
    network_factory=functools.partial(
        networks.make_ppo_networks, **settings.pop("network_factory")
    ),
    progress_fn=lambda step, metrics: (
        step and epochs.append((time.time(), metrics["training/sps"]))
    ),
    run_evals=False,
    **settings,
)
figures = {"steps_per_second": round(float(max(rate for _, rate in epochs)))}
print(json.dumps(figures | {"first_epoch_ended": epochs[0][0]}))
