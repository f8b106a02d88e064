"""Writes the stored results into the manual, each between <!-- NAME --> and <!-- end -->."""

import re
from pathlib import Path

from benchmarks.catalogue import BENCHMARKS
from benchmarks.harness.results import ROOT
from benchmarks.harness.tables import table_of
from benchmarks.headlines import headlines

BLOCK = re.compile(r"<!-- (headlines|\w+/\w+) -->\n.*?<!-- end -->", re.DOTALL)


def pages() -> dict[Path, str]:
    """What each page with figures should hold."""
    files = ROOT / "README.md", *sorted(ROOT.glob("docs/figures/*.md"))
    return {file: BLOCK.sub(_filled, file.read_text(encoding="utf-8")) for file in files}


def publish() -> None:
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")


def _filled(block: re.Match[str]) -> str:
    content = headlines() if block[1] == "headlines" else table_of(BENCHMARKS[block[1]])
    return f"<!-- {block[1]} -->\n\n{content}\n\n<!-- end -->"
