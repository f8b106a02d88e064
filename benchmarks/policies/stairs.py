"""The tasks for stairs and for getting up, with their defaults."""

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import evaluate, trained
from benchmarks.harness.exams import COMMAND_SCORES, G1, GO1, examine

RISES = (0.1, 0.15, 0.18)
SEEDS = {"Go1WalkStairs": 3, "Go1WalkStairsBlind": 3, "G1WalkStairs": 1}


@benchmark(*({"task": task, "seed": seed} for task in SEEDS for seed in range(SEEDS[task])))
def stairs(task: str, seed: int) -> Row:
    teacher = ["--teacher", trained("Go1WalkStairs", seed).path] if "Blind" in task else []
    run, scene = trained(task, seed, *teacher), G1 if task == "G1WalkStairs" else GO1
    crossed = {
        f"crossed_at_{rise}": examine(run.policy, scene, ["--rise", rise], "stairs")["crossed"]
        for rise in RISES
    }
    flat = examine(run.policy, scene)
    scores = {f"flat_{key}": flat[key] for key in COMMAND_SCORES}
    return {"seconds": run.seconds} | crossed | scores


@benchmark(task=["Go1GetUp"], seed=[0])
def getting_up(task: str, seed: int) -> Row:
    run = trained(task, seed)
    result = evaluate(run.path, 100)  # whose rate leaves out episodes that blew up
    stood = round((100 - result["diverged"]) * result["success_rate"])
    return {"seconds": run.seconds, "stood_of_100": stood}
