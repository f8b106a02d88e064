"""What the operator asks for, by the keyboard or by the robot's remote."""

import contextlib
import math
import os
import re
import select
import termios
import tty
from collections.abc import Iterator

import numpy as np

from surefoot.deploy.runtime.limits import SafetyStop
from surefoot.deploy.runtime.robot import Remote

_BUTTONS = {"u": "stand", "g": "start", " ": "stop"}
_STEERING = {"w": (0, 1), "s": (0, -1), "a": (1, 1), "d": (1, -1), "q": (2, 1), "e": (2, -1)}
_KEY_STEP = 0.1  # of a stick's travel
_DEAD_ZONE = 0.1
_REPEAT_SECONDS = 0.8  # a key that is held down repeats sooner than this
# An arrow key sends letters, which are not meant as those keys.
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|O?.)")


@contextlib.contextmanager
def keys_one_by_one(descriptor: int) -> Iterator[None]:
    """A terminal's keys arrive without Enter, and those that were typed before are dropped."""
    if not os.isatty(descriptor):
        yield
        return
    before = termios.tcgetattr(descriptor)
    tty.setcbreak(descriptor, termios.TCSAFLUSH)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # the terminal may have hung up
            termios.tcsetattr(descriptor, termios.TCSAFLUSH, before)


class Controls:
    def __init__(self, keyboard: int | None) -> None:
        self._keyboard, self._is_first_poll = keyboard, True
        self._typed_at = dict.fromkeys(_BUTTONS, -math.inf)
        # A button that is held from the beginning was not pressed on purpose.
        self._held = {"stand", "start"}
        self._sticks, self._typed = np.zeros(3), np.zeros(3)

    def poll(self, remote: Remote, now: float) -> set[str]:
        """The buttons that were pressed since the last poll: "stand", "start" or "stop"."""
        held = {name for name in _BUTTONS.values() if getattr(remote, name)}
        pressed, self._held = held - self._held, held
        self._sticks = np.array([remote.forward, remote.left, remote.turn_left], float)
        if not np.isfinite(self._sticks).all():
            raise SafetyStop("the remote's sticks read NaN or infinity")
        self._sticks[np.abs(self._sticks) < _DEAD_ZONE] = 0
        for key in self._keys():
            if key in _BUTTONS:
                is_fresh = not self._is_first_poll and now - self._typed_at[key] > _REPEAT_SECONDS
                self._typed_at[key] = now
                if is_fresh or _BUTTONS[key] == "stop":
                    pressed.add(_BUTTONS[key])
            elif key in _STEERING:
                axis, sign = _STEERING[key]
                self._typed[axis] = np.clip(round(self._typed[axis] + sign * _KEY_STEP, 2), -1, 1)
            elif key == "x":
                self.halt()
        if self._sticks.any():
            self.halt()
        self._is_first_poll = False
        return pressed

    def halt(self) -> None:
        """Forget the command that was typed."""
        self._typed = np.zeros(3)

    def command(self, ranges: np.ndarray) -> np.ndarray:
        """Full travel is the most that the policy was trained for, in that direction."""
        travel = np.clip(self._sticks + self._typed, -1, 1)
        reach = np.where(travel > 0, ranges[1], -ranges[0]).clip(0)
        return travel * reach + 0.0

    def _keys(self) -> str:
        if self._keyboard is None or not select.select([self._keyboard], [], [], 0)[0]:
            return ""
        if not (typed := os.read(self._keyboard, 1024)):
            if not self._is_first_poll:
                raise SafetyStop("the keyboard's input has ended")
            self._keyboard = None  # as for a service, which has only the remote
        return _ESCAPE_SEQUENCE.sub("", typed.decode(errors="replace")).lower()
