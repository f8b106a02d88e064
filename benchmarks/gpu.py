"""The GPU check: the tests marked gpu, then Go1Walk on each engine, and the renderer."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import tyro
from exam import EXAM, Watched, examine, walks, watch
from measuring import cold_cache, json_from, report, report_setting

ROOT = Path(__file__).parents[1]
ENGINES = {
    "warp": ["--physics", "warp"],
    "mjx": ["--physics", "mjx"],
    "portable": ["--physics", "mjx", "--portable"],
    "native": ["--physics", "native"],
}
# In a process of its own, since JAX never gives a card's memory back.
DEVICE = "import jax, json; print(json.dumps(jax.devices()[0].device_kind))"


def seconds_to_walk(seen: Watched) -> float | None:
    """Of training, until the first best policy that passes the exam."""

    files = [seen.export(moment, seen.run.path / f"{moment}.onnx") for moment in seen.policies]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for moment, score in zip(seen.policies, pool.map(examine, files), strict=True):
            if walks(score):
                pool.shutdown(cancel_futures=True)
                return round(moment - (seen.first_update or 0), 1)
    return None


def main(seconds: float = 45, rehearse: bool = False, tests: bool = True) -> None:
    """Args:
    seconds: Of training on each engine.
    rehearse: Go through it all on a CPU, with a few worlds. The figures then mean nothing.
    """
    jax.config.update("jax_platforms", "cpu")  # this process only exports
    device = json_from(sys.executable, "-c", DEVICE)
    if device == "cpu" and not rehearse:
        raise SystemExit("JAX finds no GPU. `surefoot doctor` says why; --rehearse needs none.")
    report_setting(device=device)
    failed = False
    if tests:
        environment = os.environ | ({"SUREFOOT_REHEARSE_GPU": "1"} if rehearse else {})
        pytest = [sys.executable, "-m", "pytest", "-q", "tests/test_gpu.py"]
        failed = subprocess.run(pytest, cwd=ROOT, env=environment).returncode != 0

    few = ["--learner.worlds", 8, "--evaluation.episodes", 2, "--task.episode-length", 20]
    for engine, flags in ENGINES.items():
        flags = [
            *flags,
            "--no-video",
            "--max-restarts",
            0,
            *(few if rehearse else ["--require-gpu"]),
        ]
        with cold_cache() as environment, tempfile.TemporaryDirectory() as out:
            try:
                seen = watch(["Go1Walk", *flags], Path(out), environment, seconds)
            except RuntimeError as error:
                report(engine=engine, failure=str(error)[-2000:])
                failed = True
                continue
            report(
                engine=engine,
                first_update=seen.first_update,
                steps_per_second=seen.steps_per_second,
                seconds_to_walk=seconds_to_walk(seen) if EXAM.exists() else "there is no exam",
            )
    subprocess.run([sys.executable, ROOT / "benchmarks/render.py", "--no-peer"], check=True)
    sys.exit(failed)


if __name__ == "__main__":
    tyro.cli(main)
