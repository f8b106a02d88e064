"""Sends motor commands as a Unitree robot takes them."""

import numpy as np

from surefoot.deploy.runtime.robot import MotorCommand
from surefoot.deploy.unitree import messages
from surefoot.deploy.unitree.models import GO2, Model
from surefoot.deploy.unitree.network import COMMANDS, Network, Publisher

# A Go2's motor takes these to mean that it has no target.
NO_POSITION, NO_SPEED = 2.146e9, 16000.0


def command_message(model: Model, command: MotorCommand, mode_machine: int) -> np.ndarray:
    """`mode_machine` is the G1's variant, as its states give it."""
    message, count = np.zeros((), model.command), len(model.joints)
    motors = message["motor_cmd"]
    if model is GO2:
        message["head"], message["level_flag"], motors["mode"] = (0xFE, 0xEF), 0xFF, 1
        motors["q"][count:], motors["dq"][count:] = NO_POSITION, NO_SPEED
    else:  # mode_pr stays 0, so the ankles and the waist are commanded in pitch and roll
        message["mode_machine"], motors["mode"][:count] = mode_machine, 1
    motors["q"][:count], motors["kp"][:count], motors["kd"][:count] = command
    message["crc"] = messages.crc(message)
    return message


class Commander:
    def __init__(self, model: Model, network: Network, mode_machine: int) -> None:
        self._model, self._mode_machine = model, mode_machine
        self._publisher = Publisher(network, COMMANDS, model.command)

    def send(self, command: MotorCommand) -> None:
        self._publisher.publish(command_message(self._model, command, self._mode_machine))
