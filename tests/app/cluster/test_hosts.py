"""Real processes that train together, on loopback alone."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import (
    PUCK_NAME,
    SMALL_FLAGS,
    UPDATE,
    assert_same_run,
    command,
    start,
    wait_until,
    worker_of,
)

import surefoot
from surefoot.app.cluster import slurm
from surefoot.app.cluster.meeting import meet
from surefoot.core.files import read_records
from surefoot.worker.joining import own_gpus

TRAIN = ["train", PUCK_NAME, *SMALL_FLAGS, "--checkpoint.seconds", 0]
# The hosts' programs would then record different lines of source, which hangs jax 0.12.
AS_FOR_USERS = {"JAX_INCLUDE_FULL_TRACEBACKS_IN_LOCATIONS": "1"}
TARGET = 14  # It starts at 6, and levels off at about 15.


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def hosts(address):
    """Starts a host for each command line."""
    with contextlib.ExitStack() as stack:

        def start_all(*lines, environments=({}, {})):
            processes = []
            for host, (line, extra) in enumerate(zip(lines, environments, strict=True)):
                flags = "--coordinator", address, "--hosts", len(lines), "--host", host
                environment = os.environ | AS_FOR_USERS | extra
                processes.append(stack.enter_context(start(*line, *flags, env=environment)))
                stack.callback(processes[-1].kill)
            return processes

        yield start_all


def endings(processes):
    errors = [process.communicate(timeout=400)[1] for process in processes]
    return [process.returncode for process in processes], errors


def passes(run, step):
    return lambda: any(line["step"] >= step for line in read_records(run / "metrics.jsonl"))


@pytest.mark.slow
def test_two_hosts_learn_survive_the_kill_of_either_and_resume_as_one(hosts, tmp_path):
    run, line = tmp_path / "run", [*TRAIN, "--steps", 60 * UPDATE, "--out"]
    # The second is given another directory, to show that it neither reads nor writes one.
    processes = hosts([*line, run], [*line, tmp_path / "unused"])
    for victim, updates in ((1, 10), (0, 30)):
        wait_until(passes(run, updates * UPDATE), processes[0])
        worker_of(processes[victim]).kill()
    statuses, errors = endings(processes)

    assert statuses == [0, 0], errors
    assert not (tmp_path / "unused").exists()
    assert [each["kind"] for each in surefoot.Run(run).incidents] == ["host-lost", "killed"]
    assert surefoot.Run(run).metrics[-1]["eval/best_return"] > TARGET

    assert command(*line, tmp_path / "calm", "--devices", 2).returncode == 0
    assert_same_run(run, tmp_path / "calm")
    alone = surefoot.resume(run, steps=65 * UPDATE, quiet=True).metrics
    assert [each["step"] for each in alone] == [UPDATE * count for count in range(1, 66)]
    assert alone[-1]["eval/return"] > TARGET


def test_a_refusal_on_the_first_host_reaches_the_other(hosts, tmp_path):
    (tmp_path / "config.json").touch()
    line = [*TRAIN, "--out", tmp_path, "--join-timeout", 10_000]
    statuses, errors = endings(hosts(line, line))
    assert statuses == [2, 2]
    assert f"Host 0 gave up: {tmp_path} already holds a run" in errors[1]


def test_two_hosts_train_and_their_traffic_stays_off_a_proxy(hosts, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as proxy:  # which never answers
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        variables = dict.fromkeys(("https_proxy", "http_proxy"), url) | {"no_proxy": ""}
        line = [*TRAIN, "--steps", UPDATE, "--out", tmp_path, "--max-restarts", 0]
        statuses, errors = endings(hosts(line, line, environments=[variables] * 2))
        assert statuses == [0, 0], errors
        assert not select.select([proxy], [], [], 0)[0]


@pytest.mark.slow
def test_a_signal_to_one_host_stops_both_and_a_replay_comes_back_to_both(hosts, tmp_path):
    line = ["train", PUCK_NAME, "--algo", "sac", "--no-video", "--out", tmp_path / "run"]
    processes = hosts(line, line)
    wait_until(passes(tmp_path / "run", 1200), processes[0])
    processes[1].send_signal(signal.SIGTERM)
    statuses, errors = endings(processes)
    assert statuses == [143, 143], errors

    steps = surefoot.Run(tmp_path / "run").metrics[-1]["step"] + 480
    again = ["resume", tmp_path / "run", "--steps", steps]
    statuses, errors = endings(hosts(again, again))
    assert statuses == [0, 0], errors
    assert command(*line[:-1], tmp_path / "calm", "--steps", steps, "--devices", 2).returncode == 0
    assert_same_run(tmp_path / "run", tmp_path / "calm")


@pytest.mark.slow
def test_each_host_puts_an_mjx_model_on_its_own_device(hosts, tmp_path, playground):
    line = ["train", "brax_envs:Slider", *SMALL_FLAGS, "--steps", 1, "--out", tmp_path / "run"]
    line += ["--physics", "mjx"]
    statuses, errors = endings(hosts(line, line))
    assert statuses == [0, 0], errors


def test_hosts_with_different_configs_are_told_the_difference(hosts, tmp_path):
    line = [*TRAIN, "--out", tmp_path / "run"]
    statuses, errors = endings(hosts(line, [*line, "--seed", 7]))
    assert statuses == [2, 2]
    assert all("Host 1 differs from host 0: seed is 7 there and 0 on" in text for text in errors)
    assert not (tmp_path / "run").exists()


def test_hosts_with_different_versions_are_told_the_difference(hosts, tmp_path):
    (metadata := tmp_path / "optax-0.2.99.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: optax\nVersion: 0.2.99\n")
    line = [*TRAIN, "--out", tmp_path / "run"]
    statuses, errors = endings(hosts(line, line, environments=({}, {"PYTHONPATH": str(tmp_path)})))
    assert statuses == [2, 2]
    assert all("optax is 0.2.99 there" in text for text in errors)


def test_a_coordinator_that_never_answers_is_named(address):
    flags = "--coordinator", address, "--hosts", 2, "--host", 1, "--join-timeout", 1
    result = command(*TRAIN, *flags)
    assert result.returncode == 1
    assert f"The coordinator at {address} gave no answer within 1 s" in result.stderr
    assert "Traceback" not in result.stderr


def meeting(address, *seats, timeout=30):
    def attend(seat):
        host, hosts = seat
        cluster = surefoot.Cluster(
            coordinator=address, hosts=hosts, host=host, join_timeout=timeout
        )
        return meet(cluster, "test", {"from": host})

    with ThreadPoolExecutor(len(seats)) as pool:
        futures = [pool.submit(attend, seat) for seat in seats]
    return [str(future.exception() or future.result()) for future in futures]


def test_the_first_host_names_those_that_never_came(address):
    assert "Host 1, 2 of 3 did not join within 1 s" in meeting(address, (0, 3), timeout=1)[0]


def test_hosts_that_count_each_other_differently_are_told_so(address):
    assert all("--hosts is 3 there and 2" in text for text in meeting(address, (0, 2), (1, 3)))


def test_a_port_that_something_else_holds_is_named_by_both_sides(address):
    with socket.create_server(("127.0.0.1", int(address.partition(":")[2]))):
        first, second = meeting(address, (0, 2), (1, 2), timeout=1)
    assert "cannot listen on port" in first
    assert "gave no answer within 1 s (timed out)" in second


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"coordinator": "node:7000"}, "go together"),
        ({"hosts": 2}, "go together"),
        ({"coordinator": "node", "hosts": 2, "host": 0}, "NAME:PORT"),
        ({"coordinator": "node:70000", "hosts": 2, "host": 0}, "NAME:PORT"),
        ({"coordinator": "node:7000", "hosts": 2, "host": 2}, "counts from 0"),
        ({"devices": 0}, "from 1 to 256"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(surefoot.InputError, match=message):
        surefoot.Cluster(**settings)


def test_hosts_that_see_the_same_gpus_divide_them():
    four = list("0123")
    cards = [{"seat": seat} for seat in (["a", four], ["b", four], ["a", four], ["c", []])]
    clusters = (surefoot.Cluster(coordinator="a:1", hosts=4, host=host) for host in range(4))
    assert [own_gpus(each, cards) for each in clusters] == [[0, 1], [0, 1, 2, 3], [2, 3], None]


@pytest.mark.parametrize(
    ("nodes", "first"),
    [
        ("a1", "a1"),
        ("a1,b[2-3]", "a1"),
        ("gpu[03-05,09],cpu1", "gpu03"),
        ("r[1,2]n[07-9]", "r1n07"),
    ],
)
def test_the_coordinator_is_a_steps_first_node(nodes, first):
    assert slurm.first_node(nodes) == first


def test_a_task_that_the_others_never_join_trains_alone_and_waits_only_once(monkeypatch):
    step = {
        "STEP_NUM_TASKS": 2,
        "PROCID": 0,
        "STEP_NUM_NODES": 1,
        "STEP_ID": 1,
        "JOB_ID": os.getpid(),
    }
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    cluster, notes = surefoot.Cluster(join_timeout=1), []
    assert all(slurm.with_slurm(cluster, "run", "", notes.append) == cluster for _ in range(2))
    assert ["Waiting" in note for note in notes] == [True, False]


SRUN = """#!/bin/bash
export SLURM_STEP_NUM_TASKS=2 SLURM_STEP_NUM_NODES=1 SLURM_STEP_ID=0
for task in 0 1; do SLURM_PROCID=$task "$@" & tasks+=($!); done
echo "${tasks[@]}" > tasks
echo "${SRUN_CPUS_PER_TASK:-1}" > cpus
for task in "${tasks[@]}"; do wait "$task" || status=$?; done
exit "${status:-0}"
"""


@pytest.fixture
def scheduler(tmp_path):
    """The environment of a job under stand-ins for SLURM's commands, with two tasks on one node."""
    for name, text in (("srun", SRUN), ("scontrol", '#!/bin/sh\necho "$@" > asked\n')):
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    tests = str(Path(__file__).parents[2])
    job = {"SLURM_JOB_ID": str(os.getpid()), "SLURM_CPUS_PER_TASK": "16"}
    return os.environ | job | {"PATH": path, "PYTHONPATH": tests}


