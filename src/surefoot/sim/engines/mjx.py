"""MuJoCo XLA: physics as JAX code, on any device."""

import abc
import contextlib
import functools
import io
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.core.errors import InputError
from surefoot.jax_utils.trees import uncommitted
from surefoot.sim.engines import parity
from surefoot.sim.engines.engine import Engine, Fields, out_of_bounds, reasons_to_rule_out
from surefoot.sim.engines.portable import with_safe_solvers

with contextlib.redirect_stdout(io.StringIO()):  # it announces that Warp is missing
    from mujoco import mjx

__all__ = ["MjxEngine", "ThroughMjx", "keep_to_this_host", "mjx"]


@functools.cache
def keep_to_this_host() -> None:
    """MJX's default device is host 0's, and other people's environments name no other."""

    def here(function: Any, *arguments: Any, **named: Any) -> Any:
        if len(arguments) == 1 and not named.get("device"):
            named |= {"device": jax.local_devices()[0], "impl": named.get("impl") or "jax"}
        return function(*arguments, **named)

    if jax.process_count() > 1:
        for name in ("put_model", "make_data"):
            setattr(mjx, name, functools.partial(here, getattr(mjx, name)))


class Variant(NamedTuple):
    """The nominal model, with the terms switched on that some varied fields need."""

    host: mujoco.MjModel
    device: mjx.Model


class ThroughMjx(Engine):
    """What MJX's implementations share.

    They have no `mj_setConst`, so constraints stay as soft as the nominal masses make them.
    """

    def __init__(self, model: mujoco.MjModel, fields: tuple[str, ...]) -> None:
        super().__init__(model, fields)
        keep_to_this_host()
        for name in self.initial_data:
            if name not in {field.name for field in mjx.Data.fields()}:
                raise self._unsupported(f"it does not provide {name}")
        for reason in reasons_to_rule_out(model, self.name):
            raise self._unsupported(reason)
        self._variant_with = functools.cache(self._make_variant)
        self._variant(())
        self._in_subtree = _subtree_membership(model)

    def require_variable(self, parameters: Iterable[str]) -> None:
        for name in parameters:
            for reason in parity.objections_to_varying(self.name, self.model, name):
                raise self._unsupported(reason)
        self._variant(parameters)

    @abc.abstractmethod
    def _put(self, host: mujoco.MjModel) -> mjx.Model: ...

    def _variant(self, varied: Iterable[str]) -> Variant:
        return self._variant_with(parity.terms_to_switch_on(self.model, varied))

    def _make_variant(self, switched_on: tuple[str, ...]) -> Variant:
        host = parity.with_terms(self.model, switched_on)
        context = f", with {' and '.join(switched_on)} varied" if switched_on else ""
        for reason in parity.objections_to(self.name, host, self.derived_fields):
            raise self._unsupported(reason + context)
        try:
            with jax.ensure_compile_time_eval():
                device = uncommitted(self._put(host))
        except NotImplementedError as error:
            # MJX lists what it lacks as enums, such as [<mjtSensor.mjSENS_TOUCH: 0>].
            reason = re.sub(r"<mjt(\w+)\.mj[A-Z]+_(\w+): \d+>", _in_words, str(error))
            raise self._unsupported(
                reason.replace("[", "").replace("]", "").rstrip(".") + context
            ) from None
        return Variant(host, device.replace(flg_gravcomp=bool(host.body_gravcomp.any())))

    def _vary(self, parameters: Fields) -> mjx.Model:
        """One world's model, with the derived constants that can be had cheaply."""
        nominal = self._variant(parameters).device
        model = nominal.tree_replace(
            {name: value for name, value in parameters.items() if not parity.has_no_effect(name)}
        )
        if "geom_size" in parameters:
            model = _with_bounds_for_sizes(model, nominal.geom_size)
        return model.replace(body_subtreemass=jnp.dot(self._in_subtree, model.body_mass))

    def _insert(self, data: Fields, blank: mjx.Data) -> mjx.Data:
        state = {name: data[name] for name in self.state_fields}
        if "eq_active" in state:
            state["eq_active"] = (state["eq_active"] > 0).astype(blank.eq_active.dtype)
        return blank.replace(**state)

    def _extract(self, full: mjx.Data) -> Fields:
        return {
            name: getattr(full, name).reshape(like.shape).astype(jnp.float32)
            for name, like in self.initial_data.items()
        }

    def _refreshed(self, data: Fields, parameters: Fields, blank: mjx.Data) -> Fields:
        if not self.derived_fields:
            return data
        fresh = self._extract(mjx.forward(self._vary(parameters), self._insert(data, blank)))
        return data | {name: fresh[name] for name in self.derived_fields}

    def _unsupported(self, reason: str) -> InputError:
        return InputError(
            f"The {self.name} engine cannot run this task ({reason}). Use --physics native."
        )


