"""The speed of `surefoot explain`, its memory on huge logs, and how often it is right."""

import csv
import json
import random
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, repeat

import psutil

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT
from benchmarks.harness.exams import REFERENCES

SEED = 0
MEGABYTES = 1000
MARKS = (
    "the labelled kind",
    "a newer kind",
    "not named",
    "another kind",
    "wrongly blamed on the user",
)
FAILURE = b"\nJaxRuntimeError: INTERNAL: cuSolver internal error\n"


def progress(rng: random.Random) -> str:
    return f"step {rng.randrange(10**8)}: loss={rng.random():.5f} reward={rng.random():.3f}"


LINES: dict[str, Callable[[random.Random], str]] = {
    "progress lines": lambda rng: f"{progress(rng)}\n",
    "no newlines": lambda rng: f"{progress(rng)} ",
    "colour and prefixes": lambda rng: f"3: [rank3]: \x1b[32m{progress(rng)}\x1b[0m\r\n",
    "one warning, repeated": lambda rng: (
        f"nefc overflow - please increase njmax beyond {rng.randrange(999)}\n"
    ),
    "tracebacks": lambda rng: (
        f'Traceback (most recent call last):\n  File "sweep.py", line {rng.randrange(999)}, in run'
        "\n    score = results[name]\nKeyError: 'score'\n"
    ),
}


@dataclass(frozen=True)
class Answer:
    kind: str
    seconds: float
    megabytes: float


def explain(chunks: Iterable[bytes]) -> Answer:
    started = time.perf_counter()
    command = [*SUREFOOT, "explain", "--json"]
    peak = 0
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for chunk in chunks:
            process.stdin.write(chunk)
            peak = max(peak, process.memory_info().rss)  # rusage would count this process's too
        process.stdin.close()
        said = json.load(process.stdout)
    return Answer(said["kind"], time.perf_counter() - started, peak / 1e6)


def huge_log(line: Callable[[random.Random], str], megabytes: int) -> Iterable[bytes]:
    rng = random.Random(SEED)
    megabyte = "".join(line(rng) for _ in range(30_000)).encode()[: 10**6]
    return chain(repeat(megabyte, megabytes // 2), [FAILURE], repeat(megabyte, megabytes // 2))


@benchmark(log=tuple(LINES))
def explain_speed(log: str) -> Row:
    """The log is piped to the real command, with one failure in its middle."""
    answer = explain(huge_log(LINES[log], MEGABYTES))
    return {
        "seconds": round(answer.seconds, 1),
        "most_megabytes": round(answer.megabytes),
        "answer": answer.kind,
    }


@benchmark(logs=["failure-logs", "failure-logs/more"])
def explain_accuracy(logs: str) -> Row:
    """The label `new` stands for a kind that the catalogue lacked when the log was labelled."""
    with (REFERENCES / logs / "index.tsv").open(encoding="utf-8") as index:
        rows = list(csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE))
    marks = dict.fromkeys(MARKS, 0)
    for row in rows:
        kind = explain([(REFERENCES / logs / row["file"]).read_bytes()]).kind
        if kind == row["kind"]:
            marks["the labelled kind"] += 1
        elif kind == "user-error":
            marks["wrongly blamed on the user"] += 1
        elif kind == "unknown":
            marks["not named"] += 1
        else:
            marks["a newer kind" if row["kind"] == "new" else "another kind"] += 1
    return {"count": len(rows)} | marks
