"""The job that makes a video."""

import dataclasses

import jax

from surefoot.base.errors import InputError
from surefoot.base.layout import RunDirectory
from surefoot.base.options import override
from surefoot.deliver.video.config import VideoConfig
from surefoot.deliver.video.filming import make_video
from surefoot.deliver.video.recording import record
from surefoot.envs.gym_task import GymTask
from surefoot.envs.task_env import TaskEnv
from surefoot.recipes.lookup import TaskLike
from surefoot.runs.assembly import open_policy
from surefoot.runs.config import open_config
from surefoot.worker.runtime import notice, phase, use_compilation_cache


def film(directory: RunDirectory, task: TaskLike | None, video: VideoConfig) -> None:
    phase("filming")
    jax.config.update("jax_platforms", "cpu")  # one world is no work for a card, which may be busy
    use_compilation_cache()
    _, config = open_config(directory, task)
    if isinstance(config.task, GymTask):
        raise InputError(
            "Surefoot films only its own tasks. For a Gymnasium environment, run policy.onnx "
            "inside gymnasium.wrappers.RecordVideo."
        )
    steps = video.steps(config.task.control_dt, config.task.episode_length)
    lasting = override(config.task, {"episode_length": max(steps, config.task.episode_length)})
    config = dataclasses.replace(config, task=lasting._for_video())
    env, policy, _ = open_policy(directory, config, time_limit=steps)
    assert isinstance(env, TaskEnv)
    renderer = make_video(record(env, policy, video), video, on_alive=lambda: phase("filming"))
    notice(f"Filmed {video.file} with {renderer}.")
