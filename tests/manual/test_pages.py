"""The manual's pages. The benchmark `manual/pages` runs their code, which takes half an hour."""

import re
import tomllib

import pytest

from benchmarks.harness.results import ROOT
from benchmarks.manual.blocks import FILES, Block, blocks_of, is_shown, pages_with_code


def test_what_is_generated_is_current(playground):
    from scripts import generate_docs

    stale = [file.name for file, text in generate_docs.pages().items() if file.read_text() != text]
    assert not stale, "Run: make docs"


def test_each_benchmark_has_one_table(playground):
    from benchmarks import publishing
    from benchmarks.catalogue import BENCHMARKS

    places = [
        name for text in publishing.pages().values() for name in publishing.BLOCK.findall(text)
    ]
    assert sorted(places) == sorted([*BENCHMARKS, "headlines"])


def test_each_page_is_in_the_sites_navigation():
    navigation = repr(tomllib.loads((ROOT / "zensical.toml").read_text())["project"]["nav"])
    pages = {file.relative_to(ROOT / "docs").as_posix() for file in FILES[1:]}
    assert set(re.findall(r"[\w/-]+\.md", navigation)) == pages


def test_every_picture_and_every_link_of_the_readme_leads_to_a_file():
    """The site's build checks the other links."""
    for file in FILES:
        link = r"\]\((?!http)([^)#]+)" if file.name == "README.md" else r"!\[.*?\]\((.+?)\)"
        for target in re.findall(link, file.read_text()):
            assert (file.parent / target).is_file(), f"{file.name} links to {target}"


@pytest.mark.parametrize(("page", "blocks"), pages_with_code().items(), ids=pages_with_code())
def test_the_benchmark_would_run_every_block(page, blocks):
    for index, block in enumerate(blocks):
        if block.file:
            assert any(block.file in later.text for later in blocks[index + 1 :]), block.file
        else:
            assert block.language in ("sh", "console", "python"), block.text


def test_no_fence_escapes_the_reader_of_blocks():
    for file in FILES:
        if file.stem not in ("commands", "examples"):
            assert file.read_text().count("```") == 2 * len(blocks_of(file)), file.name


def test_a_console_block_pairs_commands_with_what_they_print():
    block = Block("console", "", "$ one \\\n    --two  # why\nprinted\n\n...\n$ three\n")
    assert block.commands() == [("one --two", ["printed", "..."]), ("three", [])]


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("step 12: return -3.5", True),
        ("step ... return", True),
        ("step 12: reward -3.5", False),
        ("return ... step", False),
    ],
)
def test_shown_output_may_differ_in_its_numbers_alone(line, shown):
    assert is_shown(line, "Started.\nstep   1,024: return 6e-3\n") == shown
