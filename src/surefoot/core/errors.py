"""The errors that users meet. Each message names the cause and the fix."""

import difflib
from collections.abc import Iterable


class SurefootError(Exception):
    """The base of Surefoot's errors. The message explains the failure without a traceback."""

    exit_status = 1


class InputError(SurefootError, ValueError):
    """An argument, option, file or task that the user gave cannot work."""

    exit_status = 2


class Busy(InputError):
    """Another process is writing there."""


class Displaced(SurefootError):
    """The folder that this process was writing to is no longer its own."""


class Diverged(SurefootError):
    """The numbers of a training stopped meaning anything."""


class Unstable(Diverged, InputError):
    """They did so from the start, so the settings are to blame."""


class Overflow(Exception):
    """The warp engine ran out of room. The guard knows this message, and restarts with more."""

    def __init__(self, doublings: int) -> None:
        super().__init__(
            "Warp's contact buffers are too small for this task. Multiply --contact-room by "
            f"{2**doublings}."
        )
        self.doublings = doublings


class Stopped(Exception):
    """A signal ended the work early, and the work is saved."""


def unknown_name(
    what: str, name: str, valid: Iterable[str], *, list_all: bool = False
) -> InputError:
    """The error for a misspelt name: the nearest valid ones, or all of them if none is near."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, n=3)
    if nearest and not list_all:
        hint = f"Did you mean {' or '.join(by_lower_case[near] for near in nearest)}?"
    elif by_lower_case:
        hint = f"Choose from: {', '.join(by_lower_case.values())}."
    else:
        hint = "There are none to choose from."
    return InputError(f"Unknown {what} {name!r}. {hint}")


def require(condition: object, message: str) -> None:
    """Raise `InputError` with the message unless the condition is true."""
    if not condition:
        raise InputError(message)
