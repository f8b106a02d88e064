"""Options by dotted name, read from and written into nested frozen dataclasses.

The command line, the Python API and `config.json` all change a config through `override`.
"""

import dataclasses
import functools
import inspect
import json
import math
import numbers
import re
import types
import typing
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from surefoot.core.errors import InputError, require, unknown_name

T = TypeVar("T")

_SHORT_COUNT = re.compile(r"([\d.]+) ?([kmbg])", re.IGNORECASE)
_EXPONENTS = {"k": 3, "m": 6, "b": 9, "g": 9}
# Other libraries' words, and other spellings.
_ALIASES = {
    "num_envs": "worlds",
    "gamma": "discount",
    "entropy_coef": "entropy_bonus",
    "max_grad_norm": "max_gradient_norm",
    "gray": "grey",
    "colors": "colours",
    "center_of_mass": "centre_of_mass",
}


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    """Every option of a config, by dotted name."""
    options: dict[str, Any] = {}
    for field in dataclasses.fields(config):
        value = getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            options |= flatten(value, f"{prefix}{field.name}.")
        elif field.init:
            options[prefix + field.name] = value
    return options


def override(config: T, options: Mapping[str, Any]) -> T:
    """A copy of a config with some options changed. Values may be text, as typed."""
    valid = flatten(config)
    for name in options.keys() - valid.keys():
        _require_no_plain_attribute(config, name)
    return _replace(config, {spelt_as(name, valid): value for name, value in options.items()}, "")


def spelt_as(name: str, valid: Collection[str]) -> str:
    """The valid name that this is, whatever its letter case and hyphens."""
    if name in valid:
        return name
    plain = name.lower().replace("-", "_")
    group, dot, last = plain.rpartition(".")
    for wanted in (plain, group + dot + _ALIASES.get(last, last)):
        for known in valid:
            if known.lower() == wanted:
                return known
    as_typed = [known.replace("_", "-") if "-" in name else known for known in valid]
    raise unknown_name("option", name, as_typed)


def json_object(name: str, text: str) -> dict[str, Any]:
    """The value of an option that holds JSON."""
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError):
        raise InputError(
            f"""{name} must be a JSON object, as in '{{"name": 1.5}}', not {text}."""
        ) from None


def require_positive(config: Any, prefix: str, *names: str) -> None:
    """Raise `InputError` unless each named field of a config is above 0 or is None.

    Args:
        config: The object that has the fields, usually `self` in `__post_init__`.
        prefix: The text before a field's name in the message, such as "task.".
        *names: The names of the fields.
    """
    for name in names:
        value = getattr(config, name)
        require(value is None or value > 0, f"{prefix}{name} must be above 0, not {value}.")


def require_widths(config: Any, prefix: str, *names: str) -> None:
    for name in names:
        widths = getattr(config, name)
        require(min(widths, default=1) > 0, f"{prefix}{name} must be above 0, not {widths}.")


def require_within(config: Any, prefix: str, low: float, high: float, *names: str) -> None:
    """Raise `InputError` unless each named field of a config is from `low` to `high`.

    Args:
        config: The object that has the fields, usually `self` in `__post_init__`.
        prefix: The text before a field's name in the message, such as "task.".
        low: The lowest valid value.
        high: The highest valid value, or `math.inf` for no limit.
        *names: The names of the fields.
    """
    bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
    for name in names:
        value = getattr(config, name)
        require(low <= value <= high, f"{prefix}{name} must be {bounds}, not {value}.")


def require_range(name: str, low: float, high: float, *, above: float = -math.inf) -> None:
    """Raise `InputError` unless an option's two values satisfy `above < low <= high`.

    Args:
        name: The option's full name, for the message.
        low: The option's first value.
        high: The option's second value.
        above: A bound that both values must exceed.
    """
    bound = f" above {above}" if math.isfinite(above) else ""
    require(above < low <= high, f"{name} must be a low and a high value{bound}, not {low} {high}.")


def _require_no_plain_attribute(config: Any, name: str) -> None:
    """A class without the decorator keeps a would-be option as a plain attribute."""
    *groups, last = name.replace("-", "_").split(".")
    owner = functools.reduce(lambda part, group: getattr(part, group, None), groups, config)
    for cls in type(owner).__mro__:
        require(
            "__dataclass_fields__" in vars(cls)
            or last not in inspect.get_annotations(cls)
            or not dataclasses.is_dataclass(cls)
            or last in cls.__dataclass_fields__,
            f"{name} is no option yet. Decorate {cls.__name__} with @dataclass(frozen=True).",
        )


def _replace(config: Any, options: Mapping[str, Any], prefix: str) -> Any:
    hints = typing.get_type_hints(type(config))
    changes = {}
    for field in dataclasses.fields(config):
        name, value = prefix + field.name, getattr(config, field.name)
        if dataclasses.is_dataclass(value):
            changes[field.name] = _replace(value, options, f"{name}.")
        elif name in options:
            changes[field.name] = convert(name, options[name], hints[field.name])
    return dataclasses.replace(config, **changes)


def convert(name: str, value: Any, kind: Any) -> Any:
    """One option's value, as the type that it is annotated with."""
    try:
        return _convert(value, kind)
    except (TypeError, ValueError, OverflowError):
        if typing.get_origin(kind) is Literal:
            raise unknown_name(name, str(value), map(str, typing.get_args(kind))) from None
        raise InputError(f"{name} must be {_describe(kind, name)}, not {value!r}.") from None


def _convert(value: Any, kind: Any) -> Any:
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return parts[[str(part).lower() for part in parts].index(str(value).lower())]
    if origin in (types.UnionType, typing.Union) and parts[1:] == (types.NoneType,):
        return None if str(value).lower() == "none" else _convert(value, parts[0])
    if origin is tuple:
        items = value.replace(",", " ").strip("()[] ").split() if isinstance(value, str) else value
        kinds = parts[:1] * len(items) if parts[-1] is Ellipsis else parts
        return tuple(_convert(item, part) for item, part in zip(items, kinds, strict=True))
    if kind is bool:
        return bool(["false", "true"].index(str(value).lower()))
    if kind in (int, float) and not isinstance(value, bool):
        return _number(value, kind)
    if kind in (str, Path) and isinstance(value, str | Path):
        return kind(value)
    raise TypeError


def _number(value: Any, kind: type) -> int | float:
    if kind is int and (isinstance(value, numbers.Integral) or str(value).isdigit()):
        return int(value)
    if kind is int and (count := _SHORT_COUNT.fullmatch(str(value).strip())):
        value = f"{count[1]}e{_EXPONENTS[count[2].lower()]}"
    number = float(value)  # so that a count can be typed as 5e6
    if not math.isfinite(number) or kind(number) != number:
        raise ValueError
    return kind(number)


def _describe(kind: Any, name: str) -> str:
    parts = typing.get_args(kind)
    if typing.get_origin(kind) is tuple:
        count = "a list of" if parts[-1] is Ellipsis else len(parts)
        return f"{count} values, each {_describe(parts[0], name)}"
    if parts[1:] == (types.NoneType,):
        return f"{_describe(parts[0], name)} or None"
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
    require(
        kind in words or kind is Path,
        f"The option {name} has the type {kind}, which cannot be saved. Annotate it as a bool, "
        "int, float, str, Path, Literal, a tuple or optional of those, or as a ClassVar.",
    )
    return words.get(kind, "a path")
