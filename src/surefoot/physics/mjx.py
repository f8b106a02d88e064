"""MuJoCo XLA: physics as JAX code, on any device."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.base.errors import InputError
from surefoot.physics.engine import Engine, Fields, out_of_bounds
from surefoot.physics.portable import without_solver_library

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


class ThroughMjx(Engine):
    """What MJX's implementations share.

    They have no `mj_setConst`, so constraints stay as soft as the nominal masses make them.
    """

    def __init__(self, model: mujoco.MjModel, fields: tuple[str, ...], impl: str) -> None:
        super().__init__(model, fields)
        keep_to_this_host()
        if model.nhistory:
            raise self._unsupported("it ignores the delays of actuators and sensors")
        try:
            with jax.ensure_compile_time_eval():
                self._model = mjx.put_model(model, impl=impl)
        except NotImplementedError as error:
            raise self._unsupported(str(error)) from None
        for name in self.initial_data:
            if name not in {field.name for field in mjx.Data.fields()}:
                raise self._unsupported(f"it does not provide {name}")
        self._in_subtree = _subtree_membership(model)

    def require_variable(self, parameters: Iterable[str]) -> None:
        for name in parameters:
            if not self._can_vary(name):
                raise self._unsupported(f"it cannot vary {name} between worlds")

    def _can_vary(self, name: str) -> bool:
        owner = self._model.opt if name.startswith("opt.") else self._model
        return isinstance(getattr(owner, name.removeprefix("opt."), None), jax.Array)

    def _vary(self, parameters: Fields) -> mjx.Model:
        model = self._model.tree_replace(parameters)
        return model.replace(body_subtreemass=jnp.dot(self._in_subtree, model.body_mass))

    def _insert(self, data: Fields, blank: mjx.Data) -> mjx.Data:
        return blank.replace(**{name: data[name] for name in self.state_fields})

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
        super().__init__(model, fields, "jax")
        try:
            with jax.ensure_compile_time_eval():
                self._blank = mjx.make_data(model, impl="jax")
        except NotImplementedError as error:
            raise self._unsupported(str(error)) from None
        self._step = jax.vmap(self._step_world)
        forward = functools.partial(self._refreshed, blank=self._blank)
        self._forward: Callable[..., Fields] = jax.vmap(forward)
        if portable:
            self._step = without_solver_library(self._step)
            self._forward = without_solver_library(self._forward)

    def step(
        self, data: Fields, parameters: Fields, controls: jax.Array
    ) -> tuple[Fields, jax.Array]:
        data = self._step(data, parameters, controls)
        return data, out_of_bounds(data)

    def forward(self, data: Fields, parameters: Fields, wanted: jax.Array) -> Fields:
        return self._forward(data, parameters)

    def _step_world(self, data: Fields, parameters: Fields, controls: jax.Array) -> Fields:
        model = self._vary(parameters)

        def substep(data: Fields, ctrl: jax.Array) -> tuple[Fields, None]:
            full = self._insert(data, self._blank).replace(ctrl=ctrl)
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


def _at_limit(force: jax.Array, limits: jax.Array) -> jax.Array:
    return (force <= limits[:, 0]) | (force >= limits[:, 1])


def _subtree_membership(model: mujoco.MjModel) -> np.ndarray:
    """Entry (a, b) is 1 where body b is a or hangs from it."""
    membership = np.eye(model.nbody, dtype=np.float32)
    for body in range(model.nbody - 1, 0, -1):
        membership[model.body_parentid[body]] += membership[body]
    return membership
