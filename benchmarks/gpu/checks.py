"""The checks that `check.py` runs. Each records its figures, and then raises if it has failed."""

import dataclasses
import importlib.metadata
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import tyro

from benchmarks.harness.commands import SUREFOOT, json_from
from benchmarks.harness.exams import HARD, REFERENCES, examine, require_references
from benchmarks.harness.results import ROOT
from benchmarks.harness.watching import Watched, watch
from benchmarks.speed.throughput import JOYSTICK
from benchmarks.speed.time_to_walk import is_fit, walks
from surefoot.core import machine
from surefoot.core.files import append_record, read_records
from surefoot.core.run_directory import RunDirectory
from surefoot.guard.hardware import read_hardware

# Playground's networks and batches. Its matrix products are JAX's default.
AS_THE_PEER = [
    *(
        "--num_envs=8192",
        "--num_updates_per_batch=4",
        "--num_minibatches=32",
        "--precision=default",
    ),
    *("--policy_hidden_layer_sizes=512,256,128", "--value_hidden_layer_sizes=512,256,128"),
    *("--learner.symmetry=false", "--learner.activation=swish"),
]
# Playground's own trainer, with what it needs to run on today's JAX and MuJoCo.
PLAYGROUND_PPO = REFERENCES / "offline/playground_ppo.py"
# Playground ignores MENAGERIE_ROOT unless it is imported this way, and would clone Menagerie.
WITH_MENAGERIE = """
import runpy, sys
from surefoot.envs.adapters.brax.playground import import_playground
import_playground()
del sys.argv[0]
runpy.run_path(sys.argv[0])
"""
DRAW = """
import json, sys
from benchmarks.speed.rendering import ours, poses
model, data = poses("CartpoleBalance", "fixed", int(sys.argv[1]))
print(json.dumps(ours(model, "fixed", data, shadows=False)))
"""
DEVICE = "import jax, json; print(json.dumps(jax.devices()[0].device_kind))"
PACKAGES = ("jax", "mujoco", "warp-lang", "playground", "brax")
SMALL = ["--learner.worlds=16", "--learner.horizon=8", "--learner.minibatches=2", "--steps=384"]
SMALL += ["--evaluation.episodes=2", "--task.episode-length=20"]
ZOO = [
    *("--algo", "tqc", "--env", "Pendulum-v1", "--num-threads", 1, "--n-jobs", 4, "-optimize"),
    *("--eval-episodes", 16, "--n-eval-envs", 8, "--seed", 8, "--vec-env", "dummy"),
    *("--sampler", "tpe", "--pruner", "median", "--no-plots", "--finalists", 1, "--reruns", 1),
]
# What an H100 must reach.
MOST_SECONDS_TO_WALK, MOST_SECONDS_WARM = 40, 120
LEAST_TIMES_PLAYGROUND, LEAST_FRAMES_PER_SECOND = 1.5, 500_000


