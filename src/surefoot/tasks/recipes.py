"""Settings that the recipes of several small tasks start from."""

from surefoot.mdp import Recipe

# A frame costs far more than a step of physics, so these learn from small batches, often.
PIXELS_PPO = Recipe(
    800_000,
    {
        "worlds": 128,
        "horizon": 16,
        "epochs": 2,
        "minibatches": 8,
        "gae_lambda": 0.9,
        "learning_rate": 3e-3,
        "target_kl": 0.02,
    },
    anneal=True,
)

SMALL_SAC = Recipe(
    250_000,
    {"learning_rate": 2e-3, "actor_layers": (64, 64), "critic_layers": (64, 64)},
    evaluations=10,
)

PIXELS_SAC = Recipe(
    150_000,
    {"worlds": 32, "updates_per_step": 1 / 8, "buffer_size": 60_000, "critic_layers": (64, 64)},
    evaluations=10,
    anneal=True,
)
