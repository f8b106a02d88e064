"""The settings from which the walking tasks' recipes start."""

import dataclasses
from typing import Any

from surefoot.mdp import Recipe

PPO = Recipe(
    8_000_000,
    {
        "worlds": 512,
        "horizon": 24,
        "epochs": 3,
        "gae_lambda": 0.9,
        "target_kl": 0.025,
        "entropy_bonus": 0.008,
        "initial_std": 0.3,
        "actor_layers": (128, 128),
        "critic_layers": (128, 128),
    },
    anneal=True,
)

# Small, frequent updates walk twice as soon.
QUADRUPED_PPO = dataclasses.replace(PPO, evaluations=12).changed(
    3_800_000,
    worlds=256,
    horizon=16,
    epochs=2,
    discount=0.975,
    smoothness=0.042,
    actor_layers=(96, 96),
    critic_layers=(128, 64),
    activation="relu",
)

BIPED_PPO = dataclasses.replace(PPO, evaluations=12).changed(
    9_000_000, worlds=256, horizon=16, epochs=2, discount=0.97, smoothness=0.03, activation="relu"
)

# A robot that nobody has tuned for gets longer.
ANY_BIPED_PPO = BIPED_PPO.changed(13_000_000)
MANY_LEGS_PPO = QUADRUPED_PPO.changed(7_000_000)

SAC = Recipe(
    3_000_000,
    {
        "worlds": 256,
        "updates_per_step": 1 / 32,
        "batch_size": 256,
        "discount": 0.97,
        "tau": 0.05,
        "initial_temperature": 0.01,
        "warmup_steps": 5000,
        "initial_std": 0.2,
        "target_entropy": -0.8,
        "usual_action": 0.3,
        "action_penalty": 0.05,
    },
    evaluations=10,
    anneal=True,
)


def for_terrain(*, is_blind: bool) -> dict[str, Recipe]:
    """A blind policy needs a memory, to tell from its last steps what the ground is like."""
    actor: dict[str, Any] = {
        "actor_layers": (192, 96),
        "activation": "relu",
        "gru_layers": (64,) if is_blind else (),
    }
    ppo = QUADRUPED_PPO.changed(
        15_000_000, horizon=24, discount=0.98, smoothness=0.02, critic_layers=(192, 96), **actor
    )
    distill = Recipe(5_000_000, actor, evaluations=10)
    return {"ppo": dataclasses.replace(ppo, evaluations=20), "sac": SAC, "distill": distill}
