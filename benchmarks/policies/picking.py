"""The picking tasks with their defaults, examined on the arms' own files."""

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import evaluate, trained
from benchmarks.harness.exams import examine

# The exam's own area is the Panda's, and lies beyond the SO-101's reach.
SCENES = {
    "PandaPick": ["franka_emika_panda/mjx_single_cube.xml"],
    "So101Pick": [
        "robotstudio_so101/scene_box.xml",
        *("--patch", "0.15", "0.3", "-0.15", "0.15", "--heights", "0.08", "0.2"),
    ],
}


@benchmark(task=[*SCENES, "PandaPickPixels"], seed=[0])
def picking(task: str, seed: int) -> Row:
    teacher = [] if task in SCENES else ["--teacher", trained("PandaPick", seed).path]
    run = trained(task, seed, *teacher)
    row = {
        "seconds": run.seconds,
        "success_in_eval": round(evaluate(run.path)["ending/success"], 3),
    }
    if task in SCENES:
        scene, *area = SCENES[task]
        score = examine(run.policy, scene, area, "pick")
        late = examine(run.policy, scene, [*area, "--delay-ms", 10], "pick")
        row |= {"success_in_exam": score["success"], "10_ms_late": late["success"]}
        row |= {key: score[key] for key in ("median_distance", "joint_speed")}
    return row
