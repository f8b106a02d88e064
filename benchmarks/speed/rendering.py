"""Frames a second at 64 x 64, beside MuJoCo Warp's renderer on the CPU, on the same scenes."""

import os
import tempfile
from pathlib import Path

import jax
import mujoco
import mujoco_menagerie
import numpy as np

import surefoot
from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import json_from, kept
from benchmarks.harness.peers import SCRIPTS, install, versions_in
from benchmarks.peers.render_timing import SIZE, WORLDS, timed
from surefoot import mdp

SCENES = {"CartpoleBalance": "fixed", "Go1Walk": "overview", "MenageriePanda": "overview"}
PEER = ["mujoco==4.2.0", "mujoco-mjx[warp]==4.2.0"]


def poses(task: str, camera: str, worlds: int) -> tuple[mujoco.MjModel, dict[str, np.ndarray]]:
    """Worlds after half a second of random actions."""
    options = {"task.pixels.cameras": camera, "task.pixels.proprioception": "all"}
    env = surefoot.load(task, worlds=worlds, physics="native", options=options)
    state, _ = jax.jit(env.reset)(jax.random.key(0))
    step, rng = jax.jit(env.step), np.random.default_rng(0)
    for _ in range(round(0.5 / env.task.control_dt)):
        state, _ = step(state, np.float32(rng.uniform(-1, 1, (worlds, env.spec.action_size))))
    return env.task.model, state.episodes.world.data


def panda_poses(worlds: int) -> tuple[mujoco.MjModel, dict[str, np.ndarray]]:
    """Menagerie's scene, with its meshes and its textured floor, in poses around its home."""
    folder = mujoco_menagerie.get("franka_emika_panda").xml().parent
    spec = mujoco.MjSpec.from_file(os.fspath(folder / "mjx_single_cube.xml"))
    mdp.add_camera(spec.worldbody, "overview", (1.3, -1, 0.8), (0.3, 0, 0.33), fovy=38)
    model, rng = spec.compile(), np.random.default_rng(0)
    data, rows = mujoco.MjData(model), []
    for _ in range(worlds):
        data.qpos[:] = model.key("home").qpos
        data.qpos[:7] += rng.uniform(-0.3, 0.3, 7)
        mujoco.mj_fwdKinematics(model, data)
        rows.append({n: np.float32(getattr(data, n)) for n in ("qpos", *surefoot.Renderer.fields)})
    return model, jax.tree.map(lambda *arrays: jax.device_put(np.stack(arrays)), *rows)


def agreement(model: mujoco.MjModel, camera: str, qpos: np.ndarray) -> float:
    """The share of pixels with the geom that `mj_ray` finds, and its depth within 1 mm."""
    renderer, data, shares = surefoot.Renderer(model, camera, SIZE), mujoco.MjData(model), []
    draw, (width, height) = jax.jit(renderer), SIZE
    pixel = 2 * np.tan(np.radians(model.camera(camera).fovy[0]) / 2) / height
    shown, geom = np.uint8([1, 1, 1, 0, 0, 0]), np.zeros(1, np.int32)
    for data.qpos[:] in qpos[:8]:
        mujoco.mj_fwdKinematics(model, data)
        _, depths, geoms = jax.device_get(
            draw({n: getattr(data, n)[None] for n in renderer.fields})
        )
        eye = data.camera(camera)
        for row, column in np.ndindex(height, width):
            way = pixel * (column + 0.5 - width / 2), pixel * (height / 2 - row - 0.5), -1
            depth = mujoco.mj_ray(
                model, data, eye.xpos, eye.xmat.reshape(3, 3) @ way, shown, 1, -1, geom
            )
            is_near = depth < 0 or abs(depth - depths[0, 0, row, column]) < 1e-3
            shares.append(is_near and geom[0] == geoms[0, 0, row, column])
    return round(float(np.mean(shares)), 4)


def ours(model: mujoco.MjModel, camera: str, data: dict, shadows: bool) -> dict[str, float]:
    renderer = surefoot.Renderer(model, camera, SIZE, shadows=shadows)
    draw = jax.jit(lambda data: renderer(data).rgb)
    return timed(lambda: draw(data).block_until_ready(), len(data["qpos"]))


def on_warp(model: mujoco.MjModel, camera: str, qpos: np.ndarray) -> Row:
    python = install(kept("warp"), *PEER)
    with tempfile.TemporaryDirectory() as scratch:
        files = Path(scratch, "model.mjb"), Path(scratch, "qpos.npy")
        mujoco.mj_saveModel(model, os.fspath(files[0]))
        np.save(files[1], qpos)
        figures = json_from(python, SCRIPTS / "render_warp.py", *files, camera)
    return figures | {"peers": versions_in(python, "warp-lang", "mujoco-mjx")}


@benchmark(scene=tuple(SCENES))
def rendering(scene: str) -> Row:
    camera = SCENES[scene]
    model, data = panda_poses(WORLDS) if scene == "MenageriePanda" else poses(scene, camera, WORLDS)
    plain, qpos = ours(model, camera, data, shadows=False), np.asarray(data["qpos"])
    warp = on_warp(model, camera, qpos)
    ratio = plain["frames_per_second"] / warp["frames_per_second"]
    return plain | {
        "with_shadows": ours(model, camera, data, shadows=True)["frames_per_second"],
        "agreement": agreement(model, camera, qpos),
        "warp": warp["frames_per_second"],
        "ratio": round(ratio, 1),
        "ratio_per_core": round(ratio * warp["cores_used"] / plain["cores_used"], 1),
        "peers": warp["peers"],
    }
