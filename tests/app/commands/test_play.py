"""Steering a policy, in this process and in a real browser."""

import dataclasses
import re
import shutil
import signal
import socket
from concurrent import futures
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import command, start, worker_of

import surefoot
from surefoot.core.run_directory import RunDirectory
from surefoot.training import tensor_files
from surefoot.training.setup import open_policy
from surefoot.training.stored_config import open_config
from surefoot.viz.live.session import Session

STORED = Path(__file__).parents[2] / "stored"


def session_of(name):
    directory = RunDirectory(STORED / name)
    _, config = open_config(directory)
    env, policy, _ = open_policy(
        directory, dataclasses.replace(config, task=config.task.adapted_for_play())
    )
    return Session(env, policy, seed=0)


def travel(session, steps):
    places = [session.step()["qpos"][:2] for _ in range(steps)]
    return places[-1] - places[0]


@pytest.mark.slow
def test_a_walking_robot_stands_obeys_and_is_pushed():
    session = session_of("walking-go1")
    travel(session, 50)
    assert np.abs(travel(session, 50)).max() < 0.02
    session.obey("push")
    assert np.abs(travel(session, 10)).max() > 0.03
    session.obey("restart")
    for _ in range(9):
        session.obey("forward")
    assert session.command.tolist() == [1.2, 0, 0]
    assert travel(session, 100)[0] > 1.5
    session.obey("stop")
    assert not session.command.any()


def test_a_task_without_a_joystick_can_only_be_pushed():
    assert session_of("format-1/Fr3Reach").orders == ("push", "restart")


def line_with(words, process):
    return next(line for line in process.stderr if words in line)


@pytest.mark.slow
def test_a_browser_on_loopback_steers_the_robot_and_sees_new_policies(page, tmp_path):
    run = RunDirectory(shutil.copytree(STORED / "walking-go1", tmp_path / "run"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        busy = command("play", run.path, "--viewer", "browser", "--port", port)
    assert (busy.returncode, f"Port {port} is in use" in busy.stderr) == (2, True)

    with start("play", run.path, "--viewer", "browser", "--port", port) as process:
        pool = futures.ThreadPoolExecutor(1)
        try:
            page.set_viewport_size({"width": 480, "height": 320})
            page.goto(re.search(r"http://\S+", line_with("Open", process))[0])
            sockets = worker_of(process).net_connections()
            assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}

            steered = pool.submit(line_with, "Forward +", process)
            for _ in range(200):  # until the page has loaded
                page.keyboard.press("w", delay=300)
                if futures.wait([steered], 0.3).done:
                    break
            assert "Forward +0.30 m/s" in steered.result(0)

            policy, notes = tensor_files.load(run.best)
            tensor_files.save(run.best, policy, notes | {"step": 12345})
            assert "step 12,345" in line_with("Now playing", process)
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"viewer": "desktop"}, "Use --viewer browser"),
        ({"seconds": 3}, "Add --video"),
        ({"port": 70_000}, "from 0 to 65535"),
    ],
)
def test_what_cannot_work_is_refused(settings, message, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(surefoot.InputError, match=message):
        surefoot.play(STORED / "walking-go1", **settings)
