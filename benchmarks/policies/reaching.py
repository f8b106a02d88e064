"""Trains Fr3Reach with its defaults, and runs the export on Menagerie's FR3 in plain MuJoCo."""

import json
from pathlib import Path

import mujoco
import numpy as np
import onnxruntime

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import HELD_OUT_SEED, trained
from benchmarks.harness.exams import ROBOTS
from surefoot.sim.robots.fr3 import SPEED_LIMITS

JUMPS = 200
SECONDS_PER_JUMP = 2.0
CUBE_CENTRE, CUBE_SIZE = np.array([0.45, 0, 0.45]), 0.4


def score(policy: Path) -> dict[str, float]:
    """The arm steps at 2 ms, under gravity, which it compensates as the real one does."""
    spec = mujoco.MjSpec.from_file(str(ROBOTS / "franka_fr3/fr3.xml"))
    for body in spec.bodies[1:]:
        body.gravcomp = 1
    for joint in spec.joints:
        joint.actgravcomp = True  # it uses up the motors' torque
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)

    session = onnxruntime.InferenceSession(policy)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    lag = model.actuator_biasprm[:, 2] / model.actuator_biasprm[:, 1]
    rng, errors, fastest = np.random.default_rng(HELD_OUT_SEED), [], 0.0
    for _ in range(JUMPS):
        target = CUBE_CENTRE + CUBE_SIZE * rng.uniform(-0.5, 0.5, 3)
        for _ in range(round(SECONDS_PER_JUMP / about["control_dt"])):
            gap = target - data.site("attachment_site").xpos
            terms = [data.qpos, data.qvel, gap, gap / (np.linalg.norm(gap) + 0.03)]
            (action,) = session.run(["action"], {"obs": np.float32([np.concatenate(terms)])})
            for _ in range(round(about["control_dt"] / model.opt.timestep)):
                data.ctrl = data.qpos + lag * about["action_scale"] * action[0]
                mujoco.mj_step(model, data)
                fastest = max(fastest, np.max(np.abs(data.qvel) / SPEED_LIMITS))
        errors.append(np.linalg.norm(target - data.site("attachment_site").xpos))
    return {
        "mean_error_cm": round(100 * np.mean(errors), 2),
        "worst_error_cm": round(100 * np.max(errors), 2),
        "peak_share_of_speed_limit": round(fastest, 2),
    }


@benchmark(algo=["ppo", "sac", "tqc"], seed=[0])
def reaching(algo: str, seed: int) -> Row:
    run = trained("Fr3Reach", seed, "--algo", algo)
    return {"seconds": run.seconds} | score(run.policy)
