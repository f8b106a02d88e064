"""Plays one episode, and sets the scene for filming it."""

import functools
from typing import Any

import jax
import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.envs.adapters.brax.env import BraxEnv
from surefoot.envs.task_env import TaskEnv
from surefoot.jax_utils.programs import Program
from surefoot.mdp.scene import OVERVIEW, add_overview, allow_any_inertia, is_decoration
from surefoot.mdp.task import Task
from surefoot.rl.policies import Policy
from surefoot.sim.render.lenses import camera_id
from surefoot.viz.ghost import GHOST_RGBA, Ghost
from surefoot.viz.video.config import FRAMES_PER_SECOND, VideoConfig
from surefoot.viz.video.take import MARKER_RADIUS, MARKER_RGBA, Take

_UNTOUCHED: dict[str, Any] = {"castshadow": False, "contype": 0, "conaffinity": 0}


def record(env: TaskEnv, policy: Policy, video: VideoConfig) -> Take:
    """`env` has one world. The take ends with its episode."""
    task = env.task
    spec = task.build()
    add_overview(spec)
    camera_id(spec.compile(), video.camera)

    play = Program(functools.partial(_play, env), "least" if env._is_light else "full")
    play.prepare(policy, np.uint32(video.seed))
    parameters, steps = jax.device_get(play(policy, np.uint32(video.seed)))
    shown = _frames(steps, task.control_dt)

    rows = _simulated_rows(task, spec)
    extras = [_add_ghost(spec, shown["ghost"])] if "ghost" in shown else []
    extras.append(_add_markers(spec, shown["markers"]))
    position, quat, size = map(np.hstack, zip(*extras, strict=True))
    allow_any_inertia(spec)
    model = spec.compile()
    for name, value in parameters.items():
        if not name.startswith("opt."):
            getattr(model, name)[rows.get(name.partition("_")[0], slice(len(value)))] = value
    mujoco.mj_setConst(model, mujoco.MjData(model))  # or a camera that tracks a mass would drift
    own_sizes = np.tile(model.geom_size[: model.ngeom - size.shape[1]], (len(size), 1, 1))
    return Take(
        model=model,
        camera=video.camera,
        size=video.size,
        qpos=shown["qpos"],
        mocap_pos=np.hstack([shown.get("mocap_pos", position[:, :0]), position]),
        mocap_quat=np.hstack([shown.get("mocap_quat", quat[:, :0]), quat]),
        geom_size=np.hstack([own_sizes, size]),
        inset=_side_by_side(task, shown["pixels"]) if "pixels" in shown else None,
    )


def record_foreign(env: BraxEnv, policy: Policy, video: VideoConfig) -> Take:
    """A compiled model cannot gain a camera, so its own stand in for the overview."""
    require(env.cameras, "The environment's model has no camera to film it with. Add one.")
    assert env.model
    assert env.control_dt
    length = video.steps(env.control_dt, env.spec.episode_length)
    camera = video.camera
    if camera == OVERVIEW and camera not in env.cameras:
        camera = "track" if "track" in env.cameras else env.cameras[0]
    camera_id(env.model, camera)

    def step(carry: Any, _: None) -> tuple[Any, dict[str, jax.Array]]:
        state, observation, memory = carry
        action, memory = policy.act(observation, memory)
        state, transition, pose = env.step_and_pose(state, action)
        row = {name: rows[0] for name, rows in (pose | {"done": transition.done}).items()}
        return (state, transition.observation, memory), row

    def play() -> dict[str, jax.Array]:
        state, observation = env.reset(jax.random.key(video.seed))
        start = state, observation, policy.blank_memory(observation)
        return jax.lax.scan(step, start, length=length)[1]

    shown, rest = _frames(jax.device_get(jax.jit(play)()), env.control_dt), mujoco.MjData(env.model)
    still = {
        "mocap_pos": rest.mocap_pos,
        "mocap_quat": rest.mocap_quat,
        "geom_size": env.model.geom_size,
    }
    rows = {n: shown.get(n, np.tile(v, (len(shown["qpos"]), 1, 1))) for n, v in still.items()}
    return Take(env.model, camera, video.size, shown["qpos"], **rows, inset=None)