@pytest.mark.slow
def test_the_sbatch_example_starts_with_no_flags_requeues_and_resumes(scheduler, tmp_path):
    script = Path(__file__).parents[3] / "examples/train.sbatch"
    run, flags = tmp_path / "run", [*map(str, TRAIN[1:]), "--steps", str(60 * UPDATE)]
    job = {"args": ["bash", script, run, *flags], "cwd": tmp_path, "env": scheduler, "text": True}
    with subprocess.Popen(**job, stderr=subprocess.PIPE) as first:
        wait_until(passes(run, 3 * UPDATE), first)
        for task in (tmp_path / "tasks").read_text().split():
            os.kill(int(task), signal.SIGTERM)
        assert "on 2 devices" in first.communicate(timeout=400)[1]
    assert (tmp_path / "asked").read_text() == f"requeue {os.getpid()}\n"
    assert (tmp_path / "cpus").read_text() == "16\n"

    second = subprocess.run(**job, capture_output=True, timeout=400)
    assert second.returncode == 0, second.stderr
    assert "Resuming at step" in second.stderr
    assert len(surefoot.Run(run).metrics) == 60


@pytest.mark.slow
def test_the_tasks_of_a_sweep_train_apart(scheduler, tmp_path):
    line = f"surefoot {' '.join(map(str, TRAIN))} --steps {UPDATE} --out run$SLURM_PROCID"
    subprocess.run(["srun", "bash", "-c", line], cwd=tmp_path, env=scheduler, check=True)
    assert all((tmp_path / name / "policy.onnx").exists() for name in ("run0", "run1"))
