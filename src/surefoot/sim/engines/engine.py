"""What every physics engine does: a pure, batched function of a small state."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import ClassVar, Literal, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax.typing import ArrayLike
from mujoco.batch import DATA_FIELDS

from surefoot.core.errors import require, unknown_name

P = ParamSpec("P")
T = TypeVar("T")

# Arrays under MuJoCo's own field names. Those that engines take and give have a leading world axis.
Fields = dict[str, jax.Array]

# All that lasts from one step to the next.
STATE_FIELDS = (
    "time",
    "qpos",
    "qvel",
    "act",
    "ctrl",
    "qacc_warmstart",
    "mocap_pos",
    "mocap_quat",
    "history",
    "plugin_state",
    "plastic",
)

# State that a task may set, and that is carried only if its `fields` ask for it.
INPUT_FIELDS = ("xfrc_applied", "qfrc_applied", "eq_active")

# MuJoCo's own alarm rings at 1e10, long after such a world has spoilt the learner's statistics.
MAX_SPEED = 1e3

# What `step` reports for a world that blew up. For one that lost contacts for lack of room, it adds
# the number of times that the room must double.
BLEW_UP = 1

GraphMode = Literal["staged", "staged-ex", "warp", "none"]

# `mj_step` leaves these at zero unless the model has a sensor of one of these kinds.
_ONLY_FOR_SENSORS = {
    **dict.fromkeys(("cacc", "cfrc_int", "cfrc_ext"), ("accelerometer", "force", "torque")),
    **dict.fromkeys(("subtree_linvel", "subtree_angmom"), ("subtreelinvel", "subtreeangmom")),
}


@dataclasses.dataclass(frozen=True)
class EngineOptions:
    """The settings of a run that only one engine heeds. `RunConfig` explains them."""

    portable: bool = False
    contact_room: float = 1.0
    graph_mode: GraphMode = "staged"


class Engine(abc.ABC):
    """Simulates many worlds of one model.

    `data` holds the state and the derived `fields` that were asked for. `parameters` holds the
    model fields that differ between worlds.
    """

    name: ClassVar[str]
    seconds = 0.0
    """Spent on the host so far, for the first shard."""
    ran_out_of_memory = False
    """Whether a world has failed because MuJoCo's arena was full."""

    def __init__(self, model: mujoco.MjModel, fields: tuple[str, ...]) -> None:
        require_fields(model, fields)
        self.model = model
        blank = mujoco.MjData(model)
        state = STATE_FIELDS + tuple(name for name in INPUT_FIELDS if name in fields)
        self.state_fields = tuple(name for name in state if np.size(getattr(blank, name)))
        self.derived_fields = tuple(name for name in fields if name not in state)
        self.initial_data = {
            name: np.asarray(getattr(blank, name), np.float32)
            for name in self.state_fields + self.derived_fields
        }

    def step(
        self, data: Fields, parameters: Fields, controls: jax.Array
    ) -> tuple[Fields, jax.Array]:
        """Take one `mj_step` for each row of `controls`, which is (worlds, substeps, nu).

        Returns the new data, and each world's trouble, which is 0 unless it `BLEW_UP` or worse.
        As after `mj_step`, derived fields describe the state before the last substep.
        """
        timestep = parameters.get("opt.timestep", np.float32(self.model.opt.timestep))
        time = _time_after(data["time"], controls.shape[1], timestep)
        data, trouble = self._step(data, parameters, controls)
        return data | {"time": time}, trouble

    @abc.abstractmethod
    def _step(
        self, data: Fields, parameters: Fields, controls: jax.Array
    ) -> tuple[Fields, jax.Array]: ...

    @abc.abstractmethod
    def forward(self, data: Fields, parameters: Fields, wanted: jax.Array) -> Fields:
        """Bring the derived fields up to date, at least in the worlds where `wanted` is true."""

    def require_variable(self, parameters: Iterable[str]) -> None:  # noqa: B027
        """Refuse the model fields that this engine cannot vary between worlds."""


def rule_out(spec: mujoco.MjSpec, engine: str, reason: str) -> None:
    """Leave word in a model that an engine would accept it, and then be of no use."""
    spec.add_text(name=f"surefoot/not_for_{engine}", data=reason)


def reasons_to_rule_out(model: mujoco.MjModel, engine: str) -> list[str]:
    text = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TEXT, f"surefoot/not_for_{engine}")
    return (
        [model.text_data[model.text_adr[text] :].partition(b"\0")[0].decode()] if text >= 0 else []
    )


def require_fields(model: mujoco.MjModel, fields: Iterable[str]) -> None:
    for field in fields:
        if field not in DATA_FIELDS:
            raise unknown_name("MjData field", field, sorted(DATA_FIELDS))
        _require_computed(model, field)


def in_full_precision(function: Callable[P, T]) -> Callable[P, T]:
    """NVIDIA cards may round the inputs of matrix products to 10 bits, too few for physics."""

    @functools.wraps(function)
    def precise(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return precise


def out_of_bounds(data: Fields) -> jax.Array:
    """Which worlds have a state that no working simulation reaches."""
    sound = jnp.isfinite(data["qpos"]).all(-1) & (jnp.abs(data["qvel"]) < MAX_SPEED).all(-1)
    return ~sound


def model_field(model: mujoco.MjModel, name: str) -> np.ndarray:
    """By a name such as "body_mass" or "opt.gravity"."""
    owner = model.opt if name.startswith("opt.") else model
    return np.asarray(getattr(owner, name.removeprefix("opt.")))


def _time_after(time: jax.Array, substeps: int, timestep: ArrayLike) -> jax.Array:
    """Sums in float32 drift, so a time that is a whole number of steps is counted in steps.

    A time that a task has set between two steps drifts only until it comes to such a number.
    """
    count = jnp.round(time / timestep)
    is_whole = jnp.abs(time - count * timestep) <= 2 * np.finfo(np.float32).eps * jnp.abs(time)
    return jnp.where(is_whole, (count + substeps) * timestep, time + substeps * timestep)


def _require_computed(model: mujoco.MjModel, field: str) -> None:
    require(field != "qfrc_inverse", "MuJoCo does not compute qfrc_inverse while it steps.")
    require(
        field != "energy" or model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_ENERGY,
        'MuJoCo computes energy only with <flag energy="enable"/>. Add that to the model.',
    )
    if sensors := _ONLY_FOR_SENSORS.get(field):
        kinds = {int(getattr(mujoco.mjtSensor, f"mjSENS_{name.upper()}")) for name in sensors}
        require(
            kinds & set(model.sensor_type.tolist()),
            f"MuJoCo computes {field} only for a sensor. Add a <{sensors[0]}> to the model.",
        )
