"""G1Track on each reference clip, examined on the original G1."""

from pathlib import Path

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import Trained, trained
from benchmarks.harness.exams import G1, REFERENCES, examine

FPS = 60
SCORES = ("falls", "body_error", "path_error", "heading_error", "jitter")
SEEDS = {
    "g1_hands_up": [0],
    "g1_jazz_walk": [0],
    "g1_snap_kick": [0, 1, 2],
    "g1_snap_kick --task.timestep 0.005 --steps 50M": [0, 1],
}


@benchmark(*({"clip": clip, "seed": seed} for clip, seeds in SEEDS.items() for seed in seeds))
def tracking(clip: str, seed: int) -> Row:
    name, *flags = clip.split()
    run = trained_on(name, seed, *flags)
    score = examine(run.policy, G1, [file_of(name), "--fps", FPS], "track")
    return {"seconds": run.seconds} | {key: score.get(key) for key in SCORES}


def trained_on(clip: str, seed: int, *flags: str) -> Trained:
    return trained("G1Track", seed, "--clip", file_of(clip), "--fps", FPS, *flags)


def file_of(clip: str) -> Path:
    return REFERENCES / f"clips/{clip}.csv"
