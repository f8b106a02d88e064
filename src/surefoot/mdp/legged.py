"""From a description of a legged robot to its scene, its sensors and its actions."""

import functools
from collections.abc import Callable

import mujoco

from surefoot.mdp.actions import JointActions
from surefoot.mdp.actuators import Motors
from surefoot.mdp.body import Body
from surefoot.mdp.collisions import add_body_collisions
from surefoot.mdp.ground import Ground
from surefoot.mdp.randomization import Randomization
from surefoot.mdp.scene import set_quick_solver
from surefoot.mdp.sensors import MIRROR_ROTATION, MIRROR_VECTOR, Sensor
from surefoot.mdp.task import KeptFile
from surefoot.sim.robots.legged import LeggedRobot, foot_of, mirror_matrix
from surefoot.sim.robots.reading.inference import infer
from surefoot.sim.robots.reading.opening import as_stored, open_robot
from surefoot.sim.robots.reading.sheet import Sheet
from surefoot.sim.robots.reading.source import source_of
from surefoot.sim.robots.scenery import add_stage


def read_robot(file: str) -> tuple[LeggedRobot, KeptFile]:
    """Read a legged robot from a file, and infer its feet, gains and standing pose.

    Args:
        file: An MJCF or URDF file, "menagerie:NAME", or a robot sheet.

    Returns:
        The robot, and the file for `Task.declare_files` to keep with a run.
    """
    robot, source = open_robot(file)
    return robot, KeptFile("robot.json", as_stored(robot, source))


def robot_of_model(spec: mujoco.MjSpec) -> tuple[LeggedRobot, KeptFile]:
    """Infer a legged robot from an `MjSpec`, and return the same pair as `read_robot`."""
    robot = infer(source_of(spec), Sheet()).robot
    return robot, KeptFile("robot.json", as_stored(robot, ""))


@functools.cache
def embedded_robot(build: Callable[[], mujoco.MjSpec]) -> tuple[LeggedRobot, KeptFile]:
    """Call `robot_of_model` on the result of a function such as `g1.build`, with caching."""
    return robot_of_model(build())


def legged_actions(robot: LeggedRobot) -> JointActions:
    """Return position control for a legged robot's joints, with the robot's gains and mirror.

    Wheels take a speed, and held joints keep their default pose.
    """
    joints = robot.motor_names()
    return JointActions(
        joints=joints,
        scale=tuple(
            robot.wheel_speed if index in robot.wheels else robot.action_scale
            for index in range(len(joints))
        ),
        default_pose=robot.default_pose,
        kp=robot.kp,
        kd=robot.kd,
        held=tuple(joints[index] for index in robot.held),
        wheels=tuple(joints[index] for index in robot.wheels),
        mirror=None if robot.mirror is None else mirror_matrix(robot.mirror),
    )


def onboard_sensors(body: Body, motors: Motors, varied: Randomization) -> dict[str, Sensor]:
    """Return the noisy joint encoders and IMU: `joint_pos`, `joint_vel`, `gyro` and `gravity`.

    Args:
        body: The robot in the compiled scene.
        motors: The motor model, whose `zero_offset` is the bias of `joint_pos`.
        varied: The randomization, whose `gyro_bias` and `tilt_bias` are the biases of the IMU.
    """
    joints, matrix = len(body.joint_names), body.mirror
    twins = None if matrix is None else lambda values: values @ matrix
    tilt_bias = varied.tilt_bias, varied.tilt_bias, 0
    return {
        "joint_pos": Sensor(
            joints, body.joint_pos, noise=0.015, bias=motors.zero_offset, mirror=twins
        ),
        "joint_vel": Sensor(joints, body.joint_vel, noise=0.7, mirror=twins),
        "gyro": Sensor(3, body.gyro, noise=0.15, bias=varied.gyro_bias, mirror=MIRROR_ROTATION),
        "gravity": Sensor(3, body.gravity, noise=0.03, bias=tilt_bias, mirror=MIRROR_VECTOR),
    }


def legged_scene(
    robot: LeggedRobot, ground: Ground, timestep: float = 0.01, *, whole_body: bool = False
) -> mujoco.MjSpec:
    """Build a scene of the robot on the ground, without motors, with the solver set for speed.

    Args:
        robot: The robot.
        ground: The floor, bumps or terrain under the robot.
        timestep: The time step of the physics, in s. The default is coarse, since physics takes
            most of a run's time. Implicit integration keeps the motors stable.
        whole_body: Whether every link collides. Otherwise, only the feet collide.
    """
    spec = robot.build()
    if whole_body:
        add_body_collisions(spec, robot)
    ground.shape(spec, add_stage(spec))
    for joint in spec.joints[1:]:
        # Slight beside a motor's torque, yet a constraint on every joint: a fifth of the time.
        joint.frictionloss = 0
    for geom in spec.geoms:
        if foot_of(geom.name) in robot.feet:
            geom.condim = 3
        if ground.roughness:
            geom.margin = 0  # MJX has none for height fields
    set_quick_solver(spec, timestep, tolerance=1e-4)
    return spec
