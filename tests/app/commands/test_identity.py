"""A run is never mixed up with another, with other code, or with a second writer."""

import errno
import fcntl
import importlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import (
    PUCK_NAME,
    SMALL_FLAGS,
    UPDATE,
    command,
    family,
    start,
    wait_until,
)

import surefoot
from surefoot.app.api.foreign_code import announce_code
from surefoot.core import kept_modules
from surefoot.core.errors import Busy, Displaced
from surefoot.core.files import append_record, write_atomically
from surefoot.core.run_directory import RunDirectory

TESTS = Path(__file__).parents[2]
TASK = """
import multiprocessing  # which gives the worker's own module a second name
from support import Puck
from parts import pay

class Paid(Puck):
    def reward(self, world, action):
        return super().reward(world, action) | {"pay": pay.AMOUNT}
"""


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def paid(tmp_path_factory):
    """A run whose task imports a module, which has since been edited."""
    folder = tmp_path_factory.mktemp("paid")
    (folder / "parts").mkdir()
    for name, text in {"task": TASK, "parts/__init__": "", "parts/pay": "AMOUNT = 1.0"}.items():
        (folder / f"{name}.py").write_text(text)
    flags = *SMALL_FLAGS, "--steps", 2 * UPDATE, "--out", folder / "run"
    result = command("train", f"{folder}/task.py:Paid", *flags)
    assert result.returncode == 0, result.stderr
    (folder / "parts/pay.py").write_text("AMOUNT = 100.0")
    return folder / "run"


@pytest.mark.slow
def test_a_module_that_is_edited_does_not_reach_the_resumed_run(paid, tmp_path):
    run = shutil.copytree(paid, tmp_path / "run")
    told = command("resume", run, "--steps", 4 * UPDATE).stderr
    assert "pay.py has changed. This run keeps to its own copy" in told
    kept = {path.stem for path in (run / "modules").glob("*.py")}
    assert kept == {"parts", "parts.pay", "support"}
    assert "Warning" not in told  # it was made here
    assert [line["reward/pay"] for line in surefoot.Run(run).metrics] == [1] * 4


def test_copies_are_imported_apart_from_the_callers_own_modules(tmp_path, monkeypatch):
    """The package has no __init__.py, and in the end no folder either."""
    (tmp_path / "bare").mkdir()
    (file := tmp_path / "bare/value.py").write_text("X = 'edited'")
    kept_modules.keep(
        run := RunDirectory(tmp_path / "run"), {"bare.value": (str(file), b"X = 'kept'")}
    )
    monkeypatch.syspath_prepend(tmp_path)
    own = importlib.import_module("bare.value")
    shutil.rmtree(tmp_path / "bare")
    with kept_modules.importing_copies(run):
        assert importlib.import_module("bare.value").X == "kept"
    assert sys.modules.pop("bare").value is sys.modules.pop("bare.value") is own


def test_opening_a_run_in_this_process_leaves_no_copy_among_its_modules(paid):
    assert surefoot.Run(paid).policy(np.zeros(2)).shape == (1,)
    assert "parts.pay" not in sys.modules


def test_a_strangers_code_is_announced_before_it_runs_and_never_runs_with_no_code(paid, tmp_path):
    run, ran = shutil.copytree(paid, tmp_path / "run"), tmp_path / "ran"
    with (run / "modules/parts.pay.py").open("a") as file:
        file.write(f"\nopen({str(ran)!r}, 'w'); print('IT RAN'); raise ValueError")
    for words in (["eval"], ["export"], ["resume"], ["play", "--video", tmp_path / "a.gif"]):
        result = command(*words, run, "--no-code")
        assert (result.returncode, "--no-code rules out" in result.stderr) == (2, True)
    assert command("report", run).returncode == 0
    assert not ran.exists()
    told = command("eval", run).stderr
    assert 0 <= told.index("executes its Python code") < told.index("IT RAN")


def test_a_run_of_a_built_in_task_needs_no_code(capsys):
    announce_code(RunDirectory(TESTS / "stored/format-1/Go1Walk"), no_code=True)
    assert not capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("is_replaced", [True, False])
def test_a_suspended_run_that_was_moved_writes_nothing_at_its_old_path(is_replaced, paid, tmp_path):
    old, moved = tmp_path / "run", tmp_path / "moved"
    flags = *SMALL_FLAGS, "--steps", 10**7, "--checkpoint.seconds", 0
    with start("train", PUCK_NAME, *flags, "--out", old) as first:
        wait_until(lambda: len(list(old.glob("checkpoints/step*"))) >= 2, first)
        members = [psutil.Process(first.pid), *family(first)]
        for member in members:
            member.suspend()
        wait_until(lambda: all(m.status() == psutil.STATUS_STOPPED for m in members), first)
        old.rename(moved)
        if is_replaced:
            shutil.copytree(paid, old)
        before = contents(old)
        for member in members:
            member.resume()
        told = first.communicate(timeout=200)[1]
    assert (first.returncode, "was moved, deleted or taken over" in told) == (1, True), told
    assert "Traceback" not in told
    assert (contents(old), old.exists()) == (before, is_replaced)


@pytest.fixture
def no_locks(monkeypatch):
    """A stand-in for a file system without locks."""

    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)


HOLDS = """
import errno, fcntl, sys
from surefoot.core.files import append_record
from surefoot.core.run_directory import RunDirectory
def refuse(*_): raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock, run = refuse, RunDirectory(sys.argv[1])
with run.sole_writer():
    print(flush=True)
    input()
"""


def test_without_locks_a_second_writer_is_refused_until_the_first_has_died(no_locks, tmp_path):
    pipes, said = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, []
    with subprocess.Popen([sys.executable, "-c", HOLDS, tmp_path], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(Busy, match=f"{first.pid} on "), RunDirectory(tmp_path).sole_writer():
            pass
        first.send_signal(signal.SIGKILL)
    with RunDirectory(tmp_path).sole_writer(said.append):
        assert "has no locks" in said[0]


def test_without_locks_a_silent_writer_elsewhere_is_replaced_and_then_stopped(no_locks, tmp_path):
    run, token = RunDirectory(tmp_path), tmp_path / ".writer"
    token.write_text("elsewhere 1 token")
    with pytest.raises(Busy, match="1 on elsewhere"), run.sole_writer():
        pass
    os.utime(token, (0, 0))
    with run.sole_writer():
        append_record(run.metrics, {"step": 1})
        token.write_text("elsewhere 2 token")
        with pytest.raises(Displaced):
            append_record(run.metrics, {"step": 2})
        with pytest.raises(Displaced):
            write_atomically(run.best, b"")
    assert run.metrics.read_text() == '{"step": 1}\n'
    assert token.read_text() == "elsewhere 2 token"
