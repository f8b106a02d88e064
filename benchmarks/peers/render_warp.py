"""MuJoCo Warp's frames a second on the CPU. Runs in the peer's environment."""

import json
import sys

import mujoco
import numpy as np
import warp
from mujoco.mjx.third_party import mujoco_warp
from render_timing import SIZE, WORLDS, timed

model_file, qpos_file, camera = sys.argv[1:]
warp.set_device("cpu")
host = mujoco.MjModel.from_binary_path(model_file)
model, data = mujoco_warp.put_model(host), mujoco_warp.make_data(host, nworld=WORLDS)
data.qpos.assign(np.load(qpos_file))
for stage in (mujoco_warp.kinematics, mujoco_warp.com_pos, mujoco_warp.camlight):
    stage(model, data)
context = mujoco_warp.create_render_context(
    host,
    WORLDS,
    SIZE,
    render_rgb=True,
    render_depth=False,
    cam_active=[camera],
    render_skybox=True,
    enable_emission=False,
)


def draw() -> None:
    mujoco_warp.refit_bvh(model, data, context)
    mujoco_warp.render(model, data, context)
    warp.synchronize()


figures = timed(draw, WORLDS)
first, second = context.rgb_data.numpy()[:2]
assert (first != second).mean() > 0.005, "the frames do not show the robot"
print(json.dumps(figures))
