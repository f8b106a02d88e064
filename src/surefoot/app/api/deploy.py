"""`surefoot deploy`, for Python. It imports only what the robot's own computer has."""

from __future__ import annotations

import contextlib
import datetime
import importlib.util
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from surefoot.core.errors import InputError, SurefootError, require, unknown_name
from surefoot.core.run_directory import RunDirectory
from surefoot.core.user_code import find_object
from surefoot.deploy.runtime.controls import Controls, keys_one_by_one
from surefoot.deploy.runtime.limits import Checks, Limits, SafetyStop
from surefoot.deploy.runtime.loop import Loop, StopButton, described
from surefoot.deploy.runtime.mistakes import require_sound_reading, require_sound_robot
from surefoot.deploy.runtime.policy import Policy
from surefoot.deploy.runtime.recorder import new_log, recording
from surefoot.deploy.runtime.robot import Robot
from surefoot.deploy.unitree.models import MODELS

if TYPE_CHECKING:
    from surefoot.app.api.run import Run

_ROBOTS_DOMAIN, _SIMULATORS_DOMAIN = 0, 1
_LONGEST_REAL_DEADLINE = 0.1
_NEVER_TRIED = (
    "Surefoot has never run on a real robot. Hang the robot up, keep people clear of it, and hold "
    "the remote. Read docs/tutorials/deploying.md before a first try."
)


def deploy_policy(
    policy: str | os.PathLike[str] | Run,
    to: str | Robot,
    *,
    interface: str | None = None,
    domain: int | None = None,
    sim: bool = False,
    release: bool = False,
    deadline: float = Limits.deadline,
    max_tilt: float | None = None,
    log: str | os.PathLike[str] | None = None,
    keyboard: bool = True,
    quiet: bool = False,
) -> Path:
    """Drive a robot with an exported policy until the stop button is pressed.

    Call this function from the main thread. Any other stop also damps the motors, and then raises
    `SurefootError` or the exception that caused the stop.

    Args:
        policy: A `Run`, a run directory, or an ONNX file.
        to: "unitree-go2", "unitree-g1", a `Robot`, or a `Robot` subclass named as in "my.py:Dog".
        interface: The network interface that leads to a Unitree robot.
        domain: The Unitree robot's DDS domain. The default is 0, or 1 with `sim`.
        sim: Whether to start a simulated Unitree robot on loopback, and drive that robot.
        release: Whether to end the Unitree robot's own controller. A standing robot then drops.
        deadline: How late a command may be, and how old a reading may be, in s.
        max_tilt: The tilt at which the robot is stopped, in degrees. The default is 50, plus the
            largest tilt in the policy's motion clip.
        log: A new directory for the log. The default is under `deployments`, beside the policy.
        keyboard: Whether to read keys from the standard input.
        quiet: Whether to hide the prompts and the warnings.

    Returns:
        The directory of the log.
    """
    require(
        threading.current_thread() is threading.main_thread(),
        "Deploy from the main thread, where a signal can stop the robot.",
    )
    file = Path(policy if isinstance(policy, str | os.PathLike) else policy.path).expanduser()
    file = RunDirectory(file).policy if file.is_dir() else file
    limits, name = Limits(deadline=deadline, max_tilt=max_tilt), _name(to)
    if name in MODELS:
        robot = _unitree(name, interface, domain, sim=sim, release=release, deadline=deadline)
    else:
        require(
            (interface, domain, sim, release) == (None, None, False, False),
            f"--interface, --domain, --sim and --release are only for {' and '.join(MODELS)}.",
        )
        robot = to if isinstance(to, Robot) else _own_robot(name)
    require_sound_robot(robot)
    checked = Policy(file, robot)
    directory = new_log(file, None if log is None else Path(log).expanduser())
    about = {"robot": name, "simulated": sim, "policy": str(file.absolute())}
    about |= {"joint_names": checked.joint_names, "started": datetime.datetime.now().isoformat()}

    with contextlib.ExitStack() as stack:
        stack.callback(robot.close)
        robot.open()
        _require_ready(robot, checked, limits)
        recorder = stack.enter_context(recording(directory, file, about, quiet=quiet))
        recorder.say(f"This robot is simulated. {_NEVER_TRIED}" if sim else _NEVER_TRIED)
        robot.take_over()
        if keyboard:
            stack.enter_context(keys_one_by_one(0))
        loop = Loop(robot, checked, limits, Controls(0 if keyboard else None), recorder)
        cause = loop.run()
    if not loop.is_damped:
        raise SurefootError(
            f"CUT THE ROBOT'S POWER: it took no damping after the stop ({described(cause)}), and "
            "its motors may still be stiff."
        ) from cause
    if isinstance(cause, StopButton):
        return directory.path
    if isinstance(cause, SafetyStop):
        cause.args = (f"Stopped and damped: {described(cause)}. The log is in {directory.path}.",)
    raise cause


def _name(to: str | Robot) -> str:
    if isinstance(to, Robot):
        return f"{type(to).__module__}:{type(to).__name__}"
    require(isinstance(to, str), f"Give a robot's name, or an instance of Robot, not {to!r}.")
    if ":" in to:
        return to
    if (name := to.strip().lower().replace("_", "-")) not in MODELS:
        raise unknown_name("robot", to, [*MODELS, "FILE.py:CLASS"], list_all=True)
    return name


def _own_robot(name: str) -> Robot:
    kind = find_object(name, "robot")
    require(
        isinstance(kind, type) and issubclass(kind, Robot),
        f"{name} is no robot. Name a subclass of surefoot.Robot.",
    )
    try:
        return kind()
    except TypeError as error:
        raise InputError(f"Cannot make {name} without arguments: {error}.") from error


def _unitree(
    name: str,
    interface: str | None,
    domain: int | None,
    *,
    sim: bool,
    release: bool,
    deadline: float,
) -> Robot:
    try:
        from surefoot.deploy.unitree.network import loopback
        from surefoot.deploy.unitree.robot import SimulatedUnitree, Unitree
    except ModuleNotFoundError:
        raise InputError(
            "A Unitree robot needs Cyclone DDS. Install it with: pip install cyclonedds"
        ) from None
    if sim:
        require(
            importlib.util.find_spec("mujoco"),
            "--sim needs MuJoCo. Install it with: pip install mujoco",
        )
        require(
            interface in (None, loopback()),
            f"--sim stays on loopback. Give --interface {loopback()}, or none, not {interface!r}.",
        )
        require(domain != _ROBOTS_DOMAIN, "Domain 0 is the real robot's. Give --sim another.")
        return SimulatedUnitree(MODELS[name], domain or _SIMULATORS_DOMAIN, deadline)
    if not interface:
        raise InputError(
            "Name the network interface that leads to the robot, as in --interface eth0, or "
            "rehearse with --sim."
        )
    require(
        deadline <= _LONGEST_REAL_DEADLINE or interface == loopback(),
        f"For a real robot, --deadline may be {_LONGEST_REAL_DEADLINE} s at most, not {deadline}.",
    )
    return Unitree(MODELS[name], interface, domain or _ROBOTS_DOMAIN, deadline, release=release)


def _require_ready(robot: Robot, policy: Policy, limits: Limits) -> None:
    """Before the first command, so that a robot in a bad state is not even damped."""
    reading = robot.read()
    require_sound_reading(reading, robot)
    try:
        Checks(limits, policy, robot).require_safe(reading, robot.now())
    except SafetyStop as reason:
        raise InputError(f"Not starting: {reason}. See to that, and start again.") from None
    policy.require_inputs(reading)
