"""Moves weights into an agent whose inputs and actions may differ, matching both by name."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from surefoot.core.errors import InputError

Arrays = dict[str, np.ndarray]

# An agent's arrays go by their paths in it. Optimizers and counters start anew.
_ACTOR = re.compile(r"policy/(?!mirror)|log_std|log_temperature|learning_rate")
_CRITIC = re.compile(r"(target_)?critics?/|(critic|return|reward)_normalizer/")
_STATISTICS = re.compile(r"(policy/|critic_)normalizer/(mean|variance)")
_FIRST_LAYER = re.compile(
    r"(policy/network(/head|/cells/0/from_input)?|critic|(target_)?critics/\d+)/weights/0"
)
_ACTOR_LAYER = re.compile(r"policy/network(?:/head)?/(?:weights|biases)/(\d+)")


class Interface(NamedTuple):
    """The names that give a network's inputs and outputs their meaning."""

    actor: dict[str, int]
    critic: dict[str, int]
    actions: dict[str, list[float]]
    """Each one's offset and scale."""
    unit: str


class _Match(NamedTuple):
    """For each new place, the old one that it takes over, or -1."""

    sources: np.ndarray
    old_size: int

    @classmethod
    def of(cls, old: Mapping[str, int], new: Mapping[str, int]) -> "_Match":
        starts = dict(zip(old, np.cumsum([0, *old.values()]), strict=False))
        parts = [
            starts[name] + np.arange(size) if old.get(name) == size else np.full(size, -1)
            for name, size in new.items()
        ]
        return cls(np.concatenate([np.zeros(0, int), *parts]), sum(old.values()))

    @classmethod
    def unchanged(cls, size: int) -> "_Match":
        return cls(np.arange(size), size)

    @property
    def is_unchanged(self) -> bool:
        return np.array_equal(self.sources, np.arange(self.old_size))

    def then(self, other: "_Match") -> "_Match":
        later = np.where(other.sources < 0, -1, other.sources + self.old_size)
        return _Match(np.append(self.sources, later), self.old_size + other.old_size)

    def repeated(self, times: int) -> "_Match":
        return self if times == 1 else self.then(self.repeated(times - 1))

    def moved(self, array: np.ndarray, axis: int, fill: np.ndarray | float = 0) -> np.ndarray:
        """Places beyond those that are matched, such as a GRU's state, stay as they are."""
        sources = self.then(_Match.unchanged(array.shape[axis] - self.old_size)).sources
        taken = np.moveaxis(np.take(array, sources, axis), axis, -1)
        return np.moveaxis(np.where(sources >= 0, taken, fill), -1, axis).astype(array.dtype)


