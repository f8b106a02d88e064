"""The job that gives a deployment's commands to its policy again, in simulation."""

import numpy as np

from surefoot.core.deployment_log import DeploymentLog
from surefoot.core.files import Record
from surefoot.deploy.runtime.loop import measured, standing_up
from surefoot.deploy.runtime.motors import damping
from surefoot.deploy.runtime.policy import Policy
from surefoot.deploy.unitree.models import MODELS
from surefoot.deploy.unitree.physics import Physics


def replay(log: DeploymentLog) -> list[Record]:
    """A step for each of the log's, with the same phase and command at the same time."""
    robot = Physics(MODELS[log.read_events()[0]["robot"]])
    policy, phase, steps = Policy(log.policy, robot), None, []
    for step in log.read_steps():
        robot.wait_until(step["time"])
        reading = robot.read()
        if step["phase"] != phase:
            phase, entered, start = step["phase"], step["time"], reading.joint_pos
            robot.enter(phase)
        if phase == "running":
            robot.send(policy(reading, np.array(step["command"])))
        elif phase in ("ramping", "standing"):
            seconds = step["time"] - entered if phase == "ramping" else np.inf
            robot.send(standing_up(robot, policy, start, seconds))
        else:
            robot.send(damping(robot))
        values = {name: value.tolist() for name, value in measured(reading, policy).items()}
        steps.append({"time": step["time"], "phase": phase} | values)
    return steps
