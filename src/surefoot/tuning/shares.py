"""Divides the machine among a study's jobs."""

import os

from surefoot.base import machine
from surefoot.guard.hardware import (
    DEFAULT_FRACTION,
    FRACTION_VARIABLES,
    SHARERS_VARIABLE,
    visible_cards,
)


def shares(jobs: int, threads: int | None = None) -> list[dict[str, str]]:
    """The environment variables of each job."""
    threads = threads or max(1, machine.cores() // jobs)
    cards = visible_cards()
    return [_cpu_share(job, jobs, threads) | _gpu_share(job, jobs, cards) for job in range(jobs)]


def _cpu_share(job: int, jobs: int, threads: int) -> dict[str, str]:
    # XLA sizes its thread pool by PJRT_NPROC.
    pools = (machine.CORES_VARIABLE, "PJRT_NPROC", "OMP_NUM_THREADS")
    share = dict.fromkeys(pools, str(threads))
    cpus = machine.cpus()
    # With too few to go round, pinning would leave some idle while others are shared.
    if (each := len(cpus) // jobs) >= threads:
        share[machine.CPUS_VARIABLE] = ",".join(map(str, cpus[job * each : (job + 1) * each]))
    return share


def _gpu_share(job: int, jobs: int, cards: list[str]) -> dict[str, str]:
    if not cards:
        return {}
    card = job % len(cards)
    name = next(filter(os.environ.get, FRACTION_VARIABLES), FRACTION_VARIABLES[-1])
    try:
        whole = float(os.environ.get(name) or DEFAULT_FRACTION)
    except ValueError:
        whole = DEFAULT_FRACTION
    sharers = len(range(card, jobs, len(cards)))
    return {
        "CUDA_VISIBLE_DEVICES": cards[card],
        name: f"{whole / sharers:.3g}",
        SHARERS_VARIABLE: str(sharers),
    }
