"""DDS topics on one network interface."""

import socket
import weakref
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from cyclonedds.builtin import BuiltinDataReader, BuiltinTopicDcpsPublication
from cyclonedds.core import DDSException, InstanceState, ReadCondition, SampleState, ViewState
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from surefoot.core.errors import InputError, require, unknown_name
from surefoot.deploy.unitree.idl_types import Octet, sample_type

COMMANDS, STATES = "rt/lowcmd", "rt/lowstate"
_MOST_DOMAIN, _MOST_WRITERS = 232, 1000
_CONFIG = """<CycloneDDS><Domain Id="any">
<General><Interfaces><NetworkInterface name={interface}/></Interfaces></General>{discovery}
</Domain></CycloneDDS>"""
# Cyclone DDS 0.10 has no multicast on loopback, and looks for its peers at these ports.
_UNICAST = """<Discovery>
<ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>"""
_CDR = Policy.DataRepresentation(use_cdrv0_representation=True)
# A process's participants in one domain must share its config.
_DOMAINS = weakref.WeakValueDictionary[tuple[str, int], Domain]()


def loopback() -> str:
    return next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))


class Network:
    """One participant. Its config replaces any in CYCLONEDDS_URI."""

    def __init__(self, interface: str, domain: int, octet: Octet = "byte") -> None:
        if interface not in (names := [name for _, name in socket.if_nameindex()]):
            raise unknown_name("network interface", interface, names, list_all=True)
        require(0 <= domain <= _MOST_DOMAIN, f"--domain must be from 0 to 232, not {domain}.")
        self.octet, discovery = octet, _UNICAST * (interface == loopback() and octet == "byte")
        try:
            config = _CONFIG.format(interface=quoteattr(interface), discovery=discovery)
            joined = _DOMAINS.get((interface, domain)) or Domain(domain, config)
            _DOMAINS[interface, domain] = joined
            self._participant = DomainParticipant(domain)
            vars(self._participant)["joined"] = joined  # to last as long as any reader or writer
        except DDSException as error:
            raise InputError(
                f"DDS cannot use {interface} ({error}). Is it up, with an IPv4 address?"
            ) from None
        self._writers = BuiltinDataReader(self._participant, BuiltinTopicDcpsPublication)

    def has_writer(self, topic: str) -> bool:
        """Even one whose type no reader here would match."""
        return bool(self._writers_of(topic))

    def adapt_to_writer(self, topic: str, layout: np.dtype[Any]) -> bool:
        """Whether someone writes this there. If so, types are from now on described as theirs."""
        kind = sample_type(layout, "uint8").__idl__
        for writer in self._writers_of(topic):
            if writer.type_name == kind.idl_transformed_typename:
                self.octet = "uint8" if writer.type_id == kind.get_type_id() else "byte"
                return True
        return False

    def reader(self, topic: str, kind: Any, depth: int = 1) -> DataReader[Any]:
        """It keeps the newest `depth` samples, and gets none of this participant's own."""
        qos = Qos(Policy.History.KeepLast(depth), Policy.IgnoreLocal.Participant, _CDR)
        return DataReader(self._participant, Topic(self._participant, topic, kind), qos)

    def writer(self, topic: str, kind: Any) -> DataWriter[Any]:
        return DataWriter(self._participant, Topic(self._participant, topic, kind), Qos(_CDR))

    def close(self) -> None:
        self._participant.__del__()  # the library's only way to delete an entity at once
        del vars(self._participant)["joined"]

    def _writers_of(self, topic: str) -> list[Any]:
        alive = ReadCondition(self._writers, SampleState.Any | ViewState.Any | InstanceState.Alive)
        writers = self._writers.read(_MOST_WRITERS, alive)
        return [each for each in writers if each.topic_name == topic]


class Publisher:
    def __init__(self, network: Network, topic: str, layout: np.dtype[Any]) -> None:
        self._kind = sample_type(layout, network.octet)
        self._writer = network.writer(topic, self._kind)

    def publish(self, message: np.ndarray) -> None:
        self._writer.write(self._kind(message))


class Subscriber:
    def __init__(self, network: Network, topic: str, layout: np.dtype[Any], depth: int = 1) -> None:
        self._reader, self._depth = (
            network.reader(topic, sample_type(layout, network.octet), depth),
            depth,
        )

    def take(self) -> list[np.ndarray]:
        """The messages that came since the last call, oldest first."""
        samples = self._reader.take(self._depth)
        return [sample.message for sample in samples if sample.sample_info.valid_data]
