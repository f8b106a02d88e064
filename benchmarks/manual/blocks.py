"""The manual's pages, and the code blocks in them."""

import dataclasses
import hashlib
import re
import textwrap
from pathlib import Path

from benchmarks.harness.results import ROOT

FILES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_FENCE = re.compile(r'^( *)```(\w*)(?: title="(.+?)")?\n(.*?)^\1```$', re.DOTALL | re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Block:
    language: str
    file: str
    """The file that the reader is to save it as, if any."""
    text: str

    def commands(self) -> list[tuple[str, list[str]]]:
        """Each command of a `sh` or `console` block, with the lines that it is shown to print."""
        found: list[tuple[str, list[str]]] = []
        for line in self.text.replace("\\\n", "").splitlines():
            if self.language == "sh" or line.startswith("$ "):
                found.append((" ".join(line.removeprefix("$ ").partition("  #")[0].split()), []))
            elif line.strip():
                found[-1][1].append(line)
        return found


def blocks_of(page: Path) -> list[Block]:
    """Without the help texts that are generated, and the examples' files, which tests run."""
    fences = _FENCE.findall(page.read_text(encoding="utf-8"))
    blocks = [Block(language, file, textwrap.dedent(text)) for _, language, file, text in fences]
    is_generated = page.name == "commands.md"
    return [block for block in blocks if not (is_generated or block.text.startswith("--8<--"))]


def pages_with_code() -> dict[str, list[Block]]:
    names = {file: file.relative_to(ROOT).with_suffix("").as_posix() for file in FILES}
    found = {name.removeprefix("docs/"): blocks_of(file) for file, name in names.items()}
    return {name: blocks for name, blocks in found.items() if blocks}


def checksum(blocks: list[Block]) -> str:
    return hashlib.sha256(repr(blocks).encode()).hexdigest()[:6]


def is_shown(line: str, output: str) -> bool:
    """Whether the output has this line, but for its numbers, its spacing and what ... omits."""

    def plain(text: str) -> str:
        return re.sub(r"-?\d[\d,]*(\.\d+)?(e[-+]?\d+)?", "0", " ".join(text.split()))

    return bool(re.search(".*".join(map(re.escape, plain(line).split("..."))), plain(output)))