@dataclasses.dataclass
class Checks:
    name: str
    out: Path
    rehearse: bool

    def setting(self) -> None:
        device, hardware = json_from(sys.executable, "-c", DEVICE), read_hardware()
        installed = {each.name: each.version for each in importlib.metadata.distributions()}
        versions = {name: installed.get(name) for name in PACKAGES}
        self._record(device=device, driver=hardware.driver, cores=machine.cores(), **versions)
        if device == "cpu" and not self.rehearse:
            raise SystemExit("JAX finds no GPU. `surefoot doctor` says why; --rehearse needs none.")

    def go1_cold(self) -> None:
        seen = self._train("Go1Walk", whole=True)
        self._require(seen.run.policy.exists(), "there is no policy")
        folder = seen.run.path / "bests"
        folder.mkdir()
        for moment, policy in seen.policies.items():
            (folder / f"{max(0, moment - seen.first_update):08.1f}").write_bytes(policy)

    def go1_exam(self) -> None:
        """The last policy on both exams, and then the earlier ones until one walks."""
        require_references()
        run = RunDirectory(self.out / "go1_cold")
        self._require(run.policy.exists(), "it needs the policy of go1_cold, in the same --out")
        bests = {float(file.name): file.read_bytes() for file in sorted(run.path.glob("bests/*"))}
        seen, short = Watched(run, policies=bests), ["--episodes", 1] * self.rehearse
        with ThreadPoolExecutor(machine.cores()) as pool:
            exams = short, [*short, *HARD]
            easy, hard = pool.map(lambda flags: examine(run.policy, flags=flags), exams)
            last = easy | {"hard_falls": hard["falls"]}
            self._record(**last, fit=is_fit(last))
            scores = {
                moment: pool.submit(
                    examine, seen.export(moment, run.path / f"{moment}.onnx"), flags=short
                )
                for moment in bests
                if moment <= MOST_SECONDS_TO_WALK
            }
            walking = next((at for at, score in scores.items() if walks(score.result())), None)
            pool.shutdown(cancel_futures=True)
        self._record(seconds_to_walk=walking)
        self._must(is_fit(last), "the policy is not fit for a robot")
        self._must(walking is not None, f"it does not walk within {MOST_SECONDS_TO_WALK} s")

    def doctor(self) -> None:
        output = subprocess.run([*SUREFOOT, "doctor", "--json"], stdout=subprocess.PIPE).stdout
        print(output.decode())
        findings = json.loads(output)["findings"]
        self._record(findings=[f"{each['severity']}: {each['kind']}" for each in findings])
        # Playground brings Brax, whose own trainers do not run on today's JAX.
        errors = {each["kind"] for each in findings if each["severity"] == "error"}
        self._require(errors <= {"removed-jax-api"}, "the doctor finds an error")

    def tests(self) -> None:
        environment = os.environ | ({"SUREFOOT_REHEARSE_GPU": "1"} if self.rehearse else {})
        pytest = [sys.executable, "-m", "pytest", "-q", "tests/test_gpu.py"]
        subprocess.run(pytest, cwd=ROOT, env=environment, check=True)

    def mjx(self) -> None:
        self._train("Go1Walk", "--physics=mjx")

    def portable(self) -> None:
        self._train("Go1Walk", "--physics=mjx", "--portable")

    def joystick(self) -> None:
        self._train(f"playground:{JOYSTICK}")

    def cartpole(self) -> None:
        self._train("playground:CartpoleBalance")

    def pixels(self) -> None:
        self._train("CartpoleBalancePixels", "--learner.worlds=4096")

    def fr3(self) -> None:
        self._train("Fr3Reach")

    def study(self) -> None:
        size = ["-n", 250, "--n-trials", 2] if self.rehearse else ["-n", 5000, "--n-trials", 8]
        shutil.rmtree(self.out / self.name, ignore_errors=True)
        words = [*SUREFOOT, "tune", *ZOO, *size, "--out", self.out / self.name]
        subprocess.run(list(map(str, words)), check=True)

    def g1(self) -> None:
        self._train("G1Walk")

    def pick(self) -> None:
        self._train("PandaPick")

    def joystick_speed(self) -> None:
        self._train(JOYSTICK, *AS_THE_PEER)

    def playground_speed(self) -> None:
        self._require(PLAYGROUND_PPO.exists(), f"{PLAYGROUND_PPO} is missing")
        size = [16, "tiny"] if self.rehearse else [20_000_000]
        words = [sys.executable, "-c", WITH_MENAGERIE, PLAYGROUND_PPO, JOYSTICK, "warp", *size]
        output = subprocess.check_output(list(map(str, words)), text=True)
        theirs = max(json.loads(line)["sps"] for line in output.splitlines() if line[:1] == "{")
        self._record(steps_per_second=theirs)
        times = self._rate_of("joystick_speed") / theirs
        self._record(surefoot_times_as_fast=round(times, 2))
        self._must(times >= LEAST_TIMES_PLAYGROUND, "Surefoot is not fast enough")

    def go1_warm(self) -> None:
        seen = self._train("Go1Walk", whole=True)
        self._must(seen.ended <= MOST_SECONDS_WARM, f"it took over {MOST_SECONDS_WARM} s")

    def renderer(self) -> None:
        rate = json_from(sys.executable, "-c", DRAW, 32 if self.rehearse else 4096)
        self._record(frames_per_second=rate["frames_per_second"])
        self._must(rate["frames_per_second"] >= LEAST_FRAMES_PER_SECOND, "it is not fast enough")

    def graph_mode(self) -> None:
        self._compare_with_defaults("--graph-mode=warp")

    def precision(self) -> None:
        self._compare_with_defaults("--precision=high")

    def _compare_with_defaults(self, flag: str) -> None:
        rate = self._train("Go1Walk", flag).steps_per_second
        self._record(flag=flag, times_the_default=round(rate / self._rate_of("go1_cold"), 2))

    def _train(self, task: str, *flags: str, whole: bool = False) -> Watched:
        """Unless it is to run whole, it is stopped ten seconds after its first update."""
        if self.rehearse:  # with the engine that a card would pick
            flags = ("--physics=warp", *flags, *SMALL)
        # A machine that was set up with no network may lack ffmpeg.
        can_film = whole and importlib.util.find_spec("imageio_ffmpeg")
        flags = (*flags, *["--no-video"] * (not can_film))
        shutil.rmtree(out := self.out / self.name, ignore_errors=True)
        seen = watch([task, *flags], out, os.environ, float("inf") if whole else 10)
        incidents = [each["kind"] for each in read_records(seen.run.incidents)]
        times = {"exported": seen.exported, "exit": seen.ended} if whole else {}
        self._record(
            engine=seen.engine,
            first_update=seen.first_update,
            steps_per_second=seen.steps_per_second,
            **times,
            incidents=incidents,
        )
        self._require(not incidents, "the guard had to step in")
        wanted = "mjx" if "--physics=mjx" in flags else "warp"
        self._require(seen.engine.startswith(wanted), f"it did not run on {wanted}")
        self._must("CPU" not in seen.engine, "it ran on the CPU")
        return seen

    def _rate_of(self, check: str) -> float:
        lines = read_records(self.out / "results.jsonl")
        rates = [each.get("steps_per_second") for each in lines if each["check"] == check]
        self._require(any(rates), f"{check} has no figure to compare with")
        return [*filter(None, rates)][-1]

    def _record(self, **figures: object) -> None:
        append_record(self.out / "results.jsonl", {"check": self.name} | figures)

    def _require(self, condition: object, problem: str) -> None:
        if not condition:
            raise SystemExit(f"Failed: {problem}.")

    def _must(self, condition: object, problem: str) -> None:
        """For figures, which mean nothing in a rehearsal."""
        self._require(condition or self.rehearse, problem)


def main(name: str, out: Path, /, rehearse: bool = False) -> None:
    jax.config.update("jax_platforms", "cpu")  # this process only exports
    getattr(Checks(name, out, rehearse), name)()


if __name__ == "__main__":
    tyro.cli(main)
