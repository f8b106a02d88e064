"""A process that stands in for a Unitree robot, in real time, on loopback."""

import queue
import sys
import threading
import time
from typing import Any

import numpy as np

from surefoot.core.errors import InputError, require
from surefoot.deploy.runtime.robot import MotorCommand
from surefoot.deploy.unitree import messages
from surefoot.deploy.unitree.commands import NO_POSITION, NO_SPEED
from surefoot.deploy.unitree.helpers import READY
from surefoot.deploy.unitree.models import G1, MODELS, Model
from surefoot.deploy.unitree.network import (
    COMMANDS,
    STATES,
    Network,
    Publisher,
    Subscriber,
    loopback,
)
from surefoot.deploy.unitree.physics import TIMESTEP, Physics

_G1_VARIANT, _TEMPERATURE = 5, 35
_LISTENING_SECONDS = 0.5
# After a longer pause, simulated time is not made up for: the robot would get no new commands.
_MOST_BEHIND = 0.01


class Simulator:
    def __init__(self, model: Model, network: Network) -> None:
        self._model, self.physics, self.rejected = model, Physics(model), 0
        self._commands = Subscriber(network, COMMANDS, model.command, depth=32)
        self._states = Publisher(network, STATES, model.state)

    def step(self) -> None:
        for message in self._commands.take():
            self.obey(message)
        self.physics.step()
        self._states.publish(self.state())

    def obey(self, message: np.ndarray) -> None:
        """As a robot does, it ignores a command with a wrong CRC or for another variant."""
        is_for_it = self._model is not G1 or message["mode_machine"] == _G1_VARIANT
        if not (is_for_it and message["crc"] == messages.crc(message)):
            self.rejected += 1
            return
        motors = message["motor_cmd"][: len(self._model.joints)]
        is_on = motors["mode"] == 1
        kp = motors["kp"] * is_on * (motors["q"] != np.float32(NO_POSITION))
        kd = motors["kd"] * is_on * (motors["dq"] != NO_SPEED)
        self.physics.send(MotorCommand(motors["q"], kp, kd), motors["dq"], motors["tau"] * is_on)

    def state(self) -> np.ndarray:
        state, reading = np.zeros((), self._model.state), self.physics.read()
        motors, imu = state["motor_state"][: len(self._model.joints)], state["imu_state"]
        motors["q"], motors["dq"] = reading.joint_pos, reading.joint_vel
        motors["mode"], motors["tau_est"], motors["temperature"] = 1, reading.torque, _TEMPERATURE
        imu["quaternion"], imu["gyroscope"] = reading.orientation, reading.gyro
        state["tick"] = round(1000 * reading.time) % 2**32
        if self._model is G1:
            state["mode_machine"] = _G1_VARIANT
        state["crc"] = messages.crc(state)
        return state


def main(name: str, domain: str) -> None:
    """Its standard input names each phase that the deployment enters."""
    network = Network(loopback(), int(domain), "uint8")
    time.sleep(_LISTENING_SECONDS)
    require(
        not network.has_writer(STATES),
        f"Another robot is in domain {domain}. Choose another --domain.",
    )
    simulator, phases = Simulator(MODELS[name], network), queue.SimpleQueue[Any]()

    def listen() -> None:
        for line in sys.stdin:
            phases.put(line.strip())

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    print(READY, flush=True)
    due = time.monotonic()
    while listener.is_alive() or not phases.empty():
        if not phases.empty():
            simulator.physics.enter(phases.get())
        simulator.step()
        due = max(due + TIMESTEP, time.monotonic() - _MOST_BEHIND)
        time.sleep(max(0, due - time.monotonic()))
    if simulator.physics.phase == "stopped":
        x, y, _ = simulator.physics.data.qpos[:3].round(2) + 0.0
        print(
            f"The simulated robot ended at x = {x:.2f} m, y = {y:.2f} m, and rejected "
            f"{simulator.rejected} commands.",
            file=sys.stderr,
        )


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except InputError as error:
        print(error)
