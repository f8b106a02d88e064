"""`surefoot check`."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro

from surefoot.app.api.robots import check
from surefoot.app.cli.parsing import parse
from surefoot.app.cli.shared import GuardFlags, NoCode, Robot, Terrain
from surefoot.app.jobs import DEFAULT_GUARD


@dataclasses.dataclass(frozen=True)
class Check:
    """Try an exported walking policy in plain MuJoCo, under latency, slip, load and pushes."""

    policy: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="DIR|POLICY")]
    """A run directory, or an ONNX file."""
    robot: Robot = None
    """MJCF, URDF, xacro, menagerie:NAME or a sheet. None means the run's own."""
    episodes: int = 8
    """For each condition. Each lasts 12 s."""
    terrain: Terrain = None
    """Try it on stairs_up, stairs_down, slopes, boxes or noise, in place of those conditions."""
    height: float | None = None
    """Of that terrain, such as each step's rise, in m. None means four, up to the hardest."""
    json: bool = False
    """Print a JSON list of the rows."""
    no_code: NoCode = False
    guard: GuardFlags = DEFAULT_GUARD


def main(arguments: Sequence[str]) -> int:
    flags = parse(Check, "check", arguments)
    rows = check(
        flags.policy,
        robot=flags.robot,
        episodes=flags.episodes,
        terrain=flags.terrain,
        height=flags.height,
        no_code=flags.no_code,
        guard=flags.guard,
    )
    if flags.json:
        print(json.dumps(rows))
        return 0
    if flags.terrain:
        print(f"{'Terrain':<24}{'Crossed':>10}{'Fell':>10}{'Stuck':>10}")
        for row in rows:
            crossed, falls, episodes = row["crossed"], row["falls"], row["episodes"]
            name = f"{row['terrain']}, {row['height']:g} m"
            share, stuck = f"{crossed} of {episodes}", episodes - crossed - falls
            print(f"{name:<24}{share:>10}{falls:>10}{stuck:>10}")
        return 0
    print(f"{'Condition':<24}{'Falls':>10}{'Speed error':>14}{'Turn error':>14}")
    for row in rows:
        falls = f"{row['falls']} of {row['episodes']}"
        speed, turn = (
            "-" if row[key] is None else f"{row[key]:.2f} {unit}"
            for key, unit in (("speed_error", "m/s"), ("turn_error", "rad/s"))
        )
        print(f"{_condition(row):<24}{falls:>10}{speed:>14}{turn:>14}")
    return 0


def _condition(row: dict[str, Any]) -> str:
    if row["latency"]:
        return f"Latency {1000 * row['latency']:.0f} ms"
    if row["friction"] is not None:
        return f"Friction {row['friction']}"
    if row["payload"]:
        return f"Payload {row['payload']:.0%} of mass"
    return f"Pushes of {row['push']} m/s" if row["push"] else "As the file has it"
