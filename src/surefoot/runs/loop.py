"""The one training loop."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable

import jax
import numpy as np

from surefoot.base.errors import Diverged, InputError, Overflow, Unstable
from surefoot.base.files import remove_partial_files
from surefoot.base.layout import RunDirectory
from surefoot.envs.env import OVERFLOW_FAULT
from surefoot.learn.learner import Learner
from surefoot.runs import hosts
from surefoot.runs.budget import Budget
from surefoot.runs.checkpoints import Checkpoint, CheckpointWriter, load_checkpoint, save_best
from surefoot.runs.config import RunConfig
from surefoot.runs.evaluation import Evaluator
from surefoot.runs.log import MetricsLog, NoLog, record_incident

# Blow-ups are always counted, and told of once they are this share of the steps.
_ALARMING_DIVERGENCE = 0.01
_MOST_SKIPPED = 20
_REMEDIES = {
    "checkpoint-damaged": "earlier-checkpoint",
    "inexact-resume": "new-episodes",
    "policy-collapse": "roll-back",
    "nan-physics": "reset-worlds",
    "nan-task": "reset-worlds",
    "nan-update": "skip-update",
}


@dataclasses.dataclass(frozen=True)
class Callbacks:
    on_phase: Callable[[str], None] = lambda phase: None
    on_update: Callable[[int, dict[str, float]], None] = lambda step, metrics: None
    on_incident: Callable[[str], None] = lambda text: None
    should_stop: Callable[[], bool] = lambda: False


class Training:
    """A run, picked up at its last checkpoint if it has one."""

    def __init__(
        self,
        directory: RunDirectory,
        config: RunConfig,
        learner: Learner,
        evaluator: Evaluator,
        callbacks: Callbacks,
        budget: Budget | None = None,
    ) -> None:
        self._directory, self._config, self._callbacks = directory, config, callbacks
        self._learner, self._evaluator = learner, evaluator
        self.budget = budget or Budget(config.steps, config.evaluation.every)
        self._has_compiled = False
        self._skipped = 0
        damage: list[str] = []
        restored = load_checkpoint(directory, learner, damage.append)
        inexact, self._created = None, time.monotonic()
        if restored is None or not self.budget.is_spent(restored):
            learner.prepare(init=restored is None)
        if restored is None:
            state = learner.init(config.seed)
            restored = Checkpoint(state, state.agent)
        elif not self.budget.is_spent(restored):
            restored.state, inexact = learner.resume(restored.state)
        self.now = restored
        if inexact:
            remedy = "The run goes on with new episodes, and keeps all that it has learned."
            self._incident("inexact-resume", f"At step {restored.step:,}, {inexact}", remedy)
        for reason in damage:
            remedy = f"The run goes on from the checkpoint at step {restored.step:,}."
            self._incident("checkpoint-damaged", reason, remedy)

    def run(self) -> bool:
        """Train until the last step, or until told to stop. Returns whether it got to the end."""
        directory = self._directory
        if hosts.leads():
            for folder in (directory.path, directory.checkpoints, directory.best.parent):
                remove_partial_files(folder)
        if self.now.step:
            self._save_best()  # the one on disk may be damaged, or from after the checkpoint
        saved_at = time.monotonic() if self.now.step else -math.inf
        checkpoints = CheckpointWriter(directory, self.now, self._config.checkpoint.keep)
        log = MetricsLog(directory, self.now.step) if hosts.leads() else NoLog()
        with contextlib.closing(log), contextlib.closing(checkpoints):
            while not self.budget.is_spent(self.now):
                first = self.now.step == 0
                metrics = self._iterate()
                log.write(self.now.step, metrics)
                last, due = hosts.anyone(
                    self._callbacks.should_stop() or self.budget.is_spent(self.now),
                    time.monotonic() - saved_at >= self._config.checkpoint.seconds,
                )
                if last or due:
                    log.sync()  # or a power cut could leave a gap before the checkpoint
                    checkpoints.save(self.now)
                    saved_at = time.monotonic()
                if first or last:
                    checkpoints.wait()
                self._callbacks.on_update(self.now.step, metrics)
                if last:
                    break
        return self.budget.is_spent(self.now)

    def _iterate(self) -> dict[str, float]:
        now, learner, size = self.now, self._learner, self._learner.steps_per_update
        first, evaluations = now.step == 0, self.budget.evaluations(now)
        started, physics = time.monotonic(), learner.env._native_seconds()
        if not self._has_compiled:
            started = self._created
        if first:  # not on resuming: the guard cuts a stop short while anything compiles
            self._evaluator.prepare(learner.policy(now.state.agent))
        now.state, arrays = learner.update(
            now.state, np.float32(now.step), np.float32(now.standing.pace)
        )
        metrics = {name: float(value) for name, value in jax.device_get(arrays).items()}
        seconds = time.monotonic() - started
        metrics["time/steps_per_second"] = size / seconds
        now.step += size
        if physics := learner.env._native_seconds() - physics:
            metrics["time/physics"] = physics
        if self._has_compiled:
            now.learning_seconds += seconds
        else:
            metrics["time/compiling"] = seconds - physics
        self._has_compiled = True
        self._report_fault(int(metrics.pop("fault")), first)
        self._report_trouble(metrics, first)

        if first or self.budget.evaluations(now) > evaluations or self.budget.is_spent(now):
            metrics |= self._evaluate(first)
            metrics["time/evaluating"] = time.monotonic() - started - seconds
        now.seconds += time.monotonic() - started
        return metrics | {"time/seconds": now.seconds}

    def _evaluate(self, first: bool) -> dict[str, float]:
        now = self.now
        self._callbacks.on_phase("evaluating")
        result = self._evaluator(self._learner.policy(now.state.agent))
        self._report_fault(result.fault, first)
        if first and not math.isfinite(result.mean):
            raise Unstable(
                "The physics blew up in every episode of the first evaluation. Shorten the model's "
                "time step, or add damping or armature."
            )
        now.standing, verdict = now.standing.after(
            now.step, result.mean, result.standard_error, self._config.evaluation.patience
        )
        if verdict == "best":
            now.best_agent = now.state.agent
            self._save_best()
        elif verdict == "collapsed":
            now.state = dataclasses.replace(now.state, agent=now.best_agent)
            self._incident(
                "policy-collapse",
                f"By step {now.step:,} the return had fallen from {now.standing.best_return:.4g} "
                f"to {result.mean:.4g}, and stayed down.",
                f"The policy is rolled back to step {now.standing.best_step:,}, and updates are "
                f"now {now.standing.pace:.0%} of their first size.",
            )
        return {f"eval/{name}": value for name, value in result.measures.items()} | {
            "eval/return": result.mean,
            "eval/return_std": result.std,
            "eval/best_return": now.standing.best_return,
        }

    def _save_best(self) -> None:
        if hosts.leads():
            save_best(self._directory, self._learner.policy(self.now.best_agent), self.now.standing)

    def _report_fault(self, fault: int, first: bool) -> None:
        """A NaN from the task is a bug to fix at the start, and no reason to lose a long run."""
        if not fault:
            return
        if fault == OVERFLOW_FAULT:
            raise Overflow
        evidence = f"{self._learner.env.spec.faults[fault - 1]} gave NaN or infinity."
        if first:
            raise InputError(f"{evidence} Look for a division, root, logarithm or arccos in it.")
        self._incident("nan-task", evidence, "Such worlds are reset and left out of the update.")

    def _report_trouble(self, metrics: dict[str, float], first: bool) -> None:
        diverged = metrics["train/diverged"] / self._learner.steps_per_update
        if first and diverged > 0.5:
            raise Unstable(
                f"The physics blew up in {diverged:.0%} of the first steps. Shorten the model's "
                "time step, add damping or armature, or weaken the motors."
            )
        self._skipped = self._skipped + 1 if metrics["train/skipped"] else 0
        if self._skipped >= _MOST_SKIPPED:
            raise Diverged(
                f"{_MOST_SKIPPED} updates in a row gave weights that are not finite. Look for "
                "huge rewards or observations in the task. The best policy so far is kept."
            )
        if self._skipped:
            evidence = "An update gave weights that are not finite."
            self._incident("nan-update", evidence, "Such updates are skipped and counted.")
        if diverged > _ALARMING_DIVERGENCE:
            self._incident(
                "nan-physics",
                f"The physics blew up in over {_ALARMING_DIVERGENCE:.0%} of steps, which calls for "
                "a shorter time step or more damping.",
                "Such worlds are reset and left out of the update.",
            )

    def _incident(self, kind: str, evidence: str, response: str) -> None:
        text = f"{evidence} {response}"
        if hosts.leads() and record_incident(
            self._directory, kind, self.now.step, evidence, _REMEDIES[kind], text
        ):
            self._callbacks.on_incident(text)