class MjxEngine(ThroughMjx):
    name = "mjx"

    def __init__(
        self, model: mujoco.MjModel, fields: tuple[str, ...], *, portable: bool = False
    ) -> None:
        self._blanks: dict[mujoco.MjModel, mjx.Data] = {}
        super().__init__(model, fields)
        self._step_worlds = with_safe_solvers(jax.vmap(self._step_world), portable=portable)
        self._forward = with_safe_solvers(jax.vmap(self._forward_world), portable=portable)

    def _step(
        self, data: Fields, parameters: Fields, controls: jax.Array
    ) -> tuple[Fields, jax.Array]:
        data = self._step_worlds(data, parameters, controls)
        return data, out_of_bounds(data)

    def forward(self, data: Fields, parameters: Fields, wanted: jax.Array) -> Fields:
        return self._forward(data, parameters)

    def _put(self, host: mujoco.MjModel) -> mjx.Model:
        self._blanks[host] = uncommitted(mjx.make_data(host, impl="jax"))
        model = mjx.put_model(host, impl="jax")
        # Its rangefinder looks a material up even for the geoms that have none.
        return model if host.nmat else model.replace(mat_rgba=jnp.ones((1, 4)))

    def _vary(self, parameters: Fields) -> mjx.Model:
        # MJX takes a friction loss of exactly zero for a rigid constraint.
        frictions = parameters.keys() & {"dof_frictionloss", "tendon_frictionloss"}
        return super()._vary(
            {name: value for name, value in parameters.items() if value.size}
            | {name: jnp.maximum(parameters[name], parity.NEGLIGIBLE) for name in frictions}
        )

    def _forward_world(self, data: Fields, parameters: Fields) -> Fields:
        return self._refreshed(data, parameters, self._blanks[self._variant(parameters).host])

    def _step_world(self, data: Fields, parameters: Fields, controls: jax.Array) -> Fields:
        model, blank = self._vary(parameters), self._blanks[self._variant(parameters).host]

        def substep(data: Fields, ctrl: jax.Array) -> tuple[Fields, None]:
            full = self._insert(data, blank).replace(ctrl=ctrl)
            return self._extract(self._substep(model, full)), None

        return jax.lax.scan(substep, data, controls)[0]

    def _substep(self, model: mjx.Model, data: mjx.Data) -> mjx.Data:
        """`mjx.step`, except that a servo at its force limit damps nothing, as in `mj_step`."""
        host = self.model
        if host.opt.integrator != mujoco.mjtIntegrator.mjINT_IMPLICITFAST:
            return mjx.step(model, data)
        data = mjx.forward(model, data)
        saturated = host.actuator_forcelimited & _at_limit(
            data.actuator_force, model.actuator_forcerange
        )
        driven = np.flatnonzero(host.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT)
        joints = host.actuator_trnid[driven, 0]
        torque = data.qfrc_actuator[host.jnt_dofadr[joints]]
        at_joint = host.jnt_actfrclimited[joints] & _at_limit(torque, model.jnt_actfrcrange[joints])
        free = ~jnp.asarray(saturated).at[driven].max(at_joint)
        undamped = model.replace(
            actuator_biasprm=model.actuator_biasprm.at[:, 2].mul(free),
            actuator_gainprm=model.actuator_gainprm.at[:, 2].mul(free),
        )
        return mjx.implicit(undamped, data)


def _in_words(enum: re.Match[str]) -> str:
    return f"{enum[1]} type {enum[2]}".lower()


def _at_limit(force: jax.Array, limits: jax.Array) -> jax.Array:
    return (force <= limits[:, 0]) | (force >= limits[:, 1])


def _with_bounds_for_sizes(model: mjx.Model, nominal: jax.Array) -> mjx.Model:
    """Collisions are sought only within each geom's bounds, so those grow as the geom does."""
    growth = jnp.max(model.geom_size / jnp.where(nominal > 0, nominal, jnp.inf), axis=1, initial=1)
    boxes = model.geom_aabb.reshape(-1, 2, 3).at[:, 1].mul(growth[:, None])
    return model.replace(
        geom_rbound=growth * model.geom_rbound, geom_aabb=boxes.reshape(model.geom_aabb.shape)
    )


def _subtree_membership(model: mujoco.MjModel) -> np.ndarray:
    """Entry (a, b) is 1 where body b is a or hangs from it."""
    membership = np.eye(model.nbody, dtype=np.float32)
    for body in range(model.nbody - 1, 0, -1):
        membership[model.body_parentid[body]] += membership[body]
    return membership
