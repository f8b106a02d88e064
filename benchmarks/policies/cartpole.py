"""The cartpole tasks with their defaults, scored on 128 new episodes."""

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import evaluate, trained

# How many seeds each command gets. Many show that no collapse is delivered.
SEEDS = {
    "CartpoleBalance": 10,
    "CartpoleSwingup": 2,
    "CartpoleBalance --algo sac": 1,
    "CartpoleBalance --algo tqc": 1,
}


@benchmark(job=tuple(SEEDS))
def cartpole(job: str) -> Row:
    task, *flags = job.split()
    runs = [trained(task, seed, *flags) for seed in range(SEEDS[job])]
    returns = [round(evaluate(run.path)["return_mean"], 1) for run in runs]
    return {
        "seeds": list(range(SEEDS[job])),
        "most_seconds": max(run.seconds for run in runs),
        "lowest_return": min(returns),
        "highest_return": max(returns),
    }
