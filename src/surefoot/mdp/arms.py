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
    """Read an arm from a file, and infer its gripper, gains and workspace.

    Args:
        file: An MJCF, URDF or xacro file, or "menagerie:NAME".
        gripper: The joints that close the gripper, if Surefoot cannot infer them from the model.

    Returns:
        The arm, and the file for `Task.declare_files` to keep with a run.
    """
    arm, content = open_arm(file, gripper)
    return arm, KeptFile(KEPT_NAME, content)


@functools.cache
def embedded_arm(build: Callable[[], mujoco.MjSpec]) -> tuple[Arm, KeptFile]:
    """Return the same pair as `read_arm` for a function such as `panda.build`, with caching."""
    arm, content = arm_of_model(build())
    return arm, KeptFile(KEPT_NAME, content)


def arm_actions(arm: Arm) -> JointActions:
    """Return position control for the arm's joints and then the gripper's.

    The default pose is the arm's home pose, with the gripper open.
    """
    return JointActions(
        joints=arm.joints + arm.gripper, default_pose=arm.home + arm.opened, kp=arm.kp, kd=arm.kd
    )


def arm_scene(arm: Arm, timestep: float = 0.005) -> mujoco.MjSpec:
    """Build a scene of the arm on a floor, without motors, with the solver set for speed.

    The hand collides with geoms whose `contype` is 1 or 2. `timestep` is that of the physics, in s.
    """
    spec = arm.build()
    add_stage(spec)
    set_quick_solver(spec, timestep, tolerance=1e-5)
    return spec
