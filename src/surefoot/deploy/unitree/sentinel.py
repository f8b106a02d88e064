"""A process that damps the motors if the deployment's own is killed, crashes or falls silent."""

import os
import select
import sys
import time
from typing import Any

import numpy as np

from surefoot.deploy.runtime.motors import DAMPING_SECONDS
from surefoot.deploy.runtime.robot import MotorCommand
from surefoot.deploy.unitree.commands import Commander
from surefoot.deploy.unitree.helpers import READY, STIFF
from surefoot.deploy.unitree.models import MODELS
from surefoot.deploy.unitree.network import Network

_PERIOD = 0.002


def main(name: str, variant: str, interface: str, domain: str, octet: Any, deadline: str) -> None:
    model, last = MODELS[name], b""
    commander = Commander(model, Network(interface, int(domain), octet), int(variant))
    zeros, patience = np.zeros(len(model.joints)), float(deadline) + _PERIOD
    print(READY, flush=True)
    while select.select([0], [], [], patience if last == STIFF else None)[0]:
        if not (beats := os.read(0, 4096)):
            break
        last = beats[-1:]
    if last == STIFF:
        for _ in range(round(DAMPING_SECONDS / _PERIOD)):
            commander.send(MotorCommand(zeros, zeros, zeros + model.damping))
            time.sleep(_PERIOD)
        print("The deployment fell silent, and its sentinel sent damping.", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
