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
    notes = list(dict.fromkeys(map(_setting, stored)))
    done = [result["case"] for result in stored]
    if missing := [case for case in benchmark.cases if case not in done]:
        names = (" ".join(map(str, case.values())) for case in missing)
        notes.append(f"Not measured yet: {', '.join(names)}.")
    return f"{markdown(rows)}\n\n{' '.join(notes)}"


def medians(rows: Sequence[Row]) -> Row:
    """Of each column of numbers. A None is an event that never came, so it leaves no median."""
    columns = {name: [row[name] for row in rows if name in row] for name in _columns(rows)}
    return {
        name: round(statistics.median(values), 3)
        for name, values in columns.items()
        if all(type(value) in (int, float) for value in values)
    }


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


def _setting(result: Record) -> str:
    machine, peers = result["machine"], result["peers"]
    return (
        f"Measured at commit `{result['commit']}`, on {machine['cores']} cores "
        f"({machine['processor']}), with {_cell(result['versions'])}."
    ) + f" The peers were {_cell(peers)}." * bool(peers)
