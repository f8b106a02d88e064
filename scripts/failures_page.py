"""The manual's page of failures, from the guard's catalogue."""

from collections.abc import Iterator

from surefoot.guard.catalogue import CONFIDENCE, TOPICS, Failure, Remedy
from surefoot.guard.compressed import MAX_MEGABYTES

_TITLES = {
    "compiler": "The compiler",
    "cuda": "CUDA and the driver",
    "packages": "Package versions",
    "runtime": "Memory, crashes and hangs",
    "limits": "Limits of the machine",
    "training": "Simulation and training",
    "other": "Everything else",
}

_INTRODUCTION = f"""\
# Failures

These are the failures that Surefoot can name. `surefoot explain` finds them in a log, and the
guard tries their remedies, from the top of each table down, when it restarts a program. Every
`kind` in an `incidents.jsonl` is a heading here.

```sh
surefoot explain slurm-1234.out
cat slurm-1234.out | surefoot explain --json
```

The answer is the root cause, which is often not the last line. A warning is not blamed for an
exception or a signal that came later, unless it is a known cause of it.

An exception that has no known wording is judged by its frames. If one package lacks a name or an
argument that another uses, the answer is version skew, and names both as far as the log shows them.
If the traceback's `site-packages` folder is on this machine, the fix gives their versions, and a
pair that should fit where the calling package declares one. Nothing in that folder is run. The
answer is `user-error` only if the last frame outside JAX is your own, or if JAX's message describes
a misuse. Any other exception is `unknown`, and the answer says where it was raised.

A log may be compressed with gzip, bzip2, xz or zip, up to {MAX_MEGABYTES} MB unpacked.
Unpack a larger one, or one in another format, into a pipe to `surefoot explain`.

`--json` prints:

| Field | Meaning |
|---|---|
| `kind` | One of the headings below |
| `warning` | True if the evidence alone does not stop a program |
| `cause`, `fix`, `confidence`, `sources` | As below |
| `evidence` | The lines that show it, without colour codes or launchers' prefixes |
| `also` | Other kinds that left a trace |

This project has not run any fix or remedy on a GPU. Each is marked with what is known of it:

| Mark | Meaning |
|---|---|"""


def page() -> str:
    lines = [_INTRODUCTION]
    lines += (f"| {mark} | {meaning} |" for mark, meaning in CONFIDENCE.items())
    for topic, failures in TOPICS.items():
        lines.append(f"\n## {_TITLES[topic]}")
        lines += (f"\n{paragraph}" for failure in failures for paragraph in _section(failure))
    return "\n".join(lines)


def _section(failure: Failure) -> Iterator[str]:
    yield f"### {failure.kind}"
    yield failure.cause
    mark = "" if failure.kind in ("benign", "unknown") else f" ({failure.confidence})"
    yield f"**Fix**{mark}. {failure.advice}"
    for case in failure.cases:
        stops = "" if case.restart else " The guard does not restart for this."
        yield f"- {case.cause} **Fix** ({case.confidence}). {case.advice}{stops}"
    if failure.remedies:
        yield "\n".join(
            ["| Remedy | Setting | Mark |", "|---|---|---|", *map(_row, failure.remedies)]
        )
    case_sources = (url for case in failure.cases for url in case.sources)
    if sources := dict.fromkeys([*failure.sources, *case_sources]):
        yield "Sources: " + ", ".join(f"[{_short(url)}]({url})" for url in sources)


def _row(remedy: Remedy) -> str:
    summary = remedy.summary[0].upper() + remedy.summary[1:]
    if remedy.fallback:
        summary += " (Surefoot's own runs)"
    if remedy.changes_experiment:
        summary += "; changes the experiment"
    settings = " ".join(f"`{each}`" for each in remedy.settings)
    return f"| {summary} | {settings} | {remedy.evidence} |"


def _short(url: str) -> str:
    *_, repository, _, number = url.split("/")
    return f"{repository} {number}"
