"""Some of Playground's environments with their defaults, scored on both engines."""

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import evaluate, trained
from benchmarks.harness.results import versions


@benchmark(environment=["CartpoleBalance", "WalkerWalk", "CheetahRun"], seed=[0])
def scores(environment: str, seed: int) -> Row:
    run = trained(f"playground:{environment}", seed)
    returns = {
        f"return_on_{physics}": round(evaluate(run.path, physics=physics)["return_mean"], 1)
        for physics in ("native", "mjx")
    }
    return {"seconds": run.seconds, **returns, "peers": versions("playground")}
