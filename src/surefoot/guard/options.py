"""The guard's options."""

from dataclasses import dataclass

from surefoot.core.errors import require


@dataclass(frozen=True)
class Guard:
    """The limits of the guard, which supervises the worker process and restarts it on failure."""

    compile_timeout: float | None = 1800.0
    """Seconds that one compilation may take. None means no limit."""
    stall_timeout: float | None = None
    """Seconds without a sign of life, outside compilations. None means no limit."""
    max_restarts: int = 8
    """Restarts allowed in a row with no progress between them."""
    require_gpu: bool = False
    """Stop rather than run on the CPU."""

    def __post_init__(self) -> None:
        for name in ("compile_timeout", "stall_timeout"):
            seconds = getattr(self, name)
            require(
                seconds is None or (isinstance(seconds, int | float) and seconds > 0),
                f"{name.replace('_', '-')} must be a positive number of seconds, or None for no "
                f"limit, not {seconds!r}.",
            )
        require(
            isinstance(self.max_restarts, int) and self.max_restarts >= 0,
            f"max-restarts must be a whole number, 0 or more, not {self.max_restarts!r}.",
        )
