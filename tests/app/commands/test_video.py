"""Filming, at the end of a run and by `surefoot play`."""

import os
import shutil
import signal
from pathlib import Path

import imageio_ffmpeg
import jax
import mujoco
import numpy as np
import pytest
from support import SMALL_FLAGS, UPDATE, command, start

import surefoot
from surefoot.core.run_directory import RunDirectory
from surefoot.mdp.commands import command_arrows
from surefoot.mdp.scene import add_overview
from surefoot.training.setup import open_policy
from surefoot.training.stored_config import open_config
from surefoot.viz.video.config import VideoConfig
from surefoot.viz.video.recording import record

GO1 = Path(__file__).parents[2] / "stored" / "format-1" / "Go1Walk"
FILMED = [flag for flag in SMALL_FLAGS if flag != "--no-video"]


def frames(path):
    reader = imageio_ffmpeg.read_frames(path)
    width, height = next(reader)["size"]
    return np.stack([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in reader])


def orange(images):
    red, green, blue = np.moveaxis(images.astype(int), -1, 0)
    return (red > green + 40) & (green > blue + 20)


@pytest.mark.slow
def test_a_pixel_run_learns_and_ends_with_a_video_though_opengl_is_broken(tmp_path):
    cameras = ["--task.pixels.cameras", "side", "overview", "--task.pixels.size", 16, 16]
    flags = [*FILMED, *cameras, "--task.pixels.grey", "true", "--steps", 60 * UPDATE]
    environment = os.environ | {"MUJOCO_GL": "no-such-thing"}
    result = command("train", "support:LitPuck", *flags, "--out", tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr

    first, *_, last = (m for m in surefoot.Run(tmp_path).metrics if "eval/return" in m)
    assert last["eval/distance"] < first["eval/distance"] / 2
    assert last["ppo/state_loss"] < 0.7
    video = frames(tmp_path / "rollout.mp4")
    assert video.shape == (25, 360, 640, 3)
    assert video[:, 14:130, 14:130].max() > 100  # what the policy sees
    assert np.abs(video[0].astype(int) - video[-1]).max() > 50


@pytest.fixture
def finished(tmp_path):
    """A run with nothing left to do but export and film."""
    return shutil.copytree(GO1.with_name("CartpoleBalance"), tmp_path / "run")


@pytest.mark.slow
def test_a_failure_to_film_does_not_fail_the_run(finished):
    environment = os.environ | {"IMAGEIO_FFMPEG_EXE": "/bin/false", "MUJOCO_GL": "disable"}
    result = command("resume", finished, env=environment)
    assert result.returncode == 0
    assert "The run is complete, but filming it failed. FFmpeg" in result.stderr
    assert Path(result.stdout.splitlines()[-1]).stat().st_size
    assert not list(finished.glob("*rollout*"))


@pytest.mark.slow
def test_ctrl_c_while_filming_says_that_the_run_is_complete(finished):
    with start("resume", finished) as process:
        assert "filming\n" in iter(process.stderr.readline, "")
        os.killpg(process.pid, signal.SIGINT)
        assert f"The run is complete, in {finished}." in process.stderr.read()
    assert process.returncode == 130


@pytest.fixture(scope="module")
def ray_cast(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "my walk.GIF"
    flags = ["--seconds", 0.4, "--size", 161, 121, "--renderer", "jax", "--seed", 1]
    result = command("play", GO1, "--video", path, *flags)
    assert result.stdout == f"{path}\n", result.stderr
    return frames(path)


@pytest.mark.slow
def test_play_makes_a_gif_that_shows_the_command(ray_cast):
    assert ray_cast.shape == (10, 121, 161, 3)
    assert orange(ray_cast).sum(axis=(1, 2)).min() > 5


@pytest.mark.slow
def test_opengl_films_the_same_scene(ray_cast, opengl, tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", opengl)
    options = {"seconds": 0.4, "size": (161, 121), "seed": 1, "quiet": True}
    video = frames(surefoot.play(GO1, video=tmp_path / "a.mp4", renderer="opengl", **options))
    assert np.abs(video[:, :121, :161].astype(int) - ray_cast).mean() < 10


def test_the_camera_keeps_up_with_a_robot_whose_masses_are_randomized():
    directory = RunDirectory(GO1)
    env, policy, _ = open_policy(directory, open_config(directory)[1], time_limit=4)
    take = record(env, policy, VideoConfig(Path("a.mp4")))
    assert take.model.body("trunk").mass != env.task.model.body("trunk").mass
    take.qpos[1] = take.qpos[0]
    take.qpos[1, 0] += 10
    near, far = (data.camera("overview").xpos - data.body("trunk").xpos for data in take.poses())
    np.testing.assert_allclose(far, near, atol=1e-4)


ARM = '<body><joint name="j"/><geom type="capsule" fromto="0 0 0 .5 0 0" size=".03"/></body>'
CUBE = '<body pos=".4 .2 0"><freejoint/><geom type="box" size=".02 .02 .02"/></body>'


@pytest.mark.parametrize(
    ("bodies", "motor", "follows"),
    [
        (CUBE + ARM, 'jointinparent="j"', False),
        (
            '<body pos="0 0 1"><joint name="j" type="slide"/><geom size=".2"/></body>',
            'joint="j"',
            True,
        ),
        (
            '<body pos="3 0 1" euler="20 0 90"><freejoint align="true"/><site name="s"/>'
            '<geom type="box" size=".1 .3 .2" pos=".2 0 0" euler="0 30 0"/></body>',
            'site="s" gear="0 0 1"',
            True,
        ),
    ],
    ids=["arm with a loose cube", "slider", "drone"],
)
def test_any_scene_gets_a_camera_that_frames_its_robot(bodies, motor, follows):
    spec = mujoco.MjSpec.from_string(
        f'<mujoco><worldbody><geom type="plane" size="50 50 1"/>{bodies}</worldbody>'
        f"<actuator><motor {motor}/></actuator></mujoco>"
    )
    add_overview(spec)
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    seen = (data.geom_xpos[1:] - data.cam_xpos) @ data.cam_xmat.reshape(3, 3)
    assert (np.abs(seen[:, :2]) < -0.41 * seen[:, 2:]).all()
    assert -seen[-1, 2] < 10 * model.geom_rbound[-1]
    assert bool(model.cam_mode[0]) == follows


def test_an_unknown_camera_lists_the_valid_ones(tmp_path):
    result = command("play", GO1, "--video", tmp_path / "a.mp4", "--camera", "heads")
    assert result.returncode == 2
    assert "Choose from: head, overview." in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"file": Path("a.avi")}, ".mp4 or .gif"),
        ({"size": (640, 100_000)}, "from 16 to 4,096"),
        ({"file": Path(__file__, "a.mp4")}, "cannot be written"),
        ({"seconds": 100}, "can last at most 86.8 s"),
        ({"seconds": -1}, "seconds must be from"),
    ],
)
def test_an_impossible_video_is_refused(options, message):
    with pytest.raises(surefoot.InputError, match=message):
        VideoConfig(**{"file": Path("a.gif")} | options)


def test_the_arrows_point_the_way_of_the_command_from_where_the_robot_faces():
    facing_y = np.float32([1, 2, 0.5, 0.5**0.5, 0, 0, 0.5**0.5])
    draw = jax.jit(command_arrows, static_argnums=2)
    shaft, _, _, first_of_arc, *_ = draw(np.float32([1, 0.5, 1]), facing_y, 1.0)
    np.testing.assert_allclose(shaft[1] - shaft[0], [-0.8, 1.6, 0], atol=1e-5)
    assert first_of_arc[1, 0] < first_of_arc[0, 0]  # to the left
    standing = draw(np.zeros(3, np.float32), facing_y, 1.0)
    np.testing.assert_array_equal(standing[:, 0], standing[:, 1])
