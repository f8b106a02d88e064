"""A process that damps the motors if the deployment's own is killed or crashes."""

import sys
import time
from typing import Any

import numpy as np

from surefoot.deploy.runtime.robot import MotorCommand
from surefoot.deploy.unitree.commands import Commander
from surefoot.deploy.unitree.helpers import READY
from surefoot.deploy.unitree.models import MODELS
from surefoot.deploy.unitree.network import Network

_COMMANDS, _PERIOD = 750, 0.002


def main(name: str, mode_machine: str, interface: str, domain: str, octet: Any) -> None:
    """It is told "drive" before the first command, and "done" after the last."""
    model = MODELS[name]
    commander = Commander(model, Network(interface, int(domain), octet), int(mode_machine))
    zeros = np.zeros(len(model.joints))
    print(READY, flush=True)
    if sys.stdin.read().split()[-1:] == ["drive"]:
        for _ in range(_COMMANDS):
            commander.send(MotorCommand(zeros, zeros, zeros + model.damping))
            time.sleep(_PERIOD)


if __name__ == "__main__":
    main(*sys.argv[1:])
