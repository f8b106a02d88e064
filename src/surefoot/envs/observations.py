"""From a task's observation groups to what the actor and the critic read."""

from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp

from surefoot.core.errors import InputError, require, unknown_name
from surefoot.envs.env import TEACHER_GROUPS, NetworkInputs, Observation, TeacherInputs
from surefoot.mdp.math import flatten_terms
from surefoot.mdp.task import Symmetry, Terms

# These hold something else in a learner's observation.
_RESERVED = ("pixels", "memory")


class Observer:
    """Joins the groups that each network names. It learns their terms when it is first called."""

    def __init__(self, inputs: NetworkInputs, symmetry: Symmetry | None) -> None:
        self._inputs, self.symmetry = inputs, symmetry
        self._mirror_function = symmetry and symmetry.observation
        self.term_sizes: dict[str, dict[str, int]] = {}
        self.warnings: list[str] = []

    def __call__(self, groups: Mapping[str, Terms]) -> Observation:
        """Every group, flattened. "actor", "critic" and "mirrored" are what the networks read."""
        for name in groups.keys() & _RESERVED:
            raise InputError(f"a group cannot be named {name!r}. Choose another name.")
        actor, critic = self._inputs.actor, self._inputs.critic
        if critic == NetworkInputs().critic and "critic" not in groups:
            critic = actor
        for name in sorted({*actor, *critic} - groups.keys()):
            require(
                name != "actor", 'it must return a group "actor", or the learner must name others.'
            )
            raise unknown_name("observation group", name, groups, list_all=True)
        teacher = self._inputs.teacher
        used = {*actor, *critic, "teacher", *(teacher.groups if teacher else ())}
        for name in sorted(groups.keys() - {*used, *map(_mirror_of, groups)}):
            self._warn(
                f"No network reads the observation group {name!r}. Name it in "
                "learner.actor_groups or learner.critic_groups."
            )

        read = {"actor": _joined(groups, actor), "critic": _joined(groups, critic)}
        self.term_sizes = {network: _sizes(terms) for network, terms in read.items()}
        flat = {name: flatten_terms(terms) for name, terms in (dict(groups) | read).items()}
        flat = {name: flat[name] for name in flat.keys() - set(map(_mirror_of, groups))}
        if (mirrored := self._mirrored(groups, flat["actor"])) is not None:
            flat["mirrored"] = mirrored
        return flat | (self._for_teacher(groups, teacher) if teacher else {})

    def _for_teacher(self, groups: Mapping[str, Terms], teacher: TeacherInputs) -> Observation:
        """Its terms go by name: in the groups that it read, in "teacher", or in any other."""
        others = [name for name in groups if name not in map(_mirror_of, groups)]
        order = tuple(
            n for n in dict.fromkeys((*teacher.groups, "teacher", *others)) if n in groups
        )
        found = _joined(groups, order)
        for name, size in teacher.terms.items():
            require(
                _sizes(found).get(name) == size,
                f"the teacher reads {name!r}, of size {size}, and no group here has that. Add it "
                'to a group "teacher". For a walking task, set task.ground.scan as the teacher had '
                "it, but with seen_by critic.",
            )
        seen = flatten_terms({name: found[name] for name in teacher.terms})
        if not teacher.is_mirrored:
            return {TEACHER_GROUPS["actor"]: seen}
        if self._mirror_function and list(teacher.terms) == list(groups.get("actor", ())):
            return {
                TEACHER_GROUPS["actor"]: seen,
                TEACHER_GROUPS["mirrored"]: self._mirror_function(seen),
            }
        # Terms and their mirror images are matched by their places.
        twins = {
            group: dict(zip(groups[group], groups[_mirror_of(group)].values(), strict=True))
            for group in order
            if len(groups.get(_mirror_of(group), ())) == len(groups[group])
        }
        mirrored = _joined(twins, tuple(twins))
        for name in teacher.terms.keys() - mirrored.keys():
            raise InputError(
                f"the teacher is symmetric, and its term {name!r} has no mirror image here. Give "
                "its group a mirrored one, or train a teacher with --learner.symmetry false."
            )
        twin = flatten_terms({name: mirrored[name] for name in teacher.terms})
        return {TEACHER_GROUPS["actor"]: seen, TEACHER_GROUPS["mirrored"]: twin}

    def _mirrored(self, groups: Mapping[str, Terms], actor: jax.Array) -> jax.Array | None:
        if self.symmetry is None:
            return None
        if self.symmetry.observation:
            mirrored = jnp.asarray(self.symmetry.observation(actor))
            require(
                mirrored.shape == actor.shape,
                f"the symmetry turns {actor.size} observations into {mirrored.size}.",
            )
            return mirrored
        for name in self._inputs.actor:
            for lacking in _unmatched(groups[name], groups.get(_mirror_of(name), {})):
                self.symmetry = None
                self._warn(
                    f"The policy is not made symmetric, which slows learning, since the group "
                    f"{_mirror_of(name)!r} has no match for the term {lacking!r}."
                )
                return None
        twins = [groups[_mirror_of(name)] for name in self._inputs.actor]
        return jnp.concatenate([flatten_terms(twin) for twin in twins])

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


def _mirror_of(group: str) -> str:
    return "mirrored" if group == "actor" else f"mirrored_{group}"


def _joined(groups: Mapping[str, Terms], names: tuple[str, ...]) -> Terms:
    joined: Terms = {}
    for group in names:
        for name, term in groups[group].items():
            joined[f"{group}/{name}" if name in joined else name] = term
    return joined


def _sizes(terms: Terms) -> dict[str, int]:
    return {name: term.size for name, term in terms.items()}


def _unmatched(terms: Terms, mirrored: Terms) -> Iterator[str]:
    """Terms are matched by their places, so their names may differ while their sizes agree."""
    if list(_sizes(terms).values()) != list(_sizes(mirrored).values()):
        yield from (name for name in terms if _sizes(mirrored).get(name) != terms[name].size)
        yield next(iter(terms))
