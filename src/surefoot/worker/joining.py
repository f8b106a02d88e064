"""Sets up JAX's devices and hosts. This must come before anything else uses JAX."""

import collections
import importlib.metadata
import os
import socket

import jax

from surefoot.app.cluster.config import Cluster
from surefoot.app.cluster.meeting import listening_address, meet, require_alike
from surefoot.core import messages
from surefoot.core.errors import require
from surefoot.core.files import Record
from surefoot.guard.hardware import card_identities, is_slice, visible_cards

_MUST_MATCH = ("surefoot", "jax", "jaxlib", "mujoco", "mujoco-mjx", "equinox", "optax")
# JAX's own limits leave the others hanging for minutes when a host dies.
_HEARTBEAT_SECONDS, _SHUTDOWN_SECONDS, _START_SECONDS = 20, 20, 60


def join(cluster: Cluster) -> None:
    if cluster.devices:
        jax.config.update("jax_num_cpu_devices", cluster.devices)
    if not cluster._is_shared:
        return
    messages.send("notice", text=f"Host {cluster.host} of {cluster.hosts}, waiting for the others.")
    gpus = [] if os.environ.get("JAX_PLATFORMS") == "cpu" else visible_cards()
    facts = {package: importlib.metadata.version(package) for package in _MUST_MATCH}
    facts |= {"--devices": str(cluster.devices), "the number of GPUs": str(len(gpus))}
    seat = [socket.gethostname(), gpus, card_identities() if gpus else ""]
    own = {"facts": facts, "seat": seat, "asked": messages.fallbacks()}
    cards = meet(cluster, "training", own)
    require_alike([card["facts"] for card in cards])

    # A remedy that one host's guard asked for changes the program that all must run.
    asked: collections.Counter[str] = collections.Counter()
    for card in cards:
        asked |= collections.Counter(card["asked"])
    os.environ[messages.FALLBACKS_VARIABLE] = " ".join(asked.elements())

    jax.config.update("jax_enable_preemption_service", False)  # it would take over SIGTERM
    # From jax 0.12, CPUs wait for each other forever if their programs differ even in the source
    # lines that they record. Hosts reach the same program from other lines, and from other paths.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    name, port = listening_address(cluster)
    # gRPC would send the hosts' traffic to a web proxy, which cannot reach them, and hang.
    proxies = {
        name: os.environ.pop(name) for name in list(os.environ) if name.lower().endswith("_proxy")
    }
    jax.distributed.initialize(
        cluster.coordinator,
        cluster.hosts,
        cluster.host,
        local_device_ids=take_gpus(cluster, cards),
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"[{name}]:{port}" if ":" in name else f"{name}:{port}",
        initialization_timeout=_START_SECONDS,
        heartbeat_timeout_seconds=_HEARTBEAT_SECONDS,
        shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
    )
    os.environ.update(proxies)


def take_gpus(cluster: Cluster, cards: list[Record]) -> list[int] | None:
    """This host's GPUs, as CUDA will number them."""
    own, gpus = own_gpus(cluster, cards), cards[cluster.host or 0]["seat"][1]
    if own is None or not any(map(is_slice, gpus)):
        return own
    # Before driver 570, CUDA shows a process only its first MIG slice, and no card beside it.
    os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[index] for index in own)
    return list(range(len(own)))


def own_gpus(cluster: Cluster, cards: list[Record]) -> list[int] | None:
    """Hosts that see the same GPUs of one machine divide them."""
    machine, gpus, *_ = seat = cards[cluster.host or 0]["seat"]
    if not gpus:
        return None
    sharers = [host for host, card in enumerate(cards) if card["seat"] == seat]
    # Whether a process can see several MIG slices depends on the driver.
    most = 1 if any(map(is_slice, gpus)) else len(gpus) // len(sharers)
    each = cluster.devices or max(1, most)
    require(
        each * len(sharers) <= len(gpus),
        f"{len(sharers)} hosts on {machine} need {each} GPU each, and it has {len(gpus)}. Start "
        "fewer there, or lower --devices.",
    )
    start = each * sharers.index(cluster.host or 0)
    return list(range(start, start + each))
