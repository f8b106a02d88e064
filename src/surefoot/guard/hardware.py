"""The machine's NVIDIA cards and driver, found without starting CUDA."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

# The share of a card's memory that JAX takes. It refuses to start if both are set.
FRACTION_VARIABLES = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
DEFAULT_FRACTION = 0.75
# How many of a study's jobs are on this process's card.
SHARERS_VARIABLE = "SUREFOOT_GPU_SHARERS"

_JETSON_RELEASE = Path("/etc/nv_tegra_release")
_KERNEL_MODULE = Path("/proc/driver/nvidia/version")
_CONTROL_DEVICE = Path("/dev/nvidiactl")
_WSL_NVIDIA_SMI = "/usr/lib/wsl/lib/nvidia-smi"
_COLUMNS = ("name", "driver_version", "memory.total", "memory.free", "compute_cap")
_CORRUPT_INFOROM = 14  # An exit status of nvidia-smi that is no verdict on the driver.


@dataclass(frozen=True)
class Gpu:
    """A card. Jetsons and old drivers leave some of the numbers out."""

    name: str
    compute_capability: float | None = None
    total_mib: float | None = None
    free_mib: float | None = None


@dataclass(frozen=True)
class Hardware:
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    """Such as "550.54.14"."""
    jetson: str | None = None
    """The Jetson Linux release, such as "R36"."""
    driver_error: str | None = None
    """What nvidia-smi said, if it is installed and failed."""


def read_driver() -> Hardware:
    """The part of `read_hardware` that files tell at once: no cards."""
    release = _read(_JETSON_RELEASE)
    jetson = None if release is None else _first(r"R\d+", release) or "unknown release"
    # A container that was given no card still sees the host's kernel module.
    module = _read(_KERNEL_MODULE) if _CONTROL_DEVICE.exists() else None
    return Hardware(driver=_first(r"\b\d{3}\.\d+(\.\d+)?", module or ""), jetson=jetson)


def read_hardware(timeout: float = 10) -> Hardware:
    """Ask nvidia-smi, which hangs when the driver does. Instant where it is not installed."""
    known = read_driver()
    program = shutil.which("nvidia-smi") or shutil.which(_WSL_NVIDIA_SMI)
    if program is None:
        return known
    status, output = _query(program, _COLUMNS, timeout)
    if status and "compute_cap" in output:  # Old drivers lack that column.
        status, output = _query(program, _COLUMNS[:-1], timeout)
    if status not in (0, _CORRUPT_INFOROM):
        error = " ".join(output.split())[:300] or f"exit status {status}"
        return Hardware((), known.driver, known.jetson, error)

    gpus, driver = [], known.driver
    for line in output.splitlines():
        cells = [cell.strip() for cell in line.split(",")]
        if len(cells) >= len(_COLUMNS) - 1:
            name, version, total, free, capability, *_ = [*cells, ""]
            gpus.append(Gpu(name, _number(capability), _number(total), _number(free)))
            driver = _first(r"^\d+(\.\d+)+", version) or driver
    return Hardware(tuple(gpus), driver, known.jetson)


def _query(program: str, columns: tuple[str, ...], timeout: float) -> tuple[int, str]:
    try:
        process = subprocess.Popen(
            [program, f"--query-gpu={','.join(columns)}", "--format=csv,noheader,nounits"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    except OSError as error:
        return 1, f"it cannot be run: {error.strerror}"
    try:
        output, _ = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        # Not waited for: a process stuck inside the driver outlives even SIGKILL.
        process.kill()
        return 1, f"no answer in {timeout:g} s"
    return process.returncode, output


def _read(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return None


def _first(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[0] if match else None


def _number(cell: str) -> float | None:
    digits = _first(r"^\d+(\.\d+)?", cell)
    return float(digits) if digits else None


def visible_cards() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [card.strip() for card in visible.split(",") if card.strip() not in ("", "-1")]
    hardware = read_hardware()
    return [str(index) for index in range(len(hardware.gpus) or bool(hardware.jetson))]


def card_identities() -> str:
    """Under a scheduler, each of several processes may see a card of its own as number 0."""
    program = shutil.which("nvidia-smi")
    return _query(program, ("uuid",), 10)[1] if program else ""
