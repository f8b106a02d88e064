"""The hosts of a SLURM step, from the variables that `srun` sets."""

import dataclasses
import os
import re
from collections.abc import Callable

from surefoot.cluster.config import Cluster
from surefoot.cluster.meeting import meet

# Below the ports that Linux hands out by itself.
_PORTS = range(20_000, 32_000)


def with_slurm(
    cluster: Cluster, directory: str | None, job: str, note: Callable[[str], None]
) -> Cluster:
    """The step's tasks as one cluster, unless each was given a run of its own, as in a sweep."""
    found = None if cluster.hosts else _step(cluster)
    if found is None:
        return cluster
    cards = meet(found, "sweep", {"directory": directory, "job": job})
    if len({card["directory"] or card["job"] for card in cards}) < len(cards):
        return found
    note("Each task of this SLURM step has its own run, so they train apart.")
    return cluster


def _step(cluster: Cluster) -> Cluster | None:
    try:
        hosts, host, nodes, job, step = (
            int(os.environ[f"SLURM_{name}"])
            for name in ("STEP_NUM_TASKS", "PROCID", "STEP_NUM_NODES", "JOB_ID", "STEP_ID")
        )
        name = first_node(os.environ["SLURM_STEP_NODELIST"]) if nodes > 1 else "127.0.0.1"
    except (KeyError, ValueError):
        return None
    if hosts == 1:
        return None
    port = _PORTS[(job + 997 * step) % len(_PORTS)]
    return dataclasses.replace(cluster, coordinator=f"{name}:{port}", hosts=hosts, host=host)


def first_node(nodes: str) -> str:
    """Of a list such as gpu[03-05,09],cpu1."""
    return re.sub(r"\[(\d+)[^\]]*\]", r"\1", nodes).partition(",")[0]
