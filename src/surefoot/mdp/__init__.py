"""The toolkit from which tasks are made. The built-in tasks use nothing else.

The names in `__all__` are public. The modules that they come from are not.
"""

from surefoot.core.errors import InputError, require
from surefoot.core.options import require_positive, require_range, require_within
from surefoot.mdp.actions import Actions, JointActions
from surefoot.mdp.actuators import Motors, delayed
from surefoot.mdp.arms import arm_actions, arm_scene, embedded_arm, read_arm
from surefoot.mdp.body import Body, Joints
from surefoot.mdp.commands import CommandRanges, command_arrows, command_towards, tour_command
from surefoot.mdp.curriculum import Curriculum, StepStatistics, WorldCurriculum, ramp, survival
from surefoot.mdp.events import Push, sometimes
from surefoot.mdp.ground import Ground
from surefoot.mdp.height_scan import HeightScan
from surefoot.mdp.kinematics import Chain, ChainPose, solve_positive_definite
from surefoot.mdp.legged import (
    embedded_robot,
    legged_actions,
    legged_scene,
    onboard_sensors,
    read_robot,
    robot_of_model,
)
from surefoot.mdp.math import (
    closeness,
    flatten_terms,
    floored,
    heading_of,
    squared_norm,
    to_local,
    to_world,
    turned,
    uniform,
    uniforms,
)
from surefoot.mdp.obstacles import Obstacles
from surefoot.mdp.pixels import Pixels
from surefoot.mdp.randomization import Randomization, eased
from surefoot.mdp.recipe import Recipe
from surefoot.mdp.reference import Frame, Reference, read_clip
from surefoot.mdp.robot_task import RobotTask
from surefoot.mdp.sensors import MIRROR_ROTATION, MIRROR_VECTOR, Sensor
from surefoot.mdp.task import Controller, KeptFile, Steering, Symmetry, Task, Terms
from surefoot.mdp.terrain import Terrain
from surefoot.mdp.terrain_kinds import (
    Block,
    Boxes,
    Flat,
    Noise,
    Slopes,
    StairsDown,
    StairsUp,
    TerrainKind,
)
from surefoot.mdp.world import World
from surefoot.sim.clips.clip import Clip
from surefoot.sim.render.variation import Variation
from surefoot.sim.robots import fr3, g1, go1, go2, panda, so101
from surefoot.sim.robots.arms.arm import Arm
from surefoot.sim.robots.legged import LeggedRobot, mirror_matrix
from surefoot.sim.robots.scenery import add_camera, add_stage

__all__ = [
    "MIRROR_ROTATION",
    "MIRROR_VECTOR",
    "Actions",
    "Arm",
    "Block",
    "Body",
    "Boxes",
    "Chain",
    "ChainPose",
    "Clip",
    "CommandRanges",
    "Controller",
    "Curriculum",
    "Flat",
    "Frame",
    "Ground",
    "HeightScan",
    "InputError",
    "JointActions",
    "Joints",
    "KeptFile",
    "LeggedRobot",
    "Motors",
    "Noise",
    "Obstacles",
    "Pixels",
    "Push",
    "Randomization",
    "Recipe",
    "Reference",
    "RobotTask",
    "Sensor",
    "Slopes",
    "StairsDown",
    "StairsUp",
    "Steering",
    "StepStatistics",
    "Symmetry",
    "Task",
    "Terms",
    "Terrain",
    "TerrainKind",
    "Variation",
    "World",
    "WorldCurriculum",
    "add_camera",
    "add_stage",
    "arm_actions",
    "arm_scene",
    "closeness",
    "command_arrows",
    "command_towards",
    "delayed",
    "eased",
    "embedded_arm",
    "embedded_robot",
    "flatten_terms",
    "floored",
    "fr3",
    "g1",
    "go1",
    "go2",
    "heading_of",
    "legged_actions",
    "legged_scene",
    "mirror_matrix",
    "onboard_sensors",
    "panda",
    "ramp",
    "read_arm",
    "read_clip",
    "read_robot",
    "require",
    "require_positive",
    "require_range",
    "require_within",
    "robot_of_model",
    "so101",
    "solve_positive_definite",
    "sometimes",
    "squared_norm",
    "survival",
    "to_local",
    "to_world",
    "tour_command",
    "turned",
    "uniform",
    "uniforms",
]
