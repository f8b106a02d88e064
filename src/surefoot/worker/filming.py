"""The job that makes a video."""

import dataclasses

import jax

from surefoot.base.errors import InputError
from surefoot.base.layout import RunDirectory
from surefoot.base.options import override
from surefoot.deliver.video.config import VideoConfig
from surefoot.deliver.video.filming import make_video
from surefoot.deliver.video.recording import record, record_foreign
from surefoot.deliver.video.take import Take
from surefoot.envs.brax.env import BraxEnv
from surefoot.envs.gym_task import GymTask
from surefoot.envs.task_env import TaskEnv
from surefoot.recipes.lookup import TaskLike
from surefoot.runs.assembly import open_policy
from surefoot.runs.config import RunConfig, open_config
from surefoot.tasks.task import Task
from surefoot.worker.runtime import notice, phase, use_compilation_cache


def film(directory: RunDirectory, task: TaskLike | None, video: VideoConfig) -> None:
    phase("filming")
    jax.config.update("jax_platforms", "cpu")  # one world is no work for a card, which may be busy
    use_compilation_cache()
    _, config = open_config(directory, task)
    if isinstance(config.task, GymTask):
        raise InputError(
            "Surefoot cannot film a Gymnasium environment. Run policy.onnx "
            "inside gymnasium.wrappers.RecordVideo."
        )
    renderer = make_video(_take(directory, config, video), video, lambda: phase("filming"))
    notice(f"Filmed {video.file} with {renderer}.")


def _take(directory: RunDirectory, config: RunConfig, video: VideoConfig) -> Take:
    steps = None
    if isinstance(task := config.task, Task):
        steps = video.steps(task.control_dt, task.episode_length)
        lasting = override(task, {"episode_length": max(steps, task.episode_length)})
        config = dataclasses.replace(config, task=lasting._for_video())
    env, policy, _ = open_policy(directory, config, time_limit=steps)
    if isinstance(env, TaskEnv):
        return record(env, policy, video)
    assert isinstance(env, BraxEnv)
    return record_foreign(env, policy, video)
