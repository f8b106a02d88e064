"""Writes the parts of the manual that follow from the source and from the stored results."""

import os
import subprocess
from pathlib import Path

from benchmarks import publishing
from benchmarks.harness.commands import SUREFOOT
from benchmarks.harness.results import ROOT
from scripts import failures_page
from surefoot.app.cli import COMMANDS

NOTICE = "<!-- Generated from the source by `make docs`. -->"


def commands_page() -> str:
    parts = [
        "# Commands",
        "This is what `surefoot COMMAND --help` prints. A task's own options and its learner's are "
        "listed when you name the task, as in `surefoot train Go1Walk --help`.",
    ]
    plain = {"PATH": os.environ["PATH"], "COLUMNS": "88", "PYTHONUTF8": "1"}
    for name in COMMANDS:
        text = subprocess.check_output([*SUREFOOT, name, "--help"], env=plain, encoding="utf-8")
        parts += [f"## surefoot {name}", f"```text\n{text.strip()}\n```"]
    return "\n\n".join(parts)


def pages() -> dict[Path, str]:
    whole = {"commands": commands_page(), "failures": failures_page.page()}
    return publishing.pages() | {
        ROOT / f"docs/reference/{name}.md": f"{NOTICE}\n\n{text}\n" for name, text in whole.items()
    }


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")
