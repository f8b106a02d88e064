"""`surefoot report`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import tyro

from surefoot.app.api.showing import report
from surefoot.app.cli.parsing import parse
from surefoot.core.text import printable


@dataclasses.dataclass(frozen=True)
class Report:
    """Write a self-contained page about a run or a deployment, or one that compares several."""

    directories: Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="DIR...")]
    """A deployment's log, or runs. Runs that differ only in their seeds are taken together."""
    out: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None
    """None means the run's own report.html or, for several, comparison.html."""


def main(arguments: Sequence[str]) -> int:
    flags = parse(Report, "report", arguments)
    print(printable(str(report(*flags.directories, out=flags.out))))
    return 0
