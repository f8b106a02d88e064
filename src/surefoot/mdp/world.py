"""One simulated world, as a task sees it."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import mujoco
from jax.typing import ArrayLike

from surefoot.core.errors import InputError, require, unknown_name
from surefoot.sim.engines.engine import INPUT_FIELDS, STATE_FIELDS, Fields


class World(eqx.Module):
    """One simulated world, as an immutable `MjData` together with the task's memory.

    Read a world as in MuJoCo: `world.qpos`, `world.joint("hinge").qvel`, `world.site("tip").xpos`.
    A method that changes something returns a new world, as does
    `world.joint("hinge").set(qpos=0.1)`.
    """

    model: mujoco.MjModel = eqx.field(static=True)
    """The compiled scene, which all worlds share. Randomized values are in `parameters`."""
    data: Fields
    """The `MjData` fields by name. Each field is also an attribute of the world."""
    parameters: Fields
    """The model fields that `Task.randomize` drew for this episode."""
    memory: dict[str, Any]
    """The values that `remember` stored. Every episode starts with an empty memory."""
    step: jax.Array
    """Control steps taken in this episode."""
    curriculum: dict[str, Any] = eqx.field(default_factory=dict)
    """The state of each of the task's curricula when the episode began."""
    follows_curriculum: bool = eqx.field(static=True, default=False)
    """True in training. Everywhere else, each curriculum is in its final state."""

    @property
    def level(self) -> jax.Array | float:
        """The state of the curriculum named "level", from 0 to 1. Without one, it is 1."""
        return self.curriculum.get("level", 1.0)

    def __getattr__(self, name: str) -> jax.Array:
        if name.startswith("_") or not hasattr(mujoco.MjData, name):
            raise AttributeError(f"World has no attribute {name!r}")
        require(
            name in self.data,
            f"{name} is not in this world. If the model has it, add {name!r} to the task's "
            "`fields`.",
        )
        return self.data[name]

    def joint(self, name: str) -> "Element":
        """Return the named joint, which has `qpos` and `qvel`."""
        joint = self._id("joint", name)
        return Element(self, "", _span(self.model.jnt_dofadr, joint, self.model.nv), joint)

    def body(self, name: str) -> "Element":
        """Return the named body, which has `xpos`, `xquat`, `xmat` and other per-body fields."""
        return Element(self, "", self._id("body", name))

    def site(self, name: str) -> "Element":
        """Return the named site, which has `xpos` and `xmat`."""
        return Element(self, "site_", self._id("site", name))

    def geom(self, name: str) -> "Element":
        """Return the named geom, which has `xpos` and `xmat`."""
        return Element(self, "geom_", self._id("geom", name))

    def sensor(self, name: str) -> "Element":
        """Return the named MuJoCo sensor, which has `data`."""
        index = _span(self.model.sensor_adr, self._id("sensor", name), self.model.nsensordata)
        return Element(self, "sensor", index)

    def mocap(self, name: str) -> "Element":
        """Return the named mocap body, which has `pos` and `quat`."""
        index = int(self.model.body_mocapid[self._id("body", name)])
        require(index >= 0, f"The body {name!r} is not a mocap body.")
        return Element(self, "mocap_", index)

    def equality(self, name: str) -> "Element":
        """Return the named equality constraint, whose `active` is 1 or 0."""
        return Element(self, "eq_", self._id("equality", name))

    def replace(self, **state: ArrayLike) -> Self:
        """Return the world with new values for whole fields, such as `qpos`, `qvel` or `ctrl`.

        `ctrl` may have one row for each substep.
        """
        data = dict(self.data)
        for name, value in state.items():
            require(
                name in data or name not in INPUT_FIELDS,
                f"To set {name}, add {name!r} to the task's `fields`.",
            )
            if name not in (settable := [f for f in data if f in STATE_FIELDS + INPUT_FIELDS]):
                raise unknown_name("state field", name, settable)
            data[name] = jnp.asarray(value, jnp.float32)
            per_substep = name == "ctrl" and data[name].ndim == 2
            shape = data[name].shape[per_substep:]
            expected = (self.model.nu,) if name == "ctrl" else self.data[name].shape
            require(shape == expected, f"{name} must have shape {expected}, not {shape}.")
        return dataclasses.replace(self, data=data)

    def remember(self, **values: Any) -> Self:
        """Return the world with these arrays, or pytrees of arrays, stored in `memory`."""
        # Naming the dtype drops JAX's weak typing, which would compile the program twice.
        strong = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), values)
        return dataclasses.replace(self, memory=self.memory | strong)

    def _id(self, kind: str, name: str) -> int:
        lookup = getattr(self.model, kind)
        try:
            return lookup(name).id
        except KeyError:
            count = getattr(self.model, {"joint": "njnt", "equality": "neq"}.get(kind, f"n{kind}"))
            names = filter(None, (lookup(index).name for index in range(count)))
            raise unknown_name(kind, name, names) from None


@dataclasses.dataclass(frozen=True)
class Element:
    """The part of each field that belongs to one named joint, body, site, geom or sensor."""

    _world: World
    _prefix: str
    _index: int | slice
    _joint: int | None = None

    def __getattr__(self, name: str) -> jax.Array:
        value = getattr(self._world, self._prefix + name)[self._index_in(name)]
        return value.reshape(3, 3) if name.endswith("mat") else value

    def set(self, **values: ArrayLike) -> World:
        """The world with this element's state changed: `world.joint("hinge").set(qpos=0.1)`."""
        changes = {}
        for name, value in values.items():
            field, index = getattr(self._world, self._prefix + name), self._index_in(name)
            if jnp.shape(value) not in ((), field[index].shape):
                raise InputError(
                    f"{name} must have shape {field[index].shape}, not {jnp.shape(value)}."
                )
            changes[self._prefix + name] = field.at[index].set(value)
        return self._world.replace(**changes)

    def _index_in(self, name: str) -> int | slice:
        if self._joint is None or name != "qpos":
            return self._index
        return _span(self._world.model.jnt_qposadr, self._joint, self._world.model.nq)


def _span(addresses: Any, element: int, total: int) -> slice:
    ends = [*addresses.tolist(), total]
    return slice(ends[element], ends[element + 1])
