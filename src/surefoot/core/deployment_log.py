"""A deployment's log: what lies where."""

import os
from pathlib import Path

from surefoot.core.files import Record, read_records
from surefoot.core.run_directory import FORMAT_VERSION, require_known_format


class DeploymentLog:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.events = self.path / "deployment.jsonl"
        """What was deployed on what, and then each change of phase."""
        self.steps = self.path / "steps.jsonl"
        self.policy = self.path / "policy.onnx"
        self.report = self.path / "report.html"

    def exists(self) -> bool:
        return self.events.is_file()

    def read_events(self) -> tuple[Record, list[Record]]:
        about, *events = read_records(self.events) or [{}]
        require_known_format(about.get("format_version"), self.events, FORMAT_VERSION)
        return about, events

    def read_steps(self) -> list[Record]:
        return read_records(self.steps)
