"""Options for devices and hosts. They are not stored, so they can change when a run is resumed."""

import dataclasses
import re

from surefoot.core.errors import require
from surefoot.core.options import require_positive, require_within

_ADDRESS = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+)):(\d{1,5})", re.ASCII)
_MAX_DEVICES, _MAX_HOSTS = 256, 65_536


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cluster:
    """The devices and hosts among which the worlds are divided."""

    devices: int | None = None
    """Devices on each host. None means every GPU, or one CPU device. A CPU gets virtual ones."""
    coordinator: str | None = None
    """NAME:PORT of host 0, which writes the run. SLURM supplies this, hosts and host."""
    hosts: int | None = None
    """How many processes train together. 1 keeps the tasks of a SLURM step apart."""
    host: int | None = None
    """The number of this process among the hosts, counting from 0."""
    join_timeout: float = 300.0
    """Seconds to wait for the other hosts, at the start and after a restart."""

    def __post_init__(self) -> None:
        require_positive(self, "", "join_timeout")
        require_within(self, "", 1, 86_400, "join_timeout")
        for name, most in (("devices", _MAX_DEVICES), ("hosts", _MAX_HOSTS)):
            count = getattr(self, name)
            require(
                count is None or (isinstance(count, int) and 1 <= count <= most),
                f"--{name} must be a whole number from 1 to {most:,}, not {count!r}.",
            )
        if self.coordinator is None and not self.host and self.hosts in (None, 1):
            return
        require(
            None not in (self.coordinator, self.hosts, self.host),
            "--coordinator, --hosts and --host go together, as in: --coordinator node1:7000 "
            "--hosts 2 --host 0.",
        )
        require(
            self.host in range(self.hosts or 0),
            f"--host counts from 0, so with --hosts {self.hosts} it cannot be {self.host}.",
        )
        self._address()

    @property
    def _is_shared(self) -> bool:
        return (self.hosts or 1) > 1

    def _address(self) -> tuple[str, int]:
        parts = _ADDRESS.fullmatch(str(self.coordinator))
        require(
            parts and 0 < int(parts[3]) < 2**16,
            f"--coordinator must be NAME:PORT, as in node1:7000, not {self.coordinator!r}.",
        )
        assert parts
        return parts[1] or parts[2], int(parts[3])
