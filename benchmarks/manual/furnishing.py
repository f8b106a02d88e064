"""The files that the manual supposes its reader to have."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np

from benchmarks.harness.commands import trained
from benchmarks.harness.exams import REFERENCES, ROBOTS
from surefoot import mdp

CLIP = REFERENCES / "clips/g1_hands_up.csv"
COPIES = {
    "my_robot.urdf": ROBOTS / "anymal_c/anymal_c.urdf",
    "go2_description.urdf": ROBOTS / "unitree_go2/go2_description.urdf",
    "B_HandsUp.csv": CLIP,
    "dance.csv": CLIP,
}
TEXTS = {
    "my_env.py": """
import sys
sys.path.append("tests")
from brax_envs import Slider as MyEnv
""",
    "my_envs.py": """
import gymnasium
gymnasium.register("Robot-v0", "gymnasium.envs.classic_control:PendulumEnv", max_episode_steps=9)
""",
    "train.py": "print('trained')",
    # It works with jax 0.9, and fails with 0.10.
    "replicate.py": "import jax; jax.device_put_replicated(1.0, jax.local_devices())",
    "old-freeze.txt": "jax==0.9.2\njaxlib==0.9.2",
    "new-freeze.txt": "jax==0.10.2\njaxlib==0.10.2",
    "slurm-1234.out": "JaxRuntimeError: INTERNAL: cuSolver internal error",
    # The driver of a robot that lies still.
    "bus.py": """
import time, types
def newest_state():
    still = {"angles": [0, 0.9, -1.8] * 4, "speeds": [0] * 12, "gyro": [0, 0, 0]}
    return types.SimpleNamespace(arrived=time.monotonic(), quaternion_wxyz=[1, 0, 0, 0], **still)
def write(target, kp, kd):
    assert len(target) == len(kp) == len(kd) == 12
""",
}


def furnish(folder: Path, code: str) -> None:
    """Beside the files, a page gets the first tutorial's run, unless its code trains that run."""
    for name, original in COPIES.items():
        shutil.copy(original, folder / name)
    for name, text in TEXTS.items():
        (folder / name).write_text(f"{text}\n")
    (folder / "unitree_go1").symlink_to(ROBOTS / "unitree_go1")
    (folder / "my_arm.xml").write_text(mdp.so101.build().to_xml())
    parts = np.split(np.loadtxt(CLIP, delimiter=","), [3, 7], axis=1)
    motion = dict(zip(("root_pos", "root_rot", "dof_pos"), parts, strict=True), fps=60)
    (folder / "dance.pkl").write_bytes(pickle.dumps(motion))
    if "runs/go1" in code and not re.search(r"--out runs/go1\s", code):
        shutil.copytree(trained("Go1Walk", 0).path, folder / "runs/go1")