@dataclasses.dataclass
class Transfer:
    """A new input gets zero weights, and so does a new action.

    Args:
        history: How many observations the actor sees at once.
    """

    old: Interface
    new: Interface
    history: int = 1

    def __post_init__(self) -> None:
        self._actor = _Match.of(self.old.actor, self.new.actor)
        self._critic = _Match.of(self.old.critic, self.new.critic)
        self._actions = _Match.of(*(dict.fromkeys(i.actions, 1) for i in (self.old, self.new)))
        self.keeps_the_critic = True

    @property
    def has_new_inputs(self) -> bool:
        return bool((self._actor.then(self._critic).sources < 0).any())

    def apply(self, stored: Arrays, fresh: Arrays) -> Arrays:
        """The arrays that replace some of a `fresh` agent's. New inputs keep its statistics."""
        for what, match in (("inputs", self._actor), ("actions", self._actions)):
            if match.sources.size and (match.sources < 0).all():
                raise InputError(f"none of the actor's {what} has the same name and size here")
        if self.old.unit != self.new.unit:
            raise InputError(
                f"its actions are in {self.old.unit}, and these are in {self.new.unit}"
            )
        # A symmetric policy is the mean of two passes, and either pass alone is another policy.
        if "policy/mirror" in stored and "policy/mirror" not in fresh:
            raise InputError(
                "its policy is symmetric, and this one would not be. For that, every sensor needs "
                "a `mirror` rule, and learner.symmetry must be true"
            )
        if "policy/mirror" in fresh and "policy/mirror" not in stored:
            raise InputError(
                "its policy is not symmetric, which calls for --learner.symmetry false"
            )
        for name in sorted(stored.keys() - fresh.keys()):
            if name.startswith("policy/"):
                raise InputError(f"its {name} cannot be matched to anything in this run's actor")
        actor = self._moved(_ACTOR, stored, fresh)
        for name, array in sorted(actor.items(), key=lambda item: item[0]):
            if array is None and name.endswith("/output_bias") and name in stored:
                changes = " ".join(self.differences()) or "Their order has changed."
                raise InputError(
                    f"your own network needs the same inputs and actions. {changes.rstrip('.')}"
                )
            if array is None:
                was = list(stored[name].shape) if name in stored else "nothing"
                raise InputError(
                    f"its {name} ({was}) cannot be matched to this run's {list(fresh[name].shape)}"
                )
        critic = self._moved(_CRITIC, stored, fresh)
        is_deeper = any(_CRITIC.match(name) for name in stored.keys() - fresh.keys())
        self.keeps_the_critic = not is_deeper and all(
            array is not None for array in critic.values()
        )
        moved = actor | critic if self.keeps_the_critic else actor
        return {name: array for name, array in moved.items() if array is not None}

    def differences(self) -> Iterator[str]:
        """What could not be matched, in sentences."""
        sides = [("actor's inputs", self.old.actor, self.new.actor)]
        if self.keeps_the_critic:
            sides.append(("critic's inputs", self.old.critic, self.new.critic))
        else:
            yield "The critic starts anew, since the earlier one is missing or has other layers."
        sides.append(("actions", *(dict.fromkeys(i.actions, 1) for i in (self.old, self.new))))  # type: ignore[arg-type]
        then, now = self.old.actions, self.new.actions
        if rescaled := [name for name in now if then.get(name, now[name]) != now[name]]:
            yield f"These actions now have another offset or scale: {', '.join(rescaled)}."
        for what, old, new in sides:
            if added := [name for name in new if old.get(name) != new[name]]:
                yield f"New among the {what}, and with no effect at first: {', '.join(added)}."
            if dropped := [name for name in old if old[name] != new.get(name)]:
                yield f"Gone from the {what}, or of another size: {', '.join(dropped)}."

    def _moved(
        self, part: re.Pattern[str], stored: Arrays, fresh: Arrays
    ) -> dict[str, np.ndarray | None]:
        """None stands for an array that cannot be matched."""
        layers = [int(found[1]) for name in fresh if (found := _ACTOR_LAYER.fullmatch(name))]
        inputs = self._actor if part is _ACTOR else self._critic
        moved: dict[str, np.ndarray | None] = {}
        for name in filter(part.match, fresh):
            array, layer = stored.get(name), _ACTOR_LAYER.fullmatch(name)
            if array is not None and _STATISTICS.fullmatch(name):
                array = inputs.moved(array, 0, fresh[name])
            elif array is not None and name == "log_std":
                array = self._actions.moved(array, 0, fresh[name])
            elif array is not None and _FIRST_LAYER.fullmatch(name):
                array = self._rows(name, inputs).moved(array, 0)
            if array is not None and layer and int(layer[1]) == max(layers):
                array = self._outputs(stored).moved(array, -1)
            is_opaque = name.endswith("/output_bias")  # of a user's network
            if is_opaque and not inputs.then(self._actions).is_unchanged:
                array = None
            moved[name] = array if array is not None and array.shape == fresh[name].shape else None
        return moved

    def _rows(self, name: str, inputs: _Match) -> _Match:
        if "critics/" in name:
            return inputs.then(self._actions)
        return inputs.repeated(self.history) if name.startswith("policy/") else inputs

    def _outputs(self, stored: Arrays) -> _Match:
        """SAC has a mean and a deviation. Cameras add a guess at the critic's input."""
        actions = self._actions.repeated(2 if "log_temperature" in stored else 1)
        return actions.then(self._critic) if "policy/pixel_normalizer/mean" in stored else actions
