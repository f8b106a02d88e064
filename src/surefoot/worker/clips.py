"""The job that shows a motion clip before any training."""

import math

import numpy as np

from surefoot.core.files import Record
from surefoot.mdp.legged import embedded_robot, read_robot
from surefoot.sim.clips.clip import Clip, Puppet
from surefoot.sim.clips.flaws import find_flaws
from surefoot.sim.clips.opening import as_mended, as_recorded
from surefoot.sim.robots import g1
from surefoot.viz import portrait
from surefoot.viz.video.config import FRAMES_PER_SECOND, VideoConfig
from surefoot.viz.video.filming import make_video
from surefoot.viz.video.take import Take
from surefoot.worker.runtime import notice, phase, use_compilation_cache


def inspect(clip: str, robot: str | None, fps: float | None, video: VideoConfig | None) -> Record:
    puppet = Puppet((read_robot(robot) if robot else embedded_robot(g1.build))[0])
    recorded = as_recorded(clip, puppet, fps)
    ready = as_mended(clip, recorded, puppet)
    flaws = zip(find_flaws(recorded, puppet), find_flaws(ready, puppet), strict=True)
    findings = [
        {
            "what": found.what,
            "frames": found.frames.tolist(),
            "worst": found.worst if found.frames.size else None,
            "frames_after_mending": left.frames.tolist(),
        }
        for found, left in flaws
    ]
    if video:
        _film(ready, puppet, video)
    return {
        "frames": len(ready.qpos),
        "fps": ready.fps,
        "seconds": ready.seconds,
        "notes": list(ready.notes),
        "findings": findings,
        "video": video and str(video.file),
    }


def _film(clip: Clip, puppet: Puppet, video: VideoConfig) -> None:
    use_compilation_cache()
    phase("filming")
    seconds = min(clip.seconds, video.seconds or math.inf)
    if seconds < clip.seconds:
        notice(f"The video has the first {seconds:g} s. --seconds gives more.")
    qpos = clip.at(np.arange(0, seconds, 1 / FRAMES_PER_SECOND))
    model, _, _ = portrait.standing_scene(puppet.robot)
    take = Take(
        model=model,
        camera=video.camera,
        size=video.size,
        qpos=qpos,
        mocap_pos=np.zeros((len(qpos), 0, 3)),
        mocap_quat=np.zeros((len(qpos), 0, 4)),
        geom_size=np.tile(model.geom_size, (len(qpos), 1, 1)),
        inset=None,
    )
    make_video(take, video, lambda: phase("filming"))
