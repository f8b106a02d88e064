"""A Unitree robot at the other end of a network."""

import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.deploy.runtime.limits import SafetyStop
from surefoot.deploy.runtime.robot import MotorCommand, Phase, Reading, Remote
from surefoot.deploy.unitree import messages
from surefoot.deploy.unitree.commands import Commander
from surefoot.deploy.unitree.helpers import Helper
from surefoot.deploy.unitree.idl_types import Octet
from surefoot.deploy.unitree.models import G1, Model, ModelledRobot
from surefoot.deploy.unitree.motion_switcher import MotionSwitcher
from surefoot.deploy.unitree.network import COMMANDS, STATES, Network, Subscriber, loopback

T = TypeVar("T")

_FIRST_STATE_SECONDS, _LISTENING_SECONDS = 5.0, 1.0
# By the table in unitree_ros, these variants have 23 joints, a locked waist, or no legs.
_G1_WITH_FEWER_JOINTS = (1, 3, 4, 6, 9, 10, 12, 14, 16)


class Unitree(ModelledRobot):
    _octet: Octet = "byte"

    def __init__(self, model: Model, interface: str, domain: int, *, release: bool = False) -> None:
        super().__init__(model)
        self._interface, self._domain, self._release = interface, domain, release
        self._opened = contextlib.ExitStack()

    def open(self) -> None:
        network = Network(self._interface, self._domain, self._octet)
        self._opened.callback(network.close)
        self._wait_for(lambda: network.adapt_to_writer(STATES, self.model.state))
        self._states = Subscriber(network, STATES, self.model.state)
        self._rivals = Subscriber(network, COMMANDS, self.model.command)
        switcher, first = MotionSwitcher(network), self._wait_for(self._states.take)[0]
        variant = int(first["mode_machine"]) if self.model is G1 else 0
        require(
            variant not in _G1_WITH_FEWER_JOINTS,
            f"This G1 reports mode_machine {variant}, a variant that does not move all 29 joints. "
            "Only that with 29 is supported: unlock the waist, if it is locked.",
        )
        self._commander = Commander(self.model, network, variant)
        self._start_sentinel(network.octet, variant)
        self._listen()
        switcher.require_no_controller(release=self._release)
        if self._release:  # that controller's own last commands may still be there
            self._rivals.take()
            self._listen()
        require(
            not self._rivals.take(),
            f"Another program commands the motors, on {COMMANDS}. End that one first.",
        )
        self._tick, self._reading = -1, self._as_reading(first)

    def close(self) -> None:
        self._opened.close()

    def read(self) -> Reading:
        for state in self._states.take():
            # A frozen tick is an old state sent again. Some simulators leave the tick at 0.
            if (tick := int(state["tick"])) != self._tick or not tick:
                self._tick, self._reading = tick, self._as_reading(state)
        if self._rivals.take():
            raise SafetyStop("another program began to command the motors")
        return self._reading

    def send(self, command: MotorCommand) -> None:
        self._commander.send(command)

    def enter(self, phase: Phase) -> None:
        if phase == "passive":
            self._sentinel.tell("drive")

    def _start_sentinel(self, octet: Octet, variant: int) -> None:
        place = self._interface, self._domain, octet
        self._sentinel = Helper("sentinel", self.model.name, variant, *place)
        self._opened.callback(self._sentinel.close)
        self._opened.callback(self._sentinel.tell, "done")
        self._sentinel.wait_until_ready()

    def _listen(self) -> None:
        self.wait_until(self.now() + _LISTENING_SECONDS)

    def _wait_for(self, sign_of_life: Callable[[], T]) -> T:
        end = time.monotonic() + _FIRST_STATE_SECONDS
        while time.monotonic() < end:
            if found := sign_of_life():
                return found
            self.wait_until(self.now() + 0.01)
        raise InputError(
            f"No {self.model.name} sends its state on {self._interface}, in domain "
            f"{self._domain}. Check the cable, that this computer has an address in the robot's "
            "network, 192.168.123.x, and --to."
        )

    def _as_reading(self, state: np.ndarray) -> Reading:
        count, imu = len(self.joint_names), state["imu_state"]
        motors, remote = (
            state["motor_state"][:count],
            state["wireless_remote"].view(messages.REMOTE),
        )
        buttons, lx, rx, ly = remote.item()
        return Reading(
            time=self.now(),
            joint_pos=motors["q"].astype(float),
            joint_vel=motors["dq"].astype(float),
            orientation=imu["quaternion"].astype(float),
            gyro=imu["gyroscope"].astype(float),
            torque=motors["tau_est"],
            temperature=motors["temperature"].reshape(count, -1),
            remote=Remote(
                stand=bool(buttons & messages.START),
                start=bool(buttons & messages.A),
                stop=bool(buttons & (messages.B | messages.SELECT)),
                forward=ly,
                left=-lx,
                turn_left=-rx,
            ),
        )


class SimulatedUnitree(Unitree):
    """With the simulator at the other end, as a process of its own."""

    _octet = "uint8"

    def __init__(self, model: Model, domain: int) -> None:
        super().__init__(model, loopback(), domain)

    def open(self) -> None:
        self._simulator = Helper("simulator", self.model.name, self._domain)
        self._opened.callback(self._simulator.close)
        self._simulator.wait_until_ready()
        super().open()

    def enter(self, phase: Phase) -> None:
        super().enter(phase)
        self._simulator.tell(phase)
