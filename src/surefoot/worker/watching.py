"""The jobs that show a run's policy: in a video, or live."""

import contextlib
import dataclasses

import jax

from surefoot.core.errors import InputError, SurefootError, require
from surefoot.core.run_directory import CheckpointName, RunDirectory
from surefoot.envs.adapters.brax.env import BraxEnv
from surefoot.envs.task_env import TaskEnv
from surefoot.mdp.task import Task
from surefoot.tasks.locomotion.walking import Walking
from surefoot.training.checkpoints import load_policy
from surefoot.training.config import RunConfig
from surefoot.training.lookup import TaskLike
from surefoot.training.setup import open_policy
from surefoot.training.stored_config import open_config
from surefoot.viz.live.session import Session
from surefoot.viz.video.config import VideoConfig
from surefoot.viz.video.filming import make_video
from surefoot.viz.video.recording import record, record_foreign
from surefoot.viz.video.take import Take
from surefoot.worker.runtime import notice, phase, use_compilation_cache


def film(
    directory: RunDirectory,
    task: TaskLike | None,
    video: VideoConfig,
    checkpoint: CheckpointName = "best",
    terrain: str | None = None,
    height: float | None = None,
) -> None:
    phase("filming")
    take = _take(directory, _open(directory, task, terrain, height), video, checkpoint)
    notice(f"Filmed {video.file} with {make_video(take, video, lambda: phase('filming'))}.")


def play(
    directory: RunDirectory,
    task: TaskLike | None,
    seed: int,
    port: int | None,
    checkpoint: CheckpointName = "best",
    terrain: str | None = None,
    height: float | None = None,
) -> None:
    from surefoot.viz.live.viewer import show  # it loads a GUI's libraries

    phase("compiling")
    config = _open(directory, task, terrain, height)
    config = dataclasses.replace(config, task=config.factory.for_showing(None))
    env, policy, step = open_policy(directory, config, checkpoint=checkpoint)
    assert isinstance(env, TaskEnv | BraxEnv)
    model = env.task.build().compile() if isinstance(env, TaskEnv) else env.model
    require(model, "The environment has no MuJoCo model to show.")
    session = Session(env, policy, seed)

    def follow() -> str:
        nonlocal step
        phase("playing")
        with contextlib.suppress(SurefootError):  # the run may have been moved
            session.policy, latest = load_policy(directory, policy, checkpoint)
            if latest != step:
                notice(f"Now playing the policy from step {(step := latest):,}.")
        return f"The policy from step {step:,}"

    show(session, model, port=port, say=notice, refresh=follow)


def _open(
    directory: RunDirectory, task: TaskLike | None, terrain: str | None, height: float | None
) -> RunConfig:
    jax.config.update("jax_platforms", "cpu")  # one world is no work for a card, which may be busy
    use_compilation_cache()
    config = open_config(directory, task)[1]
    if terrain is None:
        return config
    if not isinstance(walking := config.task, Walking):
        raise InputError(f"{type(walking).__name__} is no walking task. Leave out --terrain.")
    tile = walking.ground.terrain.one_tile(terrain, height)
    ground = dataclasses.replace(walking.ground, roughness=0.0, terrain=tile)
    walking = dataclasses.replace(walking, ground=ground, body_collisions=True)
    return dataclasses.replace(config, task=walking)


def _take(
    directory: RunDirectory, config: RunConfig, video: VideoConfig, checkpoint: CheckpointName
) -> Take:
    task = config.task
    steps = 0
    if isinstance(task, Task):
        video = dataclasses.replace(video, seconds=video.seconds or task.declare_video_seconds())
        steps = video.steps(task.control_dt, task.episode_length)
    config = dataclasses.replace(config, task=config.factory.for_showing(steps))
    env, policy, _ = open_policy(directory, config, steps or None, checkpoint)
    if isinstance(env, TaskEnv):
        return record(env, policy, video)
    assert isinstance(env, BraxEnv)
    return record_foreign(env, policy, video)
