"""`surefoot tune`, for Python."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from surefoot.app.api.choices import chosen_options, folder_name
from surefoot.app.api.display import Display, PlainDisplay
from surefoot.app.api.launch import check_installation, interruption
from surefoot.app.jobs import DEFAULT_GUARD, Interrupted, run_job
from surefoot.app.tuning.config import StudyConfig, Winner
from surefoot.app.tuning.definition import Definition
from surefoot.app.tuning.space import extremes, parse_space
from surefoot.app.tuning.study import conduct, open_ledger
from surefoot.app.tuning.work import Source
from surefoot.core.errors import SurefootError, require
from surefoot.core.option_files import read_toml
from surefoot.core.options import convert, override, spelt_as
from surefoot.guard.options import Guard

if TYPE_CHECKING:
    from surefoot.sim.engines import EngineName
    from surefoot.training.lookup import TaskLike


def tune(
    task: TaskLike,
    *,
    algo: str = "ppo",
    physics: EngineName = "auto",
    steps: int | None = None,
    seconds: float | None = None,
    evaluations: int = 4,
    seed: int = 0,
    space: str | os.PathLike[str] | Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    guard: Guard | None = None,
    quiet: bool = False,
    **search: Any,
) -> Winner:
    """Search for the best hyperparameters of a task, or join or continue an existing study.

    Args:
        task: Any task that `train` takes.
        algo: The name of the algorithm to tune.
        physics: The physics engine, as for `train`.
        steps: Each trial's budget in steps. The default is the task's own.
        seconds: Each trial's budget in time, in place of `steps`. Compiling and evaluating do not
            count.
        evaluations: How many times each trial is evaluated.
        seed: The random seed of the search, and of every trial's training.
        space: The search space, as a TOML file or as a dict with the same content. The default is
            the algorithm's usual space.
        out: The study's directory. The default is ./studies/STUDY_NAME.
        options: Options by their dotted names, as for `train`, which are the same in every trial.
        defaults: Options that apply only where neither `options` nor the search sets them.
        guard: The timeouts and the restart limit of the supervised process.
        quiet: Whether to hide the progress, and show only warnings.
        **search: Any of `trials`, `jobs`, `threads`, `sampler`, `pruner`, `startup_trials`,
            `finalists`, `reruns`, `storage`, `study_name` and `plots`, which `surefoot tune --help`
            describes.

    Returns:
        The best settings, with their score.
    """
    config = override(StudyConfig(), search)
    given = chosen_options(algo, options, physics=physics, steps=steps, seed=seed)
    seconds = convert("seconds", seconds, float | None)
    evaluations = convert("evaluations", evaluations, int)
    require(seconds is None or seconds > 0, f"seconds must be above 0, not {seconds}.")
    require(evaluations > 0, f"evaluations must be above 0, not {evaluations}.")
    require(not (seconds and "steps" in given), "Give a budget in steps or in seconds, not both.")
    if isinstance(space, str | os.PathLike):
        space = read_toml(Path(space))
    searched = None if space is None else parse_space(space)

    display = Display() if quiet else PlainDisplay()
    check_installation(display)
    try:
        plan = run_job(
            "trials.plan",
            {
                "task": task,
                "options": {**(defaults or {}), **given},
                "extremes": extremes(searched or {}),
            },
            guard,
            on_message=lambda message: None,
            on_output=display.output,
        )
        plan["identity"] |= {
            name: plan["options"][spelt_as(name, plan["options"])] for name in defaults or ()
        }
        definition = Definition.of(plan, given, searched, seconds, evaluations)
        study_name = config.study_name or f"{folder_name(plan['task'])}-{plan['options']['algo']}"
        config = dataclasses.replace(config, study_name=study_name)
        folder = Path("studies", folder_name(study_name)) if out is None else Path(out)
        _require_writable(folder)
        source = Source(
            Path(plan["file"]).read_bytes() if plan["file"] else None,
            {name: (file, Path(file).read_bytes()) for name, file in plan["modules"].items()},
        )
        with open_ledger(
            task, source, definition, config, folder, display.notice, plan["implied"]
        ) as ledger:
            return conduct(ledger, plan["task"], guard or DEFAULT_GUARD, display.warning)
    except Interrupted as stop:
        raise interruption(stop.signal, "Stopped. The same command continues the study.") from None
    except OSError as error:
        raise SurefootError(
            f"Cannot write {error.filename or 'the study'}: {error.strerror}. When that is mended, "
            "the same command continues the study."
        ) from None


def _require_writable(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    require(
        nearest.is_dir() and os.access(nearest, os.W_OK),
        f"Cannot write to {folder}. Choose a writable directory for --out.",
    )
