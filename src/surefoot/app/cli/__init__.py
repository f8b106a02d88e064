"""The `surefoot` command. Each subcommand is a module here with `main(arguments) -> int`."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence

from surefoot.core.errors import SurefootError, unknown_name
from surefoot.core.text import printable

COMMANDS = {
    "train": "Train a policy and export the best one",
    "resume": "Continue a run from its last checkpoint",
    "eval": "Score a run's best policy",
    "play": "Steer a run's best policy in a viewer, or film it",
    "report": "Write a page about a run, several runs, or a deployment",
    "export": "Write a run's best policy as policy.onnx",
    "check": "Try an exported walking policy in plain MuJoCo",
    "deploy": "Drive a robot with an exported policy",
    "inspect": "Show what Surefoot makes of a robot's file",
    "tune": "Search for the best settings",
    "tasks": "List the built-in tasks",
    "run": "Run any JAX program under the guard",
    "explain": "Find the root cause in a log",
    "doctor": "Check an installation of JAX and MuJoCo",
    "bisect": "Find the release that broke a command",
    "remedies": "Show or clear the remedies remembered for this machine",
}


def main(arguments: Sequence[str] | None = None) -> int:
    _fill_closed_streams()
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        return _dispatch(name, rest)
    except SurefootError as error:
        print(f"surefoot: {printable(str(error))}", file=sys.stderr)
        return error.exit_status
    except BrokenPipeError:
        # The reader has gone, as `head` does. This keeps Python's flush at exit quiet too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt as interrupt:
        if interrupt.args:
            print(f"surefoot: {printable(str(interrupt))}", file=sys.stderr)
        return 128 + signal.SIGINT


def _fill_closed_streams() -> None:
    """After `>&-`, the next file or socket to be opened would become standard output."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _dispatch(name: str, arguments: list[str]) -> int:
    if name in ("-h", "--help"):
        print("usage: surefoot COMMAND [--help] ...\n")
        for command, summary in COMMANDS.items():
            print(f"  {command:<10}{summary}")
        return 0
    if name == "--version":
        from importlib.metadata import version

        print(f"surefoot {version('surefoot')}")
        return 0
    if name not in COMMANDS:
        raise unknown_name("command", name, COMMANDS)
    # Imported on demand, so that no command waits for, or fails with, another's libraries.
    return importlib.import_module(f"surefoot.app.cli.{name}").main(arguments)
