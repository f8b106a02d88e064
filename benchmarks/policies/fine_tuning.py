"""Does a short run with --init-from and a heavier penalty make a walking Go1 thriftier?"""

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import trained
from benchmarks.harness.exams import WALKING_SCORES, examine


@benchmark(seed=range(3))
def fine_tuning(seed: int) -> list[Row]:
    base = trained("Go1Walk", seed, "--steps", "1.5M", "--no-video")
    more = "--init-from", base.path, "--steps", "600k", "--no-video"
    runs = {
        "base": base,
        "control": trained("Go1Walk", seed, *more),
        "thrifty": trained("Go1Walk", seed, *more, "--task.rewards.power", -4),
    }
    scores = {name: examine(run.policy) for name, run in runs.items()}
    return [
        {"run": name}
        | {key: score[key] for key in WALKING_SCORES}
        | {"change_of_power": f"{score['power'] / scores['base']['power'] - 1:+.0%}"}
        for name, score in scores.items()
    ]
