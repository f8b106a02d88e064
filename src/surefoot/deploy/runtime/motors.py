"""The one way to the motors. Once it is stopped, only damping gets through."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType

import numpy as np

from surefoot.deploy.runtime.limits import SafetyStop
from surefoot.deploy.runtime.robot import MotorCommand, Robot

# Those that do not end or suspend a process, and those that no handler in Python can act on.
_UNHANDLED = {"SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGINFO", "SIGPIPE", "SIGXFSZ"}
_UNHANDLED |= {"SIGKILL", "SIGSTOP", "SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL"}
_WATCH_SECONDS = 0.004
DAMPING_SECONDS = 1.5


class Signalled(SafetyStop):
    def __init__(self, number: int) -> None:
        super().__init__(f"this process got {signal.Signals(number).name}")
        self.exit_status = 128 + number


def damping(robot: Robot) -> MotorCommand:
    zeros = np.zeros(len(robot.joint_names))
    return MotorCommand(zeros, zeros, zeros + np.asarray(robot.damping))


class Motors:
    def __init__(self, robot: Robot, deadline: float) -> None:
        self._robot, self._deadline, self.damping = robot, deadline, damping(robot)
        self._sending, self._sent_at = threading.Lock(), robot.now()
        self._loop_seen_at, self.is_damped, self.has_hung = self._sent_at, True, False
        self.cause: BaseException | None = None
        """The first reason to stop."""

    def stop(self, cause: BaseException) -> None:
        self.cause = self.cause or cause

    def check_deadline(self) -> None:
        if (gap := self._robot.now() - self._sent_at) > self._deadline:
            self.stop(SafetyStop(f"no command went out for {1000 * gap:.0f} ms, past the deadline"))

    def send(self, command: MotorCommand) -> None:
        self._loop_seen_at = self._robot.now()
        self._send(command)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Meanwhile any signal stops the motors, and so does a loop that hangs."""

        def is_stuck() -> bool:
            return self._robot.now() - self._loop_seen_at > self._deadline + DAMPING_SECONDS

        def on_signal(number: int, _: FrameType | None) -> None:
            self.stop(Signalled(number))
            if is_stuck():
                self._loop_seen_at = self._robot.now()
                raise SafetyStop("the loop was stuck")

        def watch() -> None:
            while not done.wait(_WATCH_SECONDS):
                self.check_deadline()
                if self.cause and self._robot.now() - self._loop_seen_at > _WATCH_SECONDS:
                    with contextlib.suppress(Exception):  # `is_damped` tells of a failure
                        self._send(self.damping)
                if is_stuck():  # a signal breaks into most calls that block
                    self.has_hung = True
                    signal.pthread_kill(loop_thread, signal.SIGINT)

        loop_thread = threading.get_ident()
        done = threading.Event()
        handled = [each for each in signal.Signals if each.name not in _UNHANDLED]
        before = {each: signal.signal(each, on_signal) for each in handled}
        self._sent_at = self._loop_seen_at = self._robot.now()
        watchdog = threading.Thread(target=watch, name="watchdog", daemon=True)
        watchdog.start()
        try:
            yield
        finally:
            done.set()
            watchdog.join(DAMPING_SECONDS)
            for each, handler in before.items():
                signal.signal(each, signal.SIG_DFL if handler is None else handler)

    def _send(self, command: MotorCommand) -> None:
        if not self._sending.acquire(timeout=self._deadline):
            return  # the other thread is stuck in the robot's `send`
        try:
            self.check_deadline()
            command = self.damping if self.cause else command
            self.is_damped &= command is self.damping
            self._robot.send(command)
            self._sent_at, self.is_damped = self._robot.now(), command is self.damping
        finally:
            self._sending.release()
