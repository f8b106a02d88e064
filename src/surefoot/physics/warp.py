"""MuJoCo Warp, through MJX: hand-written kernels for NVIDIA cards, which also run on a CPU."""

import functools
import math

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import warp
from mujoco.mjx.third_party.mujoco_warp import OverflowType

from surefoot.base.errors import require
from surefoot.physics.engine import OVERFLOWED, Fields, out_of_bounds
from surefoot.physics.mjx import ThroughMjx, mjx

_OUT_OF_ROOM = int(
    OverflowType.NEFC
    | OverflowType.NJMAX_NNZ
    | OverflowType.BROADPHASE
    | OverflowType.NARROWPHASE
    | OverflowType.CCD
)
# More room does not mend these, so Warp is left to warn of them.
_WARNED_OF = int(OverflowType.CONTACT_MATCH | OverflowType.EPA_HORIZON | OverflowType.TACTILE)
# Warp places the geoms that do not move only once, from the nominal model.
_PLACED_ONCE = ("geom_pos", "geom_quat", "body_pos", "body_quat")
_SENSOR_MASKS = ("sensor_plain_types", "sensor_maybe_plain_types", "sensor_delayed_types")
_GEOM = mujoco.mjtGeom
# The contacts of a shape that lies flat. Any other has four.
_CONTACTS = {_GEOM.mjGEOM_SPHERE: 1, _GEOM.mjGEOM_ELLIPSOID: 1, _GEOM.mjGEOM_CAPSULE: 2}


class WarpEngine(ThroughMjx):
    name = "warp"

    def __init__(
        self, model: mujoco.MjModel, fields: tuple[str, ...], *, contact_room: float = 1.0
    ) -> None:
        quieten()
        super().__init__(model, fields, "warp")
        self._model = mended(self._model)
        self._contacts, self._rows = buffer_sizes(model, contact_room)
        self._stored_blank = functools.cache(self._make_blank)

    def step(
        self, data: Fields, parameters: Fields, controls: jax.Array
    ) -> tuple[Fields, jax.Array]:
        blank = self._blank(len(controls))

        def step_world(data: Fields, parameters: Fields, controls: jax.Array) -> mjx.Data:
            model = self._vary(parameters)
            full = jax.lax.scan(
                lambda full, ctrl: (mjx.step(model, full.replace(ctrl=ctrl)), None),
                self._insert(data, blank),
                controls,
            )[0]
            return self._extract(full), full._impl.overflow

        data, overflow = jax.vmap(step_world)(data, parameters, controls)
        return data, trouble(out_of_bounds(data), overflow)

    def forward(self, data: Fields, parameters: Fields, wanted: jax.Array) -> Fields:
        refreshed = functools.partial(self._refreshed, blank=self._blank(len(wanted)))
        return jax.vmap(refreshed)(data, parameters)

    def _can_vary(self, name: str) -> bool:
        return name not in _PLACED_ONCE and super()._can_vary(name)

    def _blank(self, worlds: int) -> mjx.Data:
        """Zeros are made in the program, which would otherwise hold megabytes of constants."""
        stored = self._stored_blank(worlds)
        return jax.tree.map(lambda a: jnp.asarray(a) if a.any() else jnp.zeros_like(a), stored)

    def _make_blank(self, worlds: int) -> mjx.Data:
        sizes = {"naconmax": worlds * self._contacts, "njmax": self._rows}
        with jax.ensure_compile_time_eval():
            return jax.device_get(mjx.make_data(self.model, impl="warp", **sizes))


def mended(model: mjx.Model) -> mjx.Model:
    """Quiet about the overflows that `trouble` reports, and able to take every kind of sensor."""
    require(
        not model.nhfield,
        "On height fields, the warp engine finds contacts that are not there. Use --physics mjx.",
    )
    # JAX refuses a Python int above 2^31, which these are with a frame-velocity or later sensor.
    masks = {f"_impl.{name}": np.int64(getattr(model._impl, name)) for name in _SENSOR_MASKS}
    return model.tree_replace(masks | {"opt._impl.warn_overflow": _WARNED_OF})


def trouble(blew_up: jax.Array, overflow: jax.Array) -> jax.Array:
    """As `Engine.step` reports it, from Warp's flags. A blow-up can fill any buffer."""
    blew_up |= overflow & int(OverflowType.BADQACC) > 0
    return jnp.where(blew_up, 1, OVERFLOWED * (overflow & _OUT_OF_ROOM > 0))


def quieten() -> None:
    """Warp prints a banner, and a line for each of the hundreds of kernels that it loads."""
    warp.config.log_level = max(warp.config.log_level, warp.LOG_WARNING)


def buffer_sizes(model: mujoco.MjModel, room: float) -> tuple[int, int]:
    """One world's contacts and constraint rows, if each moving shape lay on one other."""
    can_touch = np.bitwise_and.outer(model.geom_contype, model.geom_conaffinity) != 0
    welds = model.body_weldid[model.geom_bodyid]
    can_touch = (can_touch | can_touch.T) & np.not_equal.outer(welds, welds)
    can_touch[model.pair_geom1, model.pair_geom2] = True
    can_touch[model.pair_geom2, model.pair_geom1] = True
    if model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_CONTACT:
        can_touch[:] = False

    each = np.array([_CONTACTS.get(_GEOM(kind), 4) for kind in model.geom_type], int)
    touching = can_touch.any(1)
    contacts = max(1, math.ceil(room * each[touching & (welds > 0)].sum()))

    dimensions = max([1, *model.geom_condim[touching], *model.pair_dim])
    is_pyramid = model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL and dimensions > 1
    limits = model.jnt_limited, model.tendon_limited
    frictions = model.dof_frictionloss, model.tendon_frictionloss
    others = 6 * model.neq + sum(map(np.count_nonzero, (*limits, *frictions)))
    rows = contacts * (2 * (dimensions - 1) if is_pyramid else dimensions)
    return contacts, int(rows + math.ceil(max(room, 1) * others))
