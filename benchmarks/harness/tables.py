"""Stored results as Markdown tables."""

import itertools
import statistics
from collections.abc import Iterable, Sequence

from benchmarks.harness import results
from benchmarks.harness.benchmark import Benchmark, Row
from surefoot.core.files import Record


def rows_of(stored: Iterable[Record]) -> list[Row]:
    return [result["case"] | row for result in stored for row in result["rows"]]


def table_of(benchmark: Benchmark) -> str:
    """The benchmark's figures, where they were measured, and which of its cases have none."""
    stored = results.read(benchmark)
    if not stored:
        return "These figures are not measured yet."
    rows = rows_of(stored)
    if benchmark.median:
        figures = [row for result in stored for row in result["rows"]]
        rows.append({next(iter(rows[0])): "Median"} | medians(figures))
    notes = _settings(stored)
    done = [result["case"] for result in stored]
    if missing := [case for case in benchmark.cases if case not in done]:
        notes.append(f"Not measured yet: {_names(missing)}.")
    return f"{markdown(rows)}\n\n{' '.join(notes)}"


def medians(rows: Sequence[Row]) -> Row:
    """Of each column of numbers. A None is an event that never came, so it leaves no median."""
    columns = {name: [row[name] for row in rows if name in row] for name in _columns(rows)}
    return {
        name: _median(values)
        for name, values in columns.items()
        if all(type(value) in (int, float) for value in values)
    }


def _median(values: Sequence[float]) -> float:
    """A whole one of counts is shown as a count."""
    median = round(statistics.median(values), 3)
    counts = all(type(value) is int for value in values)
    return int(median) if counts and median == int(median) else median


def markdown(rows: Sequence[Row]) -> str:
    names = _columns(rows)
    headings = [name[:1].upper() + name[1:].replace("_", " ") for name in names]
    lines = [headings, ["---"] * len(names), *([_cell(row.get(n)) for n in names] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(itertools.chain(*rows)))


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int() | float():
            return f"{value:,}"
        case list():
            return ", ".join(map(_cell, value))
        case dict():
            return ", ".join(f"{name} {_cell(each)}" for name, each in value.items())
    return " ".join(str(value).replace("|", r"\|").split())


def _names(cases: Iterable[Row]) -> str:
    return ", ".join(" ".join(map(str, case.values())) for case in cases)


def _settings(stored: Sequence[Record]) -> list[str]:
    """A sentence for each machine and set of versions, and one for the peers.

    Times differ between machines, so all but the most used one name their cases.
    """
    groups: dict[str, list[Record]] = {}
    for result in stored:
        machine, versions = result["machine"], _cell(result["versions"])
        where = f"on {machine['cores']} cores ({machine['processor']}), with {versions}"
        groups.setdefault(where, []).append(result)
    sentences: list[str] = []
    for where, own in sorted(groups.items(), key=lambda group: -len(group[1])):
        commits = " or ".join(dict.fromkeys(f"`{result['commit']}`" for result in own))
        cases = _names(result["case"] for result in own)
        opening = f"The exception is {cases}, measured" if sentences else "Measured"
        sentences.append(f"{opening} at commit {commits}, {where}.")
    peers = dict.fromkeys(
        f"{name} {version}" for result in stored for name, version in result["peers"].items()
    )
    return sentences + [f"The peers were {', '.join(peers)}."] * bool(peers)
