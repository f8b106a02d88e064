"""The options of a hyperparameter study, and its result."""

import dataclasses
import math
from pathlib import Path
from typing import Any, Literal

from surefoot.core.options import require_positive, require_within

_MAX_JOBS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class StudyConfig:
    """How the search goes. These may change from one start of a study to the next."""

    trials: int = 50
    """How many the study has in all, over all machines and restarts."""
    jobs: int = 1
    """Trials at a time on this machine. Cores and GPUs are divided among them."""
    threads: int | None = None
    """Cores for each job. None means an equal share."""
    sampler: Literal["tpe", "random"] = "tpe"
    """How each trial's values are picked."""
    pruner: Literal["median", "halving", "none"] = "median"
    """How poor trials are ended early."""
    startup_trials: int = 10
    """Trials that are picked at random, and that the median pruner lets finish."""
    finalists: int = 3
    """How many of the best trials are run again at the end."""
    reruns: int = 2
    """New seeds for each finalist."""
    storage: str | None = dataclasses.field(default=None, repr=False)
    """sqlite:///FILE, postgresql://USER@HOST/DATABASE or a journal file. None: one in --out."""
    study_name: str | None = None
    """Its name in the storage. None means TASK-ALGO."""
    plots: bool = True
    """End with history.png and importances.png."""

    def __post_init__(self) -> None:
        require_positive(self, "", "trials", "threads", "finalists")
        require_within(self, "", 1, _MAX_JOBS, "jobs")
        require_within(self, "", 0, math.inf, "startup_trials", "reruns")


@dataclasses.dataclass(frozen=True)
class Winner:
    """The best settings that `tune` found."""

    trial: int
    """The number of the winning trial."""
    score: float
    """The mean return of the reruns on new seeds, or the trial's own return without reruns."""
    options: dict[str, Any]
    """The settings by their dotted names, for `surefoot.train(task, options=...)`."""
    path: Path
    """The file best.toml, which holds the same settings."""
