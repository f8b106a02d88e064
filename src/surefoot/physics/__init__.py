"""Batched physics: one interface over several engines."""

import importlib.util
from typing import Literal

import jax
import mujoco

from surefoot.base.errors import require
from surefoot.physics.engine import Engine

EngineName = Literal["auto", "native", "mjx", "warp"]


def best_engines() -> tuple[EngineName, ...]:
    """What `auto` tries, in order. On a CPU, MuJoCo's threads are several times faster."""
    if jax.default_backend() == "cpu":
        return ("native",)
    return ("warp", "mjx", "native") if _has_warp() and _has_cuda() else ("mjx", "native")


def make_engine(
    name: EngineName,
    model: mujoco.MjModel,
    fields: tuple[str, ...],
    *,
    portable: bool = False,
    contact_room: float = 1.0,
) -> Engine:
    name = best_engines()[0] if name == "auto" else name
    # MJX takes a second to import, which a native run should not pay.
    if name == "warp":
        require_warp()
        from surefoot.physics.warp import WarpEngine

        return WarpEngine(model, fields, contact_room=contact_room)
    if name == "mjx":
        from surefoot.physics.mjx import MjxEngine

        return MjxEngine(model, fields, portable=portable)
    from surefoot.physics.native import NativeEngine

    return NativeEngine(model, fields)


def require_warp() -> None:
    require(
        _has_warp(),
        "The warp engine needs NVIDIA Warp. Install it with: pip install 'mujoco-mjx[warp]'",
    )


def _has_warp() -> bool:
    return importlib.util.find_spec("warp") is not None


def _has_cuda() -> bool:
    try:
        return bool(jax.devices("cuda"))
    except RuntimeError:
        return False
