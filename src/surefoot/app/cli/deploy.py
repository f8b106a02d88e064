"""`surefoot deploy`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from surefoot.app.api.deploy import deploy_policy
from surefoot.app.cli.parsing import parse
from surefoot.core.text import printable
from surefoot.deploy.runtime.limits import Limits


@dataclasses.dataclass(frozen=True)
class Deploy:
    """Drive a robot with an exported policy.

    This has never run on a real robot. Rehearse with --sim. Then hang the robot up, keep people
    clear of it, and hold the remote: every stop lets the robot sink.

    Read docs/tutorials/deploying.md first.
    """

    policy: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DIR|POLICY")]
    """A run directory, or an ONNX file."""
    to: Annotated[str, tyro.conf.arg(metavar="ROBOT")]
    """unitree-go2, unitree-g1, or a subclass of surefoot.Robot, as in my_robot.py:MyRobot."""
    interface: Annotated[str | None, tyro.conf.arg(metavar="NAME", help_behavior_hint="")] = None
    """The network interface that leads to a Unitree robot. It has no default."""
    domain: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """The DDS domain. None means 0, and 1 with --sim."""
    sim: bool = False
    """Start a simulated robot on loopback, and drive that."""
    release: bool = False
    """End the robot's own controller. A robot that stands will drop."""
    deadline: Annotated[float, tyro.conf.arg(metavar="SECONDS")] = Limits.deadline
    """Stop if a command is later than this, or a reading older."""
    max_tilt: Annotated[float | None, tyro.conf.arg(metavar="DEGREES")] = None
    """None means 50, plus the most that the policy's clip tilts."""
    log: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None
    """None means a new directory in `deployments`, beside the policy."""


def main(arguments: Sequence[str]) -> int:
    print(printable(str(deploy_policy(**vars(parse(Deploy, "deploy", arguments))))))
    return 0
