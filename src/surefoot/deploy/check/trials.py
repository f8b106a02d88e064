"""Falls and tracking, as latency, slipperiness, payload and pushes grow, one at a time."""

import copy
import dataclasses
from collections.abc import Callable, Iterator

import mujoco
import numpy as np

from surefoot.core.files import Record
from surefoot.deploy.check.controller import Controller
from surefoot.deploy.check.rig import TIMESTEP, Rig
from surefoot.deploy.check.robots import Robots
from surefoot.deploy.check.task_sensors import TaskSensors

_SECONDS_PER_COMMAND, _COMMANDS = 4, 3
_SECONDS_BETWEEN_PUSHES = 3
_BRIEF_EPISODES = 2
# A robot that stands needs next to no power. This much for each N of its weight is shaking, in W.
_SHAKING = 0.3


@dataclasses.dataclass(frozen=True)
class Condition:
    latency: float = 0.0
    friction: float | None = None
    """None keeps the file's."""
    payload: float = 0.0
    """As a share of the robot's mass."""
    push: float = 0.0


CONDITIONS = (
    Condition(),
    *(Condition(latency=seconds) for seconds in (0.01, 0.02, 0.04)),
    *(Condition(friction=coefficient) for coefficient in (0.5, 0.3, 0.15)),
    *(Condition(payload=share) for share in (0.1, 0.25, 0.5)),
    *(Condition(push=speed) for speed in (0.5, 1.0, 2.0)),
)


def try_under(
    condition: Condition,
    rig: Rig,
    controller: Controller,
    episodes: int,
    on_alive: Callable[[], None] = lambda: None,
    task_sensors: TaskSensors | None = None,
) -> Record:
    """Every condition gets the same commands, noise and directions of pushes."""
    robots = Robots(
        rig, _model_under(condition, rig), episodes, round(condition.latency / TIMESTEP)
    )
    rng, steps = np.random.default_rng(0), max(1, round(1 / controller.control_dt))
    memory, errors = np.zeros((episodes, controller.memory_size), np.float32), []
    for second in range(_SECONDS_PER_COMMAND * _COMMANDS):
        on_alive()
        is_new = second % _SECONDS_PER_COMMAND == 0
        if is_new:
            low, high = controller.command_ranges
            command = (high + low) / 2 + 0.4 * (high - low) * rng.uniform(-1, 1, (episodes, 3))
            command *= rng.random((episodes, 3)) < 0.7
        if second and second % _SECONDS_BETWEEN_PUSHES == 0:
            robots.push(condition.push * np.exp(2j * np.pi * rng.random(episodes)))
        motion = np.zeros((episodes, 3))
        for step in range(second * steps, (second + 1) * steps):
            noisy, now = robots.sense(rng)
            if task_sensors:
                noisy |= task_sensors(robots.state(), step, command)
            targets, memory = controller(noisy | {"command": command}, memory)
            robots.advance(targets)
            motion += now / steps
        if not is_new:  # the first second is for getting up to speed
            errors += list((motion - command)[robots.upright])

    row = dataclasses.asdict(condition) | {
        "episodes": episodes,
        "falls": int((~robots.upright).sum()),
    }
    if not errors:
        return row | {"speed_error": None, "turn_error": None}
    forward, sideways, turn = np.transpose(errors)
    speed_error = float(np.hypot(forward, sideways).mean())
    return row | {"speed_error": speed_error, "turn_error": float(np.abs(turn).mean())}


def faults_of(rig: Rig, controller: Controller, on_alive: Callable[[], None]) -> Iterator[str]:
    """What a brief check finds, in words that follow "the policy"."""
    power = _standing_power(rig, controller)
    if power > _SHAKING * rig.model.body_subtreemass[rig.base] * -rig.model.opt.gravity[2]:
        yield f"shakes at {power:.0f} W while it stands"
    for latency in 0, 0.01:
        row = try_under(Condition(latency=latency), rig, controller, _BRIEF_EPISODES, on_alive)
        if row["falls"]:
            late = f" with {1000 * latency:.0f} ms of latency" * bool(latency)
            yield f"falls in {row['falls']} of {_BRIEF_EPISODES} episodes{late}"
            return


def _standing_power(rig: Rig, controller: Controller) -> float:
    """In the second second with no command, and 10 ms of latency. 0 if it has fallen by then."""
    robots = Robots(rig, rig.model, 1, round(0.01 / TIMESTEP))
    memory, powers = np.zeros((1, controller.memory_size), np.float32), []
    for _ in range(2 * max(1, round(1 / controller.control_dt))):
        targets, memory = controller(robots.sense()[0] | {"command": np.zeros((1, 3))}, memory)
        robots.advance(targets)
        powers.append(robots.powers()[0])
    return float(np.mean(powers[len(powers) // 2 :]) * robots.upright[0])


def _model_under(condition: Condition, rig: Rig) -> mujoco.MjModel:
    model = copy.copy(rig.model)
    if condition.friction is not None:
        model.geom_friction[:, 0] = model.pair_friction[:, :2] = condition.friction
    heaviest = np.argmax(model.body_mass * (model.body_rootid == rig.base))
    model.body_mass[heaviest] += condition.payload * model.body_subtreemass[rig.base]
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
