"""The one parser of command lines. Each command describes its flags in a dataclass.

Dotted flags such as --task.push-speed stay text, since only the worker loads the task.
"""

import contextlib
import dataclasses
import io
import re
import typing
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal, TypeVar

import tyro

from surefoot.core.errors import InputError, require

T = TypeVar("T")

STYLE = (tyro.conf.FlagCreatePairsOff,)


def parse(description: type[T], command: str, arguments: Sequence[str]) -> T:
    """Parse a subcommand's arguments. A mistake gets one line, and --help exits."""
    words, complaint = _choices_in_lower_case(description, arguments), io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint):
            return tyro.cli(description, prog=f"surefoot {command}", args=words, config=STYLE)
    except SystemExit as stop:
        if not stop.code:
            raise
        raise InputError(
            f"{_unboxed(complaint.getvalue())}. See: surefoot {command} --help"
        ) from None


def _choices_in_lower_case(description: type, arguments: Sequence[str]) -> list[str]:
    flags, words = set(_flags_with_choices(description)), []
    for before, word in pairwise(["", *arguments]):
        is_choice = before in flags or ("=" in word and word.partition("=")[0] in flags)
        words.append(word.lower() if is_choice and word != "None" else word)
    return words


def _flags_with_choices(description: Any) -> Iterator[str]:
    for name, kind in typing.get_type_hints(description).items():
        if dataclasses.is_dataclass(kind):
            yield from _flags_with_choices(kind)
        elif any(typing.get_origin(part) is Literal for part in (kind, *typing.get_args(kind))):
            yield from (f"--{name}", f"--{name.replace('_', '-')}")


def _unboxed(box: str) -> str:
    """tyro draws an error as a box of sections, and has no public way to give the text alone."""
    plain = re.sub(r"\x1b\[[\d;]*m|│", "", box).strip()
    first, *others = filter(str.strip, re.split(r"(?m)^ *[─-]{3,} *$", plain.partition("\n")[2]))
    text = " ".join(first.partition("Got errors:")[0].split()).rstrip(".")
    text = text.removeprefix("Error parsing guard: ").removeprefix("Error parsing cluster: ")
    text = re.sub(
        r"no type matching (\S+) could be instantiated from \[(.*)\]", r"it takes \1, not \2", text
    )
    if others and "Perhaps you meant" in others[0]:
        meant = re.findall(r"^ +(--[\w.-]+)", others[0], re.MULTILINE)
        text += f". Perhaps you meant {' or '.join(meant)}" * bool(meant)
    return text[:1].upper() + text[1:]


def parse_with_command(
    description: type[T], command: str, arguments: Sequence[str]
) -> tuple[T, list[str]]:
    """Parse `OPTIONS -- COMMAND...`, leaving the user's command exactly as typed."""
    split = arguments.index("--") if "--" in arguments else len(arguments)
    own, theirs = arguments[:split], list(arguments[split + 1 :])
    require(
        theirs or "--help" in own or "-h" in own,
        f"Give the command to run after '--', as in: surefoot {command} ... -- python train.py",
    )
    return parse(description, command, own), theirs


_NESTED_FLAG = re.compile(r"--([\w-]+\.[\w.-]+)(?:=(.*))?", re.DOTALL)
_NUMBER = re.compile(r"[-+]?[\d.][\d._e+-]*[kKmM]?,?")


def parse_with_nested(
    description: type[T], command: str, arguments: Sequence[str]
) -> tuple[T, dict[str, str]]:
    """After a task's name, --help lists that task's options too."""
    own, nested = split_off_nested(arguments)
    if {"-h", "--help"} & set(own) and not own[0].startswith("-"):
        typed = dict(pairwise(part for word in own for part in word.split("=")))
        algo = typed.get("--algo", "distill" if "--teacher" in typed else "ppo")
        parse(_with_nested_options(description, own[0], algo), command, ["--help"])
    return parse(description, command, own), nested


def split_off_nested(arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """A flag may have several values. Ahead of the task's name, those must be numbers."""
    own, nested, rest = [], {}, list(arguments)
    while rest:
        word = rest.pop(0)
        if not (flag := _NESTED_FLAG.fullmatch(word)):
            own.append(word)
            continue
        name, value = flag.groups()
        if value is None:
            require(rest and not rest[0].startswith("--"), f"--{name} needs a value.")
            value = rest.pop(0)
        named = any(not (a.startswith("-") or b.startswith("-")) for a, b in pairwise(["", *own]))
        while rest and (_NUMBER.fullmatch(rest[0]) or (named and not rest[0].startswith("-"))):
            value += f" {rest.pop(0)}"
        nested[name] = value
    return own, nested


def _with_nested_options(description: type, task: str, algo: str) -> type:
    """For the help text: the flags, and below them each config with this task's defaults."""
    from surefoot.app.api.in_process import default_config

    config = default_config(task, algo)
    groups: list[Any] = [
        (
            name,
            Annotated[type(group), tyro.conf.FlagConversionOff],
            dataclasses.field(default=group),
        )
        for name, group in vars(config).items()
        if dataclasses.is_dataclass(group)
    ]
    about = {"__doc__": (description.__doc__ or "").partition("\n")[0]}
    return dataclasses.make_dataclass(
        "Flags", groups, bases=(description,), namespace=about, frozen=True
    )
