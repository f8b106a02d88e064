"""Shows a run: a live panel on a terminal, and plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from surefoot.app.api.progress import Progress
from surefoot.core.text import duration, printable

_SECONDS_BETWEEN_LINES = 10.0
_ANNOUNCED = ("compiling", "exporting", "filming", "checking")
_NOT_SHOWN = ("return", "return_std", "best_return", "diverged")


class Display:
    """Shows nothing but warnings and the worker's own output."""

    def progress(self, progress: Progress) -> None:
        pass

    def notice(self, text: str) -> None:
        pass

    def warning(self, text: str) -> None:
        self.output(f"Warning: {text}\n")

    def output(self, text: str) -> None:
        print(printable(text), end="", file=sys.stderr, flush=True)


class PlainDisplay(Display):
    def __init__(self) -> None:
        self._shown_at = -_SECONDS_BETWEEN_LINES
        self._phase = ""

    def progress(self, progress: Progress) -> None:
        if progress.phase == "training":
            due = time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES
            if due or progress.step >= progress.steps:
                self._shown_at = time.monotonic()
                parts = [f"training {_percent(progress)}", *_pace(progress), *_scores(progress)]
                self.notice(" | ".join(parts))
        elif progress.phase != self._phase and progress.phase in _ANNOUNCED:
            self.notice(progress.phase)
        self._phase = progress.phase

    def notice(self, text: str) -> None:
        self.output(f"{text}\n")


class LiveDisplay(Display):
    def __init__(self, live: Live) -> None:
        self._live, self._spinner = live, Spinner("dots", style="cyan")
        self._unfinished_line = ""

    def progress(self, progress: Progress) -> None:
        row = Table.grid(padding=(0, 1))
        cells = self._spinner, Text(f"{progress.phase:<10}", style="bold")
        if progress.steps:
            bar = ProgressBar(progress.steps, progress.step, width=30, complete_style="cyan")
            row.add_row(*cells, bar, Text(_percent(progress)))
        else:
            row.add_row(*cells)
        lines = [parts for parts in (_pace(progress), _scores(progress)) if parts]
        self._live.update(Group(row, *(Text("  " + " · ".join(parts)) for parts in lines)))

    def notice(self, text: str) -> None:
        self._live.console.print(Text(printable(text)), soft_wrap=True)

    def warning(self, text: str) -> None:
        self._live.console.print(
            Text(printable(f"Warning: {text}"), style="yellow"), soft_wrap=True
        )

    def output(self, text: str) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + text).split("\n")
        for line in lines:
            self.notice(line)


@contextlib.contextmanager
def open_display(*, quiet: bool) -> Iterator[Display]:
    """Everything goes to standard error, which leaves standard output for results."""
    console = Console(stderr=True)
    if quiet:
        yield Display()
    elif not sys.stderr.isatty() or console.is_dumb_terminal or console.is_jupyter:
        yield PlainDisplay()
    else:
        redirect = sys.stdout.isatty()
        with Live(console=console, transient=True, redirect_stdout=redirect) as live:
            yield LiveDisplay(live)


def _percent(progress: Progress) -> str:
    return f"{min(100, 100 * progress.step // progress.steps)}%"


def _pace(progress: Progress) -> list[str]:
    if not progress.steps:
        return []
    parts = [f"step {progress.step:,}"]
    if progress.seconds_left is not None:
        parts += [
            f"{progress.steps_per_second:,.0f} steps/s",
            f"{duration(progress.seconds_left)} left",
        ]
    return parts


def _scores(progress: Progress) -> list[str]:
    scores = {
        name.removeprefix("eval/"): value
        for name, value in progress.metrics.items()
        if name.startswith("eval/")
    }
    if not scores:
        return []
    parts = [f"return {scores['return']:.4g} (best {scores['best_return']:.4g})"]
    return parts + [
        f"{printable(name)} {value:.4g}"
        for name, value in scores.items()
        if name not in _NOT_SHOWN
        and (name == "ending/success" or not name.startswith(("ending/", "failures_from/")))
    ]
