"""Recipes for an accelerator: as many updates as on a CPU, each from far more worlds."""

from surefoot.learn.sac_config import SACConfig
from surefoot.recipes import Recipe

_WORLDS, _WORLDS_WITH_CAMERAS, _WORLDS_WITH_A_REPLAY = 4096, 1024, 1024
_LARGEST_REPLAY = 2_000_000


def widened(recipe: Recipe, *, cameras: bool, worlds: int | None, steps: int | None) -> Recipe:
    """The user's `worlds` are taken as they are. Their `steps` may leave room for fewer."""
    learner = recipe.learner
    if worlds is None:
        enough = _WORLDS_WITH_CAMERAS if cameras else _WORLDS
        enough = _WORLDS_WITH_A_REPLAY if isinstance(learner, SACConfig) else enough
        worlds = learner.worlds
        while worlds < enough and 2 * worlds * recipe.steps <= learner.worlds * (steps or 2**62):
            worlds *= 2
    if (factor := worlds / learner.worlds) <= 1:
        return recipe

    longer = round(factor * recipe.steps)
    changes: dict[str, float] = {"worlds": worlds}
    if isinstance(learner, SACConfig):
        changes |= {
            "horizon": 8,  # or the host would hear of every step
            "batch_size": 4 * learner.batch_size,
            "updates_per_step": learner.updates_per_step / factor,
            "warmup_steps": round(factor * learner.warmup_steps),
            "buffer_size": max(learner.buffer_size, min(longer, _LARGEST_REPLAY), 16 * worlds),
        }
    else:
        changes["anneal_steps"] = round(factor * getattr(learner, "anneal_steps", 0))
    return Recipe(longer, type(learner)(**vars(learner) | changes), recipe.evaluations)
