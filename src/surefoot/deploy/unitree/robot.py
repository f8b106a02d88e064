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
from surefoot.deploy.unitree.helpers import PASSIVE, STIFF, Helper
from surefoot.deploy.unitree.idl_types import Octet
from surefoot.deploy.unitree.models import G1, Model, ModelledRobot
from surefoot.deploy.unitree.motion_switcher import MotionSwitcher
from surefoot.deploy.unitree.network import COMMANDS, STATES, Network, Subscriber, loopback

T = TypeVar("T")

_FIRST_STATE_SECONDS, _LISTENING_SECONDS = 5.0, 1.0
# By the table in unitree_ros, the other variants have 23 joints, a locked waist, or no legs.
_WHOLE_G1 = (2, 5, 11, 13, 15)


class Unitree(ModelledRobot):
    _octet: Octet = "byte"

    def __init__(
        self, model: Model, interface: str, domain: int, deadline: float, *, release: bool = False
    ) -> None:
        super().__init__(model)
        self._interface, self._domain, self._deadline = interface, domain, deadline
        self._release, self._opened, self._is_guarded = release, contextlib.ExitStack(), True
        # Other people's simulators say less about themselves than a robot does.
        self._is_real = interface != loopback()

    def open(self) -> None:
        network = Network(self._interface, self._domain, self._octet)
        self._opened.callback(network.close)
        self._wait_for(lambda: network.adapt_to_writer(STATES, self.model.state))
        self._states = Subscriber(network, STATES, self.model.state)
        self._rivals = Subscriber(network, COMMANDS, self.model.command)
        self._switcher, first = MotionSwitcher(network), self._wait_for(self._states.take)[0]
        variant = int(first["mode_machine"]) if self.model is G1 else 0
        require(
            self.model is not G1 or variant in _WHOLE_G1 or not (variant or self._is_real),
            f"This G1 reports mode_machine {variant}, which is no known variant that moves all 29 "
            "joints. Only those are supported: unlock the waist, if it is locked.",
        )
        self._commander = Commander(self.model, network, variant)
        self._start_sentinel(network.octet, variant)
        self._listen()
        if not self._release:
            self._require_free()
        self._tick, self._reading = -1, self._as_reading(first)

    def take_over(self) -> None:
        if self._release:
            self._require_free()

    def close(self) -> None:
        self._opened.close()

    def read(self) -> Reading:
        for state in self._states.take():
            # A frozen tick is an old state sent again. Some simulators leave the tick at 0.
            if (tick := int(state["tick"])) != self._tick or not tick:
                self._tick, self._reading = tick, self._as_reading(state)
        if self._rivals.take():
            raise SafetyStop("another program began to command the motors")
        if not self._is_guarded:
            raise SafetyStop("the sentinel's process has ended")
        return self._reading

    def send(self, command: MotorCommand) -> None:
        if is_stiff := command.kp.any():
            self._tell_sentinel(STIFF)
        self._commander.send(command)
        if not is_stiff:
            self._tell_sentinel(PASSIVE)

    def _require_free(self) -> None:
        if self._switcher.is_there():
            self._switcher.require_no_controller(release=self._release)
        else:
            require(
                self._release or not self._is_real,
                "The robot has no motion switcher to say whether its own controller runs. End that "
                "controller yourself, and add --release.",
            )
        if self._release:  # that controller's own last commands may still be there
            self._rivals.take()
            self._listen()
        require(
            not self._rivals.take(),
            f"Another program commands the motors, on {COMMANDS}. End that one first.",
        )

    def _start_sentinel(self, octet: Octet, variant: int) -> None:
        place = self._interface, self._domain, octet
        self._sentinel = Helper("sentinel", self.model.name, variant, *place, self._deadline)
        self._opened.callback(self._sentinel.close)
        self._sentinel.wait_until_ready()

    def _tell_sentinel(self, beat: bytes) -> None:
        self._is_guarded = self._sentinel.tell(beat)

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
            joint_pos=motors["q"],
            joint_vel=motors["dq"],
            orientation=imu["quaternion"],
            gyro=imu["gyroscope"],
            torque=motors["tau_est"],
            temperature=motors["temperature"].reshape(count, -1),
            remote=Remote(
                stand=buttons == messages.START,
                start=buttons == messages.A,
                stop=bool(buttons & (messages.B | messages.SELECT)),
                forward=ly,
                left=-lx,
                turn_left=-rx,
            ),
        )


class SimulatedUnitree(Unitree):
    """With the simulator at the other end, as a process of its own."""

    _octet = "uint8"

    def __init__(self, model: Model, domain: int, deadline: float) -> None:
        super().__init__(model, loopback(), domain, deadline)

    def open(self) -> None:
        self._simulator = Helper("simulator", self.model.name, self._domain)
        self._opened.callback(self._simulator.close)
        self._simulator.wait_until_ready()
        super().open()

    def enter(self, phase: Phase) -> None:
        self._simulator.tell(f"{phase}\n".encode())