def _frames(steps: dict[str, np.ndarray], control_dt: float) -> dict[str, np.ndarray]:
    """The rows that fall on frames, up to the episode's end."""
    steps_per_frame = 1 / (control_dt * FRAMES_PER_SECOND)
    length = np.argmax(np.append(steps["done"][:-1], True)) + 1
    moments = np.arange(max(1, round(length / steps_per_frame))) * steps_per_frame + 1e-6
    return {name: rows[moments.astype(int)] for name, rows in steps.items()}


def _play(env: TaskEnv, policy: Policy, seed: jax.Array) -> tuple[Any, dict[str, jax.Array]]:
    def step(carry: Any, _: None) -> tuple[Any, dict[str, jax.Array]]:
        state, observation, memory = carry
        world = jax.tree.map(lambda leaf: leaf[0], state.episodes.world)
        row = {n: world.data[n] for n in ("qpos", "mocap_pos", "mocap_quat") if n in world.data}
        row["markers"] = env.task.draw_markers(world)
        if (ghost := env.task.draw_ghost(world)) is not None:
            row["ghost"] = ghost
        if "pixels" in observation:
            row["pixels"] = observation["pixels"][0, ..., : env.task.pixels.frame_shape[2]]
        action, memory = policy.act(observation, memory)
        state, transition = env.step(state, action, restart=False)
        return (state, transition.observation, memory), row | {"done": transition.done[0]}

    state, observation = env.reset(jax.random.key(seed))
    start = state, observation, policy.blank_memory(observation)
    parameters = jax.tree.map(lambda leaf: leaf[0], state.episodes.world.parameters)
    return parameters, jax.lax.scan(step, start, length=env.spec.episode_length)[1]


def _simulated_rows(task: Task, spec: mujoco.MjSpec) -> dict[str, list[int]]:
    """Where the simulated model's geoms and cameras are in the compiled, whole scene."""
    cameras = {task.model.camera(index).name for index in range(task.model.ncam)}
    return {
        "geom": [geom.id for geom in spec.geoms if task.pixels.cameras or not is_decoration(geom)],
        "cam": [camera.id for camera in spec.cameras if camera.name in cameras],
    }


def _add_ghost(spec: mujoco.MjSpec, poses: np.ndarray) -> tuple[np.ndarray, ...]:
    """Add a mocap body for each of its shapes. Returns their places, turns and sizes by frame."""
    ghost = Ghost(spec.copy().compile())
    for kind, size in zip(ghost.types, ghost.sizes, strict=True):
        spec.worldbody.add_body(mocap=True).add_geom(
            type=mujoco.mjtGeom(kind), size=size, rgba=GHOST_RGBA, **_UNTOUCHED
        )
    places, matrices = map(np.array, zip(*map(ghost.placed, poses), strict=True))
    quats = np.zeros((*places.shape[:2], 4))
    for index in np.ndindex(places.shape[:2]):
        mujoco.mju_mat2Quat(quats[index], matrices[index])
    return places, quats, np.broadcast_to(ghost.sizes, places.shape)


def _add_markers(spec: mujoco.MjSpec, segments: np.ndarray) -> tuple[np.ndarray, ...]:
    """Add a mocap capsule for each line segment. Returns their places, turns and sizes by frame."""
    starts, ends = np.moveaxis(segments.astype(float), 2, 0)
    spec.compiler.discardvisual = False
    for _ in range(starts.shape[1]):
        spec.worldbody.add_body(mocap=True).add_geom(
            type=mujoco.mjtGeom.mjGEOM_CAPSULE,
            size=(MARKER_RADIUS, MARKER_RADIUS, 0),
            rgba=MARKER_RGBA,
            **_UNTOUCHED,
        )
    lengths = np.linalg.norm(ends - starts, axis=-1)
    quats = np.zeros((*lengths.shape, 4))
    for index in np.ndindex(lengths.shape):
        mujoco.mju_quatZ2Vec(quats[index], ends[index] - starts[index])
    radii = np.where(lengths > 0, MARKER_RADIUS, 0)
    return (starts + ends) / 2, quats, np.stack([radii, lengths / 2, radii], axis=-1) + 1e-6


def _side_by_side(task: Task, frames: np.ndarray) -> np.ndarray:
    images = np.concatenate(np.split(frames, len(task.pixels.cameras), axis=3), axis=2)
    return np.broadcast_to(images, (*images.shape[:3], 3))
