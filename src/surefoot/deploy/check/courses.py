"""How often an exported policy gets across one kind of terrain."""

from collections.abc import Callable

import jax
import numpy as np

from surefoot.core.files import Record
from surefoot.deploy.check.controller import Controller
from surefoot.deploy.check.rig import Rig
from surefoot.deploy.check.robots import Robots
from surefoot.mdp.commands import command_towards
from surefoot.mdp.terrain import ARRIVAL

# A robot is told to go at this share of its highest speed, and must make half of that good.
_PACE = 0.5


def try_crossing(
    rig: Rig, controller: Controller, episodes: int, on_alive: Callable[[], None]
) -> Record:
    """The rig's terrain has one tile. Every height gets the same courses and the same noise."""
    assert rig.terrain
    keys = jax.random.split(jax.random.key(0), episodes)
    courses = jax.device_get(jax.jit(jax.vmap(rig.terrain.draw_course))(keys))
    starts, goals = courses["start"], courses["goal"]
    robots, rng = Robots(rig, rig.model, episodes, 0), np.random.default_rng(0)
    robots.place(starts, np.arctan2(*(goals - starts).T[::-1]))
    speed = _PACE * controller.command_ranges[1, 0]
    seconds = 2 * np.linalg.norm(goals - starts, axis=1).max() / max(speed, 0.05)
    steer = jax.jit(jax.vmap(command_towards, (0, 0, None)))
    memory, crossed = (
        np.zeros((episodes, controller.memory_size), np.float32),
        np.zeros(episodes, bool),
    )
    for _ in range(round(seconds / controller.control_dt)):
        on_alive()
        sensors, pose = robots.sense(rng)[0], robots.state().pose
        crossed |= robots.upright & (np.linalg.norm(pose[:, :2] - goals, axis=1) < ARRIVAL)
        if (crossed | ~robots.upright).all():
            break
        command = np.clip(steer(goals, pose, speed), *controller.command_ranges)
        targets, memory = controller(sensors | {"command": command}, memory)
        robots.advance(targets)
    ((kind, built),) = rig.terrain.in_use.items()
    counts = {"crossed": int(crossed.sum()), "falls": int((~robots.upright & ~crossed).sum())}
    return {"terrain": kind, "height": round(built.height, 4), "episodes": episodes} | counts
