"""The processes that run beside a deployment, and end when their standard input does."""

import os
import subprocess
import sys

from surefoot.core.errors import InputError, SurefootError

READY = "ready"
# The sentinel is told the one before each stiff command, and the other after each passive one.
STIFF, PASSIVE = b"s", b"p"
_LAST_SECONDS = 10


class Helper:
    """It has a session of its own, so that Ctrl-C leaves it for the deployment to end."""

    def __init__(self, module: str, *arguments: object) -> None:
        self._name = module
        line = [sys.executable, "-m", f"surefoot.deploy.unitree.{module}", *map(str, arguments)]
        self.process = subprocess.Popen(
            line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, start_new_session=True
        )
        assert self.process.stdin
        os.set_blocking(self.process.stdin.fileno(), False)

    def wait_until_ready(self) -> None:
        """Its first line is READY, or the reason why it refuses."""
        assert self.process.stdout
        if not (line := self.process.stdout.readline().decode().strip()):
            raise SurefootError(f"The {self._name} failed to start, for the reason above.")
        if line != READY:
            raise InputError(line)

    def tell(self, text: bytes) -> bool:
        """Whether it is still there. This never waits for it."""
        assert self.process.stdin
        try:
            return self.process.stdin.write(text) is not None
        except BrokenPipeError:
            return False

    def close(self) -> None:
        with self.process:
            try:
                self.process.communicate(timeout=_LAST_SECONDS)
            except subprocess.TimeoutExpired:
                self.process.kill()
