"""The robot's balance as its sensors show it, and the reflexes that answer it.

Both mean the same in every part of a clip, so the policy need not learn them for each part anew.
The gains were found by a search for the longest time on the feet with no policy.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from surefoot import mdp
from surefoot.mdp import Terms

# For the push of the standing feet, and for the place of the lifted ones: the gain on the centre of
# mass's error, how far it looks ahead in a pendulum's time constants, and its most, in heights.
_PUSH_GAIN, _PUSH_AHEAD, _MOST_PUSH = 1.6, 0.43, 0.14
_STEP_GAIN, _STEP_AHEAD, _MOST_STEP = 0.9, 0.57, 0.15
# The moment against a tilt of 1 rad, in weights times heights, and its damping time in s.
_UPRIGHT_GAIN, _UPRIGHT_SECONDS = 0.62, 0.05


class Reflexes:
    """`errors` are the sensors' readings less the clip's, at the clip's `step`."""

    def __init__(self, reference: mdp.Reference, body: mdp.Body) -> None:
        balance, joints = reference.balance, body.qvel_index
        self._reference, self._body = reference, body
        sensed = np.concatenate([balance.centre_of_mass, balance.feet, balance.soles], axis=1)
        self._sensed = sensed[..., np.r_[3:6, joints]]
        pushing = balance.pushing[:, joints] / body.kp[:, None]
        self._answers = np.concatenate([pushing, balance.stepping[:, joints]], 2, dtype=np.float32)

    def terms(self, errors: Terms, step: jax.Array) -> Terms:
        """Each starts with the centre of mass's level error, if the standing feet stand still."""
        jacobian = self._reference.row(self._sensed, step)
        return {
            "balance": jacobian @ jnp.concatenate([self._turn(errors, step), errors["joint_pos"]]),
            "balance_rate": jacobian[:2] @ jnp.concatenate([errors["gyro"], errors["joint_vel"]]),
        }

    def __call__(self, errors: Terms, step: jax.Array) -> jax.Array:
        """Changes of the joints' targets: push back, right the base, and step under the fall."""
        terms, height = self.terms(errors, step), self._body.standing_height
        place = terms["balance"][:2] / height
        speed = terms["balance_rate"] * math.sqrt(height / 9.81) / height
        push = jnp.clip(_PUSH_GAIN * (place + _PUSH_AHEAD * speed), -_MOST_PUSH, _MOST_PUSH)
        aside = jnp.clip(_STEP_GAIN * (place + _STEP_AHEAD * speed), -_MOST_STEP, _MOST_STEP)
        tilt = (self._turn(errors, step) + _UPRIGHT_SECONDS * errors["gyro"])[:2]
        wrench = -self._body.weight * jnp.concatenate([push, _UPRIGHT_GAIN * height * tilt])
        return self._reference.row(self._answers, step) @ jnp.concatenate([wrench, height * aside])

    def _turn(self, errors: Terms, step: jax.Array) -> jax.Array:
        """The base's, from the clip's, as a rotation vector in its own frame."""
        return jnp.cross(
            errors["gravity"], self._reference.row(self._reference.frames.gravity, step)
        )
