"""The definition of a study: its base options, search space and budget.

It is stored with the study, and every process that joins the study must match it.
"""

import dataclasses
import secrets
from collections.abc import Mapping, Sequence
from typing import Any, Self

import optuna
from optuna.distributions import BaseDistribution, distribution_to_json, json_to_distribution

from surefoot.app.tuning.space import Space, as_options, default_space, distributions
from surefoot.core.errors import require
from surefoot.core.migrations import migrated_study_options
from surefoot.core.options import spelt_as
from surefoot.core.run_directory import FORMAT_VERSION, require_known_format

_KEY = "surefoot"


def is_local(option: str) -> bool:
    """Whether each machine may have its own value."""
    return option.startswith(("physics", "portable", "graph_mode", "checkpoint.", "video"))


@dataclasses.dataclass(frozen=True)
class Definition:
    options: dict[str, Any]
    """All the options of a run, before a trial's sampled values are applied."""
    space: dict[str, BaseDistribution]
    essential: list[str]
    """Searched task options without which a trial's policy could not be run."""
    seconds: float | None
    evaluations: int
    asked: dict[str, Any]
    """What the user chose. The rest came from defaults, which a later Surefoot may change."""
    id: str = dataclasses.field(default_factory=lambda: secrets.token_hex(3))
    """Keeps the trials' directories apart from those of another study in the same --out."""

    @classmethod
    def of(
        cls,
        plan: Mapping[str, Any],
        given: Mapping[str, Any],
        space: Space | None,
        seconds: float | None,
        evaluations: int,
    ) -> Self:
        """`plan` is the worker's answer, and `given` the options that the user set."""
        options = plan["options"]
        fixed = {spelt_as(name, options) for name in given}
        usual = {name: each for name, each in default_space(options).items() if name not in fixed}
        searched = distributions(space or usual, options | plan["examples"])
        require(searched, "Flags fix every option that is usually searched. Give a --space.")
        require(
            "evaluation.every" not in fixed,
            "A study has no evaluation.every. Say how often to judge with --evaluations.",
        )
        both = ", ".join(sorted(fixed & searched.keys()))
        require(not both, f"{both} is both fixed by a flag and searched. Leave one of them out.")
        asked = {name: options[name] for name in sorted(fixed) if not is_local(name)}
        asked |= plan["identity"] | {"seconds": seconds, "evaluations": evaluations}
        asked["search space"] = _encoded(searched) if space else None
        return cls(options, searched, plan["essential"], seconds, evaluations, asked)

    def reconcile(self, study: optuna.Study, place: str, implied: Sequence[str] = ()) -> Self:
        """Return the study's stored definition, after storing this one if the study is new."""
        require(
            study.directions == [optuna.study.StudyDirection.MAXIMIZE],
            f"The study {study.study_name} in {place} does not maximize one score. Give another "
            "--study-name.",
        )
        # read first: the key is set before any trial
        begun = bool(study.get_trials(deepcopy=False))
        if _KEY not in study.user_attrs:
            require(
                not begun,
                f"The study {study.study_name} in {place} is not Surefoot's, and is left as it is. "
                "Give another --study-name.",
            )
            stored = vars(self) | {"space": _encoded(self.space), "format_version": FORMAT_VERSION}
            study.set_user_attr(_KEY, stored | {"implied": list(implied)})
        stored = study.user_attrs[_KEY]
        require_known_format(stored.pop("format_version"), place)
        # A default that is newer than the study, or has changed since, is no difference. The first
        # release did not record which values were defaults.
        newer = set(implied) - stored["asked"].keys() - stored["options"].keys()
        defaults = {name for name in stored.pop("implied", implied) if name.startswith("task.")}
        unsaid = newer | (defaults & set(implied))
        then, now = (
            {name: value for name, value in asked.items() if name not in unsaid}
            for asked in (stored["asked"], self.asked)
        )
        differences = [
            name
            if name in ("search space", "task file", "task's modules")
            else f"{name} ({then.get(name, 'not given')})"
            for name in then | now
            if then.get(name) != now.get(name)
        ]
        require(
            not differences,
            f"The study {study.study_name} in {place} has another {' and '.join(differences)}. "
            "Repeat its command to continue it, or give another --study-name.",
        )
        space = {name: json_to_distribution(text) for name, text in stored["space"].items()}
        local = {name: value for name, value in self.options.items() if is_local(name)}
        options = migrated_study_options(then["task"], stored["options"], self.options)
        return type(self)(**stored | {"space": space, "options": options | local})

    def options_for(self, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return self.options | as_options(parameters, self.options)

    def judged_with(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The task's options for a trial's evaluations. An easier task must not score higher."""
        return {
            name: (options if name in self.essential else self.options)[name]
            for name in self.space
            if name.startswith("task.")
        }


def _encoded(space: Mapping[str, BaseDistribution]) -> dict[str, str]:
    return {name: distribution_to_json(each) for name, each in space.items()}
