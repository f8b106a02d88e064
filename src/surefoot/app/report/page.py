"""The page, for one run or for several."""

import base64
import dataclasses
import itertools
import statistics
from collections.abc import Iterator, Sequence

from surefoot.app.report.charts import COLOURS, Line, line_chart, share_bar, swatch
from surefoot.app.report.markup import Markup, document, table, tag
from surefoot.app.report.summary import RunSummary, as_typed, step_of
from surefoot.core.run_directory import RunDirectory
from surefoot.core.text import duration, mean_and_spread

REFRESH_SECONDS = 10

_TERRAIN = ("curriculum/terrain/", "eval/crossed/")
_SECTIONS = {
    "Terrain: the worlds' mean level, and the share of evaluations that crossed": _TERRAIN,
    "Evaluations": ("eval/",),
    "Reward terms, for each step": ("reward/",),
    "Endings, in each update": ("ending/",),
    "Training": ("train/", "curriculum/", "ppo/", "sac/", "distill/", "time/steps_per_second"),
}
_INCIDENTAL = ("seed", "video", "checkpoint.")
_SHOWN_ELSEWHERE = ("eval/return", "eval/best_return")


@dataclasses.dataclass
class _Group:
    """Runs that differ only in their seeds."""

    name: str
    colour: str
    runs: list[RunSummary]


def report_page(directories: Sequence[RunDirectory], *, live: bool = False) -> bytes:
    runs = [RunSummary(directory) for directory in directories]
    groups = _grouped(runs)
    title = runs[0].directory.path.absolute().name if len(runs) == 1 else f"{len(runs)} runs"
    top = _summary(runs[0], live) if len(runs) == 1 else _comparison(groups)
    parts = *top, *_returns(groups), *_clip(groups), *_time(runs), *_incidents(runs)
    parts += tuple(_curves(groups))
    return document(title, [*parts, *_repeating(runs)], REFRESH_SECONDS * live)


def _grouped(runs: list[RunSummary]) -> list[_Group]:
    settings = [
        {"task": run.task, "algo": "ppo"}
        | {name: value for name, value in run.options.items() if not name.startswith(_INCIDENTAL)}
        for run in runs
    ]
    # Between tasks or algorithms, nearly everything differs.
    kinds = [name for name in ("task", "algo") if len({each[name] for each in settings}) > 1]
    members: dict[str, list[RunSummary]] = {}
    for run, own in zip(runs, settings, strict=True):
        kin = [each for each in settings if all(each.get(k) == own.get(k) for k in kinds)]
        options = dict.fromkeys(itertools.chain(*kin))
        names = kinds + [n for n in options if any(each.get(n) != own.get(n) for each in kin)]
        label = ", ".join(f"{name} {as_typed(own.get(name))}" for name in names) or run.task
        members.setdefault(label, []).append(run)
    coloured = zip(members.items(), itertools.cycle(COLOURS))
    return [_Group(name, colour, runs) for (name, runs), colour in coloured]


def _summary(run: RunSummary, live: bool) -> Iterator[Markup]:
    step, steps = run.last("step"), run.options.get("steps", 0)
    state = "training" if live else "finished" if step >= steps else "not finished"
    words = [run.task, str(run.options.get("algo", "ppo")).upper(), state]
    words += [f"{step:,.0f} steps in {duration(run.last('time/seconds'))}"]
    if run.best:
        words.append(f"best return {run.best[1]:.4g}, at step {run.best[0]:,}")
    if run.score is not None:
        words.append(f"{run.score:.4g} on fresh episodes")
    yield tag("p", " · ".join(words))
    if run.directory.video.is_file() and not live:
        film = base64.b64encode(run.directory.video.read_bytes()).decode()
        yield Markup(
            f'<video controls autoplay loop muted src="data:video/mp4;base64,{film}"></video>'
        )


def _comparison(groups: list[_Group]) -> Iterator[Markup]:
    def row(group: _Group) -> tuple[object, ...]:
        return (
            swatch(group.colour, group.name),
            ", ".join(str(run.options.get("seed")) for run in group.runs),
            mean_and_spread([run.best[1] for run in group.runs if run.best]),
            mean_and_spread([run.score for run in group.runs if run.score is not None]),
            duration(statistics.fmean(run.last("time/seconds") for run in group.runs)),
        )

    yield table(
        ("Settings", "Seeds", "Best return: mean ± deviation", "On fresh episodes", "Mean time"),
        map(row, groups),
    )


