"""Scenes for the renderer's tests, and MuJoCo's own pictures of them."""

import os
import subprocess
import sys

import jax
import mujoco
import numpy as np

import surefoot

SIZE = (50, 38)  # no multiple of the tile


def stacked(sources, names):
    return {name: np.stack([getattr(source, name) for source in sources]) for name in names}


def snapshot(model, camera, size=(32, 32), parameters=None, **options):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    renderer = surefoot.Renderer(model, camera, size, **options)
    images = jax.jit(renderer)(stacked([data], renderer.fields), parameters)
    return jax.tree.map(lambda array: np.asarray(array[0, 0]), images)


def mujoco_rays(model, data, name, size=SIZE):
    camera, (width, height) = model.camera(name), size
    flat = model.cam_projection[camera.id] == mujoco.mjtProjection.mjPROJ_ORTHOGRAPHIC
    pixel = (camera.fovy[0] if flat else 2 * np.tan(np.radians(camera.fovy[0]) / 2)) / height
    right, up, back = data.camera(name).xmat.reshape(3, 3).T
    depth, geom = np.zeros((height, width)), np.zeros((height, width, 1), np.int32)
    shown = np.uint8([1, 1, 1, 0, 0, 0])
    for row, column in np.ndindex(height, width):
        offset = pixel * ((column + 0.5 - width / 2) * right - (row + 0.5 - height / 2) * up)
        origin, direction = data.camera(name).xpos + flat * offset, (not flat) * offset - back
        depth[row, column] = mujoco.mj_ray(
            model, data, origin, direction, shown, True, -1, geom[row, column]
        )
    return np.where(depth < 0, np.inf, depth), geom[..., 0]


OVERHEAD = """
<mujoco>
  <visual><headlight active="0"/></visual>
  <asset>{assets}</asset>
  <worldbody>
    <light type="directional" dir="1 0 -1" diffuse="1 1 1" specular="0 0 0"/>
    <camera name="top" pos="0 0 5" projection="orthographic" fovy="4"/>
    <camera name="slant" pos="2 -3 2" xyaxes="3 2 0 -1 1.5 3"/>
    <camera name="fish" projection="fisheye"/>
    {geoms}
  </worldbody>
</mujoco>
"""


def overhead(geoms, assets=""):
    return mujoco.MjModel.from_xml_string(OVERHEAD.format(geoms=geoms, assets=assets))


WITH_OPENGL = """
import sys, mujoco, numpy
model = mujoco.MjModel.from_binary_path(sys.argv[1])
data = mujoco.MjData(model)
mujoco.mj_forward(model, data)
with mujoco.Renderer(model, model.vis.global_.offheight, model.vis.global_.offwidth) as renderer:
    renderer.update_scene(data, "eye")
    numpy.save(sys.argv[2], renderer.render())
"""


def by_opengl(model, backend, folder):
    files = folder / "model.mjb", folder / "frame.npy"
    mujoco.mj_saveModel(model, os.fspath(files[0]))
    environment = os.environ | {"MUJOCO_GL": backend}
    subprocess.run([sys.executable, "-c", WITH_OPENGL, *files], env=environment, check=True)
    return np.load(files[1])
