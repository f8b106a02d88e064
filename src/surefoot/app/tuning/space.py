"""Parses the user's search space, and defines the default ones."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from surefoot.core.errors import require, unknown_name
from surefoot.core.option_files import dotted
from surefoot.core.options import convert, spelt_as

_RANGE_KEYS = ("low", "high", "log", "step", "choices")


@dataclasses.dataclass(frozen=True)
class Range:
    low: float
    high: float
    log: bool = False
    step: float | None = None


# By option, a range or a list of choices.
Space = dict[str, Range | list[Any]]


def parse_space(table: Mapping[str, Any]) -> Space:
    space = {name: _entry(name, entry) for name, entry in dotted(table, _is_entry).items()}
    require(
        space, "The search space is empty. Give it an option, as in learner.tau = [0.01, 0.02]."
    )
    for name in space:
        require(
            name.startswith(("learner.", "task.")),
            f"The search space has {name}, and only options under learner and task can be "
            "searched. Put it under [learner] or [task], or leave it out.",
        )
    return space


def default_space(options: Mapping[str, Any]) -> Space:
    """The default space. Few of its options change a shape, so most trials share compilations."""
    space: Space = {
        "learning_rate": Range(1e-4, 1e-2, log=True),
        "discount": [0.9, 0.95, 0.98, 0.99, 0.995],
    }
    if options["algo"] == "distill":
        space = {"learning_rate": space["learning_rate"], "action_noise": Range(0, 0.3)}
    elif options["algo"] == "ppo":
        space |= {
            "gae_lambda": Range(0.8, 0.99),
            "clip": Range(0.1, 0.4),
            "target_kl": Range(0.003, 0.06, log=True),
            "entropy_bonus": Range(1e-4, 0.03, log=True),
            "initial_std": Range(0.1, 1, log=True),
            "epochs": [2, 4, 8],
        }
    else:
        usual = options["learner.updates_per_step"]
        space |= {
            "updates_per_step": Range(usual / 2, usual * 2, log=True),
            "tau": Range(0.002, 0.1, log=True),
            "initial_temperature": Range(0.01, 1, log=True),
            "target_entropy": Range(-2, 0),
            "n_step": [1, 3, 5],
            "batch_size": [64, 128, 256],
        }
    if options["algo"] == "tqc":
        space["dropped_quantiles"] = Range(0, min(5, options["learner.quantiles"] - 1))
    return {f"learner.{name}": entry for name, entry in space.items()}


def extremes(space: Space) -> dict[str, list[Any]]:
    """The values to check before any trial."""
    return {
        name: [entry.low, entry.high] if isinstance(entry, Range) else entry
        for name, entry in space.items()
    }


def distributions(space: Space, options: Mapping[str, Any]) -> dict[str, BaseDistribution]:
    """Convert a space to Optuna distributions. Each option's value in `options` gives its type."""
    names = {name: spelt_as(name, options) for name in space}
    return {names[n]: _distribution(names[n], space[n], options[names[n]]) for n in space}


def as_options(parameters: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Optuna stores only scalars, so a list is kept there as JSON."""
    return {
        name: json.loads(value) if isinstance(options[name], list) else value
        for name, value in parameters.items()
    }


def _is_entry(table: Mapping[str, Any]) -> bool:
    plain = {key.lower() for key, value in table.items() if not isinstance(value, Mapping)}
    return not table or bool(plain & {*_RANGE_KEYS, "min", "max"})


def _entry(name: str, entry: Any) -> Range | list[Any]:
    if isinstance(entry, Mapping):
        entry = dotted(entry)
        for key in entry.keys() - _RANGE_KEYS:
            raise unknown_name(f"key of {name},", key, _RANGE_KEYS, list_all=True)
        if entry.keys() != {"choices"}:
            return _range(name, entry)
        entry = entry["choices"]
    choices = list(entry) if isinstance(entry, list | tuple) else [entry]
    require(choices, f"{name} has no choices in the search space. List some, or leave it out.")
    return choices


def _range(name: str, entry: Mapping[str, Any]) -> Range:
    require(
        {"low", "high"} <= entry.keys() and "choices" not in entry,
        f"In the search space, {name} needs either low and high, or choices.",
    )
    low, high = (convert(f"{name}.{end}", entry[end], float) for end in ("low", "high"))
    log = convert(f"{name}.log", entry.get("log", False), bool)
    step = convert(f"{name}.step", entry.get("step"), float | None)
    require(
        low < high,
        f"The range of {name} is empty: low is {low:g} and high is {high:g}. Make low the smaller, "
        "or give one value alone.",
    )
    require(low > 0 or not log, f"{name} has log = true, so its low must be above 0, not {low:g}.")
    require(
        step is None or (0 < step <= high - low and not log),
        f"The step of {name} must be above 0 and fit in its range, and cannot go with log.",
    )
    return Range(low, high, log, step)


def _distribution(name: str, entry: Range | list[Any], present: Any) -> BaseDistribution:
    if isinstance(entry, list) and isinstance(present, list):
        return CategoricalDistribution([json.dumps(choice) for choice in entry])
    if isinstance(entry, list):
        return CategoricalDistribution(entry)
    if not isinstance(present, int):
        return FloatDistribution(entry.low, entry.high, log=entry.log, step=entry.step)
    step = convert(f"{name}.step", entry.step or 1, int)
    return IntDistribution(int(entry.low), int(entry.high), log=entry.log, step=step)
