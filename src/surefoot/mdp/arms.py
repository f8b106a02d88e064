"""From a description of an arm to its scene and its actions."""

import functools
from collections.abc import Callable

import mujoco

from surefoot.mdp.actions import JointActions
from surefoot.mdp.scene import set_quick_solver
from surefoot.mdp.task import KeptFile
from surefoot.sim.robots.arms.arm import Arm
from surefoot.sim.robots.arms.opening import KEPT_NAME, arm_of_model, open_arm
from surefoot.sim.robots.scenery import add_stage


def read_arm(file: str, gripper: tuple[str, ...] = ()) -> tuple[Arm, KeptFile]:
    """The arm in a file or in Menagerie, and the form in which a run keeps it.

    Args:
        gripper: The joints that close the gripper, where they cannot be told from the model.
    """
    arm, content = open_arm(file, gripper)
    return arm, KeptFile(KEPT_NAME, content)


@functools.cache
def embedded_arm(build: Callable[[], mujoco.MjSpec]) -> tuple[Arm, KeptFile]:
    """As `read_arm`, for a function such as `panda.build`, whose arm is worked out once."""
    arm, content = arm_of_model(build())
    return arm, KeptFile(KEPT_NAME, content)


def arm_actions(arm: Arm) -> JointActions:
    """The arm's servos and then the gripper's. The default pose is at home, and open."""
    return JointActions(
        joints=arm.joints + arm.gripper, default_pose=arm.home + arm.opened, kp=arm.kp, kd=arm.kd
    )


def arm_scene(arm: Arm, timestep: float = 0.005) -> mujoco.MjSpec:
    """The arm on a floor, without motors. Its hand meets geoms whose `contype` is 1 or 2."""
    spec = arm.build()
    add_stage(spec)
    set_quick_solver(spec, timestep, tolerance=1e-5)
    return spec
