"""The job that simulates what a deployment's log records."""

from surefoot.core.deployment_log import DeploymentLog
from surefoot.core.files import Record
from surefoot.deploy.unitree.replay import replay


def simulate(log: DeploymentLog) -> list[Record]:
    return replay(log)
