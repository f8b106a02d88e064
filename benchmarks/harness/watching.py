"""A training, followed from outside: when it first learned, and each best policy on the way."""

import contextlib
import dataclasses
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.harness.commands import SUREFOOT
from surefoot.core.files import read_records
from surefoot.core.run_directory import RunDirectory
from surefoot.worker import delivery


@dataclasses.dataclass
class Watched:
    """Times are in seconds since the command started."""

    run: RunDirectory
    first_update: float | None = None
    policies: dict[float, bytes] = dataclasses.field(default_factory=dict)
    """Each best policy, by when it was on disk."""
    exported: float | None = None
    ended: float = 0.0
    engine: str = ""
    """With its device, as the run's last attempt announced them."""

    @property
    def steps_per_second(self) -> int:
        lines = read_records(self.run.metrics)
        return round(statistics.median(line["time/steps_per_second"] for line in lines))

    def export(self, moment: float, file: Path) -> Path:
        """What `surefoot export` would have written then."""
        with tempfile.TemporaryDirectory() as folder:
            then = RunDirectory(folder)
            shutil.copy(self.run.config, then.config)
            then.best.parent.mkdir()
            then.best.write_bytes(self.policies[moment])
            delivery.export(then, None)
            return shutil.move(then.policy, file)


def watch(
    arguments: Sequence[object],
    out: Path,
    environment: Mapping[str, str],
    seconds: float = float("inf"),
) -> Watched:
    """Run `surefoot train`, until it ends or for so many seconds after its first update."""
    seen, last = Watched(RunDirectory(out)), None
    command = [*SUREFOOT, "train", *map(str, arguments), "--out", str(out)]
    out.parent.mkdir(parents=True, exist_ok=True)
    # Beside the run, so that it can be read even if this process is killed.
    with out.with_name(f"{out.name}-output.log").open("w+") as log:
        started = time.monotonic()
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            now = round(time.monotonic() - started, 1)
            with contextlib.suppress(FileNotFoundError):
                if seen.first_update is None and "first update" in Path(log.name).read_text():
                    seen.first_update = now
                if seen.exported is None and seen.run.policy.exists():
                    seen.exported = now
                if (changed := seen.run.best.stat().st_mtime_ns) != last:
                    seen.policies[now], last = seen.run.best.read_bytes(), changed
            if last and seen.first_update and now > seen.first_update + seconds:
                process.terminate()
                process.wait()
            time.sleep(0.05)
        seen.ended = round(time.monotonic() - started, 1)
        log.seek(0)
        output = log.read()
    if process.returncode not in (0, 143):
        raise RuntimeError(output)
    seen.engine = re.findall(r"^Physics: (.*)\.$", output, re.MULTILINE)[-1]
    return seen
