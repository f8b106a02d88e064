"""Environments whose right values and actions can be worked out by hand."""

import dataclasses

import jax.numpy as jnp

from surefoot.envs.env import Env, EnvSpec, Transition


class Probe(Env):
    """Each episode has a sign, which the critic sees. `rule(sign, age, action)` does the rest."""

    worlds = 64

    def __init__(self, rule, *, blind=False, mirror=None):
        self.rule, self.blind = rule, blind
        self.spec = EnvSpec({"actor": 2, "critic": 2}, 1, 10, mirror)

    def view(self, sign, age):
        seen = jnp.stack([sign, age], axis=-1).astype(jnp.float32)
        actor = seen * jnp.array([not self.blind, 1])
        return {"actor": actor, "critic": seen, "mirrored": actor * jnp.array([-1, 1])}

    def reset(self, key, *, stagger=False):
        sign, age = jnp.resize(jnp.array([-1.0, 1.0]), self.worlds), jnp.zeros(self.worlds)
        return (sign, age), self.view(sign, age)

    def step(self, state, action, *, restart=True):
        sign, age = state
        outcome = {"reward": 0.0, "terminated": False, "truncated": False, "diverged": False}
        outcome |= self.rule(sign, age, action[:, 0])
        transition = Transition(
            observation={},
            final_observation=self.view(sign, age + 1),
            fault=jnp.zeros(self.worlds, int),
            reward_terms={},
            measures={},
            **{name: jnp.broadcast_to(value, self.worlds) for name, value in outcome.items()},
        )
        age = jnp.where(transition.done, 0, age + 1)
        return (sign, age), dataclasses.replace(transition, observation=self.view(sign, age))


def aim(sign, age, action):
    return {"reward": -((action - 0.5 * sign) ** 2), "terminated": True}
