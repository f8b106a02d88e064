"""A pole on a cart, with the dimensions, starts and rewards of MuJoCo Playground's tasks.

Those come from the DeepMind Control Suite. Returns compare with theirs; the ceiling is 1,000.
"""

import dataclasses
from typing import ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.mdp import Pixels, Recipe, Task, Terms, World, add_stage, uniform
from surefoot.tasks.recipes import PIXELS_PPO, PIXELS_SAC, SMALL_SAC

_SCENE = """
<mujoco model="cartpole">
  <option timestep="0.01" iterations="1" ls_iterations="4">
    <flag contact="disable" eulerdamp="disable" island="disable"/>
  </option>
  <default>
    <default class="trim">
      <geom density="0" contype="0" conaffinity="0" rgba="0.3 0.32 0.36 1"/>
    </default>
  </default>
  <worldbody>
    <camera name="fixed" pos="0 -4 1" xyaxes="1 0 0 0 0 1"/>
    <camera name="overview" pos="0.9 -3.6 1.7" xyaxes="4 1 0 -0.15 0.6 4"/>
    <geom type="cylinder" fromto="-2 0 1 2 0 1" size="0.02" class="trim"/>
    <geom type="capsule" fromto="-2 0 0 -2 0 1" size="0.03" class="trim"/>
    <geom type="capsule" fromto="2 0 0 2 0 1" size="0.03" class="trim"/>
    <body name="cart" pos="0 0 1">
      <joint name="slider" type="slide" axis="1 0 0" range="-1.8 1.8" solreflimit="0.08 1"
             damping="5e-4"/>
      <geom type="box" size="0.2 0.15 0.1" mass="1" rgba="0.25 0.45 0.75 1"/>
      <body name="pole">
        <joint name="hinge" axis="0 1 0" damping="2e-6"/>
        <geom type="capsule" fromto="0 0 0 0 0 1" size="0.045" mass="0.1" rgba="0.9 0.6 0.25 1"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="push" joint="slider" gear="10" ctrlrange="-1 1"/>
  </actuator>
</mujoco>
"""
_THREE_GREY_FRAMES = Pixels(cameras=("fixed",), size=(64, 64), grey=True, history=3)

# At 100 steps a second, what a push does to the cart shows only hundreds of steps later.
_PPO = Recipe(
    1_200_000,
    {
        "minibatches": 8,
        "discount": 0.995,
        "gae_lambda": 0.97,
        "target_kl": 0.02,
        "entropy_bonus": 0.02,
        "actor_layers": (32, 32),
        "activation": "tanh",
    },
    anneal=True,
)
_SAC = SMALL_SAC.changed(worlds=64, updates_per_step=1 / 16, n_step=5, discount=0.99, tau=0.04)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CartpoleBalance(Task):
    """Keep a pole upright on a cart."""

    control_dt: float = 0.01
    """Seconds between actions; a multiple of 0.01."""
    episode_length: int = 1000
    """Control steps before an episode times out."""

    fields = ("xmat",)
    units: ClassVar[dict[str, str]] = {
        "cart_position": "m",
        "pole_cos_sin": "1",
        "cart_velocity": "m/s",
        "pole_velocity": "rad/s",
    }

    def build(self) -> mujoco.MjSpec:
        spec = mujoco.MjSpec.from_string(_SCENE)
        add_stage(spec)
        return spec

    def reset(self, world: World, key: jax.Array) -> World:
        position_key, velocity_key = jax.random.split(key)
        return world.replace(
            qpos=self._start_position(position_key),
            qvel=0.01 * jax.random.normal(velocity_key, (2,)),
        )

    def observe(self, world: World, key: jax.Array) -> dict[str, Terms]:
        pole = world.body("pole").xmat
        return {
            "actor": {
                "cart_position": world.joint("slider").qpos,
                "pole_cos_sin": jnp.stack([pole[2, 2], pole[0, 2]]),
                "cart_velocity": world.joint("slider").qvel,
                "pole_velocity": world.joint("hinge").qvel,
            }
        }

    def reward(self, world: World, action: jax.Array) -> Terms:
        upright = (1 + world.body("pole").xmat[2, 2]) / 2
        centred = (1 + 0.1 ** (world.joint("slider").qpos / 2) ** 2) / 2
        gentle = (5 - action**2) / 5
        calm = (1 + 0.1 ** (world.joint("hinge").qvel / 5) ** 2) / 2
        return {"balance": upright * centred * gentle * calm}

    def declare_recipes(self) -> dict[str, Recipe]:
        # Whole episodes would be spent mostly with the pole down.
        return {
            "ppo": _PPO.changed(time_limit=300, learning_rate=3e-3),
            "sac": _SAC.changed(240_000, time_limit=300),
        }

    def _start_position(self, key: jax.Array) -> jax.Array:
        reach = np.array([0.1, 0.034])
        return uniform(key, -reach, reach)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CartpoleSwingup(CartpoleBalance):
    """Swing a hanging pole up, and keep it there."""

    def declare_recipes(self) -> dict[str, Recipe]:
        return {
            "ppo": _PPO.changed(5_000_000, time_limit=500, actor_layers=(64, 64)),
            "sac": _SAC.changed(500_000, time_limit=500, n_step=10),
        }

    def _start_position(self, key: jax.Array) -> jax.Array:
        return 0.01 * jax.random.normal(key, (2,)) + np.array([0, np.pi])


@dataclasses.dataclass(frozen=True, kw_only=True)
class CartpoleBalancePixels(CartpoleBalance):
    """Keep a pole upright on a cart, seeing only three small grey frames."""

    control_dt: float = 0.04
    """Seconds between actions; a multiple of 0.01."""
    episode_length: int = 75
    """Control steps before an episode times out."""
    pixels: Pixels = _THREE_GREY_FRAMES

    def declare_recipes(self) -> dict[str, Recipe]:
        ppo = PIXELS_PPO.changed(
            discount=0.97, entropy_bonus=0.01, initial_std=0.3, encoder_kernels=(8, 2)
        )
        sac = PIXELS_SAC.changed(60_000, discount=0.95, encoder_kernels=(8, 2))
        return {"ppo": ppo, "sac": sac}
