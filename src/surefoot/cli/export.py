"""`surefoot export`."""

import dataclasses
from collections.abc import Sequence

from surefoot.api.functions import export
from surefoot.base.text import printable
from surefoot.cli.parsing import parse
from surefoot.cli.shared import Directory, GuardFlags
from surefoot.worker.client import DEFAULT_GUARD


@dataclasses.dataclass(frozen=True)
class Export:
    """Write a run's best policy as policy.onnx."""

    directory: Directory
    """The run directory."""
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    flags = parse(Export, "export", arguments)
    print(printable(str(export(flags.directory, guard=flags.guard))))
    return 0