def _returns(groups: list[_Group]) -> Iterator[Markup]:
    runs, by_step = [run for group in groups for run in group.runs], _lines(groups, "eval/return")
    if not any(line.points for line in by_step):
        return
    by_time = [
        line._replace(points=[(run.seconds_at(step), value) for step, value in line.points])
        for run, line in zip(runs, by_step, strict=True)
    ]
    events = [(run, step_of(each), str(each.get("kind"))) for run in runs for each in run.incidents]
    steps = [(step, kind) for _, step, kind in events]
    seconds = [(run.seconds_at(step), kind) for run, step, kind in events]
    yield tag(
        "div",
        line_chart("Return, by steps", by_step, steps, width=500),
        line_chart("Return, by seconds", by_time, seconds, width=500),
        class_="charts large",
    )


def _clip(groups: list[_Group]) -> Iterator[Markup]:
    lines = [
        Line(str(run.directory.path), group.colour, run.failures_by_time())
        for group in groups
        for run in group.runs
    ]
    if not any(line.points for line in lines):
        return
    yield tag("h2", "Where in the clip it fails")
    if any(rate for line in lines for _, rate in line.points):
        title = "Failures a second, by seconds into the clip, in the parts that episodes reached"
        yield tag("div", line_chart(title, lines, width=1000), class_="charts large")
    else:
        yield tag("p", "Nowhere: no episode of the evaluation failed.")


def _time(runs: list[RunSummary]) -> Iterator[Markup]:
    yield tag("h2", "Where the time went")
    for run in runs:
        spent = run.time_spent()
        parts = zip(spent.items(), COLOURS, strict=False)
        key = [swatch(colour, f"{name} {duration(s)}") for (name, s), colour in parts if s]
        yield share_bar(list(spent.values()))
        yield tag("p", *[tag("span", run.directory.path)] * (len(runs) > 1), *key, class_="key")


def _incidents(runs: list[RunSummary]) -> Iterator[Markup]:
    rows = [
        (
            *[run.directory.path] * (len(runs) > 1),
            duration(run.seconds_at(step_of(each))),
            f"{step_of(each):,}",
            each.get("kind"),
            tag(
                "div",
                each.get("text", ""),
                tag("pre", "\n".join(map(str, each.get("evidence", ())))),
            ),
        )
        for run in runs
        for each in run.incidents
    ]
    yield tag("h2", "Incidents")
    heads = *["Run"] * (len(runs) > 1), "Time", "Step", "Kind", "What happened"
    yield table(heads, rows) if rows else tag("p", "None.")


def _curves(groups: list[_Group]) -> Iterator[Markup]:
    curves = [run.curves for group in groups for run in group.runs]
    names = {name for each in curves for name in each if any(y for _, y in each[name].points)}
    names = {name for name in names if not name.startswith("eval/failures_from/")}
    for heading, prefixes in _SECTIONS.items():
        shown = sorted(n for n in names if n.startswith(prefixes) and n not in _SHOWN_ELSEWHERE)
        names -= set(shown)
        if shown:
            charts = (line_chart(name, _lines(groups, name)) for name in shown)
            yield from (tag("h2", heading), tag("div", *charts, class_="charts"))


def _repeating(runs: list[RunSummary]) -> Iterator[Markup]:
    yield tag("h2", "To repeat")
    yield tag("pre", "\n".join(run.command() for run in runs), id="command")
    settings = [run.options | run.versions for run in runs]
    rows = (
        (name, *(as_typed(each.get(name, "")) for each in settings))
        for name in dict.fromkeys(itertools.chain(*settings))
    )
    heads = "Name", *(run.directory.path for run in runs)
    yield tag("details", tag("summary", "Every option, and versions"), table(heads, rows))


def _lines(groups: list[_Group], name: str) -> list[Line]:
    return [
        Line(str(run.directory.path), group.colour, run.curves[name].points)
        for group in groups
        for run in group.runs
    ]
