"""A robot as the walking task has it, drawn standing."""

import io

import jax
import matplotlib.image
import mujoco
import numpy as np

from surefoot.mdp.body import Body
from surefoot.mdp.ground import Ground
from surefoot.mdp.legged import legged_actions, legged_scene
from surefoot.mdp.scene import OVERVIEW, add_overview
from surefoot.sim.render.renderer import Renderer
from surefoot.sim.robots.legged import LeggedRobot


def standing_scene(robot: LeggedRobot) -> tuple[mujoco.MjModel, mujoco.MjData, Body]:
    spec, actions = legged_scene(robot, Ground()), legged_actions(robot)
    actions.add_motors(spec)
    add_overview(spec)
    model = spec.compile()
    data, body = mujoco.MjData(model), Body(robot, actions, model)
    data.qpos[2] = body.standing_height
    robot.set_default_pose(data)
    mujoco.mj_forward(model, data)
    return model, data, body


def draw(robot: LeggedRobot) -> bytes:
    """A PNG."""
    model, data, _ = standing_scene(robot)
    renderer = Renderer(model, OVERVIEW, (640, 480), shadows=True, samples=2)
    pose = {name: np.array([getattr(data, name)], np.float32) for name in renderer.fields}
    image = io.BytesIO()
    matplotlib.image.imsave(image, np.asarray(jax.jit(renderer)(pose).rgb[0, 0]), format="png")
    return image.getvalue()
