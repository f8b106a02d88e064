"""Walking tasks with their defaults, examined on the robots' original files."""

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import trained
from benchmarks.harness.exams import G1, GO1, HARD_FOR_A_BIPED, walking_scores

# For each command: the exam's scene, its flags, and those of a harder exam.
EXAMS = {
    "G1Walk": (G1, [], HARD_FOR_A_BIPED),
    "Go2Walk": ("unitree_go2/go2_description.urdf",),
    "Go1WalkRough": (GO1, ["--rough", 0.08], ["--rough", 0.15]),
    "Go1Walk --algo sac": (),
    "Go1Walk --learner.gru-layers 32": (),
}


@benchmark(job=tuple(EXAMS), seed=[0])
def walking(job: str, seed: int) -> Row:
    task, *flags = job.split()
    run = trained(task, seed, *flags)
    cost = {"seconds": run.seconds, "gigabytes": run.gigabytes}
    return cost | walking_scores(run.policy, *EXAMS[job])
