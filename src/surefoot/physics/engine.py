"""What every physics engine does: a pure, batched function of a small state."""

import abc
from collections.abc import Iterable
from typing import ClassVar

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import DATA_FIELDS

from surefoot.base.errors import require, unknown_name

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

# MuJoCo's own alarm rings at 1e10, long after such a world has spoilt the learner's statistics.
MAX_SPEED = 1e3

# What `step` reports for a world that lost contacts for lack of room. A blow-up is 1, or true.
OVERFLOWED = 2

# `mj_step` leaves these at zero unless the model has a sensor of one of these kinds.
_ONLY_FOR_SENSORS = {
    **dict.fromkeys(("cacc", "cfrc_int", "cfrc_ext"), ("accelerometer", "force", "torque")),
    **dict.fromkeys(("subtree_linvel", "subtree_angmom"), ("subtreelinvel", "subtreeangmom")),
}


class Engine(abc.ABC):
    """Simulates many worlds of one model.

    `data` holds the state and the derived `fields` that were asked for. `parameters` holds the
    model fields that differ between worlds.
    """

    name: ClassVar[str]
    seconds = 0.0
    """Spent on the host so far, for the first shard."""

    def __init__(self, model: mujoco.MjModel, fields: tuple[str, ...]) -> None:
        for field in fields:
            if field not in DATA_FIELDS:
                raise unknown_name("MjData field", field, sorted(DATA_FIELDS))
            _require_computed(model, field)
        self.model = model
        blank = mujoco.MjData(model)
        self.state_fields = tuple(name for name in STATE_FIELDS if np.size(getattr(blank, name)))
        self.derived_fields = tuple(name for name in fields if name not in STATE_FIELDS)
        self.initial_data = {
            name: np.asarray(getattr(blank, name), np.float32)
            for name in self.state_fields + self.derived_fields
        }

    @abc.abstractmethod
    def step(
        self, data: Fields, parameters: Fields, controls: jax.Array
    ) -> tuple[Fields, jax.Array]:
        """Take one `mj_step` for each row of `controls`, which is (worlds, substeps, nu).

        Returns the new data, and which worlds blew up or `OVERFLOWED`; their data means nothing.
        As after `mj_step`, derived fields describe the state before the last substep.
        """

    @abc.abstractmethod
    def forward(self, data: Fields, parameters: Fields, wanted: jax.Array) -> Fields:
        """Bring the derived fields up to date, at least in the worlds where `wanted` is true."""

    def require_variable(self, parameters: Iterable[str]) -> None:  # noqa: B027
        """Refuse the model fields that this engine cannot vary between worlds."""


def out_of_bounds(data: Fields) -> jax.Array:
    """Which worlds have a state that no working simulation reaches."""
    sound = jnp.isfinite(data["qpos"]).all(-1) & (jnp.abs(data["qvel"]) < MAX_SPEED).all(-1)
    return ~sound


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
