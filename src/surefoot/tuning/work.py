"""One training of a study, in a guarded process."""

import contextlib
import dataclasses
import math
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

from surefoot.base.errors import Busy, SurefootError
from surefoot.base.files import Record, append_record
from surefoot.base.layout import RunDirectory
from surefoot.guard.supervisor import Guard, Incident
from surefoot.worker.client import Interrupted, Unexplained, run_job


@dataclasses.dataclass(frozen=True)
class Result:
    kind: Literal["scored", "diverged", "failed", "stopped"]
    score: float = -math.inf
    steps: int = 0
    diagnosis: str = ""


@dataclasses.dataclass(eq=False)
class Work:
    label: str
    directory: RunDirectory
    arguments: dict[str, Any]
    """Those of the worker's trial job."""
    stop: threading.Event = dataclasses.field(default_factory=threading.Event)

    def carry_out(
        self,
        guard: Guard,
        environment: Mapping[str, str],
        on_evaluation: Callable[[int, float], None],
        on_warning: Callable[[str], None],
    ) -> Result:
        def on_message(message: Record) -> None:
            if message["event"] == "evaluation":
                on_evaluation(message["number"], message["score"])

        def on_incident(incident: Incident) -> None:
            with contextlib.suppress(OSError):  # the next attempt will report a full disk
                append_record(self.directory.incidents, incident.record())
            if incident.remedy:
                on_warning(incident.text)

        try:
            with self._sole_writer() as lock:
                # The guard takes any SIGTERM for a wish to stop, but only the study may wish that.
                for _ in range(guard.max_restarts + 1):
                    with contextlib.suppress(Interrupted):
                        return _result(
                            run_job(
                                "trials.trial",
                                {"directory": self.directory} | self.arguments,
                                guard,
                                environment=environment,
                                pass_fds=(lock,),
                                on_message=on_message,
                                on_incident=on_incident,
                                on_output=self._log,
                                stop=self.stop,
                            )
                        )
                    if self.stop.is_set():
                        return Result("stopped")
            return Result("failed", diagnosis="Signals from outside kept stopping it.")
        except Unexplained as error:
            return Result("failed", diagnosis=self._last_words() or str(error))
        except SurefootError as error:
            return Result("stopped" if self.stop.is_set() else "failed", diagnosis=str(error))

    def discard_checkpoints(self) -> None:
        """The metrics and the best policy stay."""
        shutil.rmtree(self.directory.checkpoints, ignore_errors=True)

    @contextlib.contextmanager
    def _sole_writer(self) -> Iterator[int]:
        """A killed study's worker may take a moment to go."""
        with contextlib.ExitStack() as stack:
            while True:
                try:
                    lock = stack.enter_context(self.directory.sole_writer())
                    break
                except Busy:
                    if self.stop.wait(0.5):
                        raise
            yield lock

    def _log(self, text: str) -> None:
        with contextlib.suppress(OSError), self.directory.output.open("ab") as file:
            file.write(text.encode(errors="replace"))

    def _last_words(self) -> str:
        with contextlib.suppress(OSError):
            if output := self.directory.output.read_text(errors="replace").strip():
                return f"{output.splitlines()[-1][:300]} (see {self.directory.output})"
        return ""


def _result(answer: Record) -> Result:
    if "diverged" in answer:
        return Result("diverged", diagnosis=answer["diverged"])
    return Result("scored", answer["score"], answer["steps"])
