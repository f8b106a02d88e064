"""The page about a deployment: its log, beside the same commands in simulation."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from surefoot.app.report.charts import COLOURS, Line, line_chart, swatch
from surefoot.app.report.markup import Markup, document, table, tag
from surefoot.core.deployment_log import DeploymentLog
from surefoot.core.files import Record

_MOST_POINTS, _JOINTS_SECONDS = 1500, 5.0
_LONGEST_STEP = 0.25  # in s
_LOGGED, _SIMULATED, _ASKED = (
    ("logged", COLOURS[0]),
    ("repeated in simulation", COLOURS[1]),
    ("asked", COLOURS[6]),
)

Value = Callable[[Record], float]


def deployment_page(log: DeploymentLog, simulated: list[Record]) -> bytes:
    (about, events), steps = log.read_events(), log.read_steps()
    names, running = about["joint_names"], _running(steps)
    words = [about["robot"] + ", simulated" * about["simulated"], about["policy"]]
    words += [about["started"][:19].replace("T", " ")]
    ending = next((event["cause"] for event in events if "cause" in event), None)
    parts = [
        tag("p", " · ".join(words)),
        tag("p", f"It stopped because {ending}." if ending else "The log ends without a stop."),
        table(("Seconds", "Phase"), ((f"{each['time']:.2f}", each["phase"]) for each in events)),
    ]
    if missing := _missing_seconds(steps, events):
        words = [f"Warning: {missing:.1f} s of steps are missing or damaged in this log."]
        parts.append(tag("p", tag("strong", *words)))
    if steps:
        key = (swatch(colour, name) for name, colour in (_LOGGED, _SIMULATED, _ASKED))
        parts.append(tag("p", *key, class_="key"))
        if not simulated:
            parts.append(tag("p", "Surefoot has no simulator of this robot to compare with."))
        marks = [(event["time"], event["phase"]) for event in events[1:]]
        parts += _section(
            "The whole log, over seconds. Dashed lines mark the phases",
            _whole_log(steps, simulated, marks),
        )
    if running:
        parts += (
            tag("h2", "Root mean squares, while the policy ran"),
            _joint_table(names, running, _running(simulated)),
        )
        heading = f"Joint angles in rad, in the policy's last {_JOINTS_SECONDS:g} seconds"
        parts += _section(heading, _joints(names, running, _running(simulated)))
    return document(log.path.absolute().name, parts)


def _missing_seconds(steps: list[Record], events: list[Record]) -> float:
    times = [0, *(step["time"] for step in steps), *(event["time"] for event in events[-1:])]
    gaps = np.diff(times)
    return float(gaps[gaps > _LONGEST_STEP].sum())


def _running(steps: list[Record]) -> list[Record]:
    return [step for step in steps if step["phase"] == "running"]


def _section(heading: str, charts: Iterator[Markup]) -> tuple[Markup, Markup]:
    return tag("h2", heading), tag("div", *charts, class_="charts large")


def _whole_log(
    steps: list[Record], simulated: list[Record], marks: list[tuple[float, str]]
) -> Iterator[Markup]:
    def chart(title: str, *lines: Line) -> Iterator[Markup]:
        if any(line.points for line in lines):
            yield line_chart(title, lines, marks, width=500)

    def both(field: str, value: Value) -> tuple[Line, Line]:
        return _line(_SIMULATED, simulated, field, value), _line(_LOGGED, steps, field, value)

    def lean(axis: int) -> tuple[Line, Line]:
        return both("gravity", lambda s: np.degrees(np.arcsin(np.clip(s["gravity"][axis], -1, 1))))

    def asked(axis: int, style: tuple[str, str] = _ASKED) -> Line:
        return _line(style, steps, "command", lambda step: step["command"][axis])

    def timing(field: str) -> Line:
        return _line(_LOGGED, steps, field, lambda step: 1000 * step[field], max)

    yield from chart("Leaning forward, in degrees", *lean(0))
    yield from chart("Leaning left, in degrees", *lean(1))
    yield from chart("Turning left, in rad/s", *both("gyro", lambda s: s["gyro"][2]), asked(2))
    yield from chart("Asked to go forward, in m/s", asked(0))
    yield from chart("Asked to go left, in m/s", asked(1))
    yield from chart("Mean torque, in N m", *both("torque", lambda s: np.abs(s["torque"]).mean()))
    hottest = _line(_LOGGED, steps, "temperature", lambda s: float(np.max(s["temperature"])), max)
    yield from chart("The hottest motor, in °C", hottest)
    yield from chart("The longest time between commands, in ms", timing("longest_gap"))
    yield from chart("The oldest reading, in ms", timing("age"))


def _joint_table(names: list[str], logged: list[Record], simulated: list[Record]) -> Markup:
    def column(steps: list[Record], field: str) -> np.ndarray:
        has_it = bool(steps) and field in steps[0]
        return np.array([step[field] for step in steps] if has_it else [[np.nan] * len(names)])

    angles = column(logged, "joint_pos")
    columns = {
        "From its target, rad": angles - column(logged, "target"),
        "From the simulated joint, rad": angles - column(simulated, "joint_pos"),
        "Torque, N m": column(logged, "torque"),
        "Simulated torque, N m": column(simulated, "torque"),
    }
    sizes = np.transpose([np.sqrt(np.square(values).mean(0)) for values in columns.values()])
    cells = ([f"{size:.3g}" if np.isfinite(size) else "-" for size in row] for row in sizes)
    rows = ((name, *row) for name, row in zip(names, cells, strict=True))
    return table(("Joint", *columns), rows)


def _joints(names: list[str], logged: list[Record], simulated: list[Record]) -> Iterator[Markup]:
    start = max(logged[0]["time"], logged[-1]["time"] - _JOINTS_SECONDS)
    logged, simulated = (
        [step | {"time": step["time"] - start} for step in steps if step["time"] >= start]
        for steps in (logged, simulated)
    )

    def line(style: tuple[str, str], steps: list[Record], field: str, joint: int) -> Line:
        return _line(style, steps, field, lambda step: step[field][joint])

    shown = (_ASKED, logged, "target"), (_SIMULATED, simulated, "joint_pos")
    for joint, name in enumerate(names):
        lines = [line(*each, joint) for each in (*shown, (_LOGGED, logged, "joint_pos"))]
        if any(each.points for each in lines):
            yield line_chart(name, lines, width=500)


def _line(
    style: tuple[str, str],
    steps: list[Record],
    field: str,
    value: Value,
    summary: Callable[[Sequence[float]], float] = lambda values: sum(values) / len(values),
) -> Line:
    """In a long log, each point sums up several steps."""
    points = [(step["time"], float(value(step))) for step in steps if field in step]
    points = [point for point in points if math.isfinite(point[1])]
    size = math.ceil(len(points) / _MOST_POINTS) or 1
    groups = (points[first : first + size] for first in range(0, len(points), size))
    return Line(*style, [(group[0][0], summary([y for _, y in group])) for group in groups])
