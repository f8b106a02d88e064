"""Writes the log and the terminal from a thread, so that neither can hold up the motors."""

import contextlib
import datetime
import itertools
import json
import queue
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

from surefoot.core.deployment_log import DeploymentLog
from surefoot.core.errors import InputError, require
from surefoot.core.files import Record
from surefoot.core.run_directory import FORMAT_VERSION
from surefoot.core.text import printable

_LAST_WRITES_SECONDS = 5.0


def new_log(policy: Path, directory: Path | None) -> DeploymentLog:
    """By default it is named by the time, in `deployments` beside the policy."""
    if directory:
        require(not DeploymentLog(directory).exists(), f"{directory} has a log. Name a new --log.")
        require(
            not (directory / "policy.onnx").exists(),
            f"{directory} has a policy.onnx, which the log would replace. Name a new --log.",
        )
        return DeploymentLog(directory)
    first = policy.parent / "deployments" / datetime.datetime.now().strftime("%Y-%m-%d-%H%M%S")
    later = (Path(f"{first}-{number}") for number in itertools.count(2))
    return DeploymentLog(next(p for p in itertools.chain([first], later) if not p.exists()))


class Recorder:
    def __init__(self, events: TextIO, steps: TextIO, *, quiet: bool) -> None:
        self._events, self._steps, self._quiet = events, steps, quiet
        self.chores: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()

    def event(self, **record: Any) -> None:
        self.chores.put(lambda: self._write(self._events, record))

    def step(self, **record: Any) -> None:
        self.chores.put(lambda: self._write(self._steps, record))

    def say(self, text: str) -> None:
        if not self._quiet:
            self.chores.put(lambda: print(printable(text), file=sys.stderr, flush=True))

    def work(self) -> None:
        for chore in iter(self.chores.get, None):
            with contextlib.suppress(OSError):  # the terminal may have hung up
                chore()

    def _write(self, file: TextIO, record: Record) -> None:
        if file.closed:
            return
        try:
            print(json.dumps(record, default=_rounded), file=file, flush=True)
        except OSError as error:  # a full disk is no reason to drop a robot
            self.say(f"Warning: {file.name} ends here: {error.strerror}.")
            file.close()


@contextlib.contextmanager
def recording(
    log: DeploymentLog, policy: Path, about: Record, *, quiet: bool
) -> Iterator[Recorder]:
    with contextlib.ExitStack() as stack:
        try:
            log.path.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(policy, log.policy)
            files = [stack.enter_context(path.open("x")) for path in (log.events, log.steps)]
        except OSError as error:
            raise InputError(
                f"Cannot write in {log.path}: {error.strerror}. Name a --log."
            ) from None
        recorder = Recorder(*files, quiet=quiet)
        recorder.event(format_version=FORMAT_VERSION, **about)
        writer = threading.Thread(target=recorder.work, name="recorder", daemon=True)
        writer.start()
        stack.callback(writer.join, _LAST_WRITES_SECONDS)
        stack.callback(recorder.chores.put, None)
        yield recorder


def _rounded(array: Any) -> Any:
    return array.astype(float).round(4).tolist()
