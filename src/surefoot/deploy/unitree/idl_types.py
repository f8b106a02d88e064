"""IDL types whose samples are NumPy records.

Cyclone DDS's own serializer is Python, and would take a whole core at 500 Hz.
"""

import functools
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from cyclonedds import idl
from cyclonedds.idl import annotations, types

from surefoot.deploy.unitree.messages import raw

# What a type's description calls its 8-bit numbers. The robots have Cyclone DDS 0.10, which knows
# only "byte", and crashes on a description with "uint8". Unitree's SDK on version 11 says "uint8",
# and does not match "byte".
Octet = Literal["byte", "uint8"]

_CDR_HEADER = b"\x00\x01\x00\x00"  # version 1, little-endian


def struct_type(typename: str, /, **fields: Any) -> Any:
    kind = idl.make_idl_struct(typename.rpartition(".")[2], typename, fields)
    return annotations.final(annotations.autoid("sequential")(kind))


@functools.cache
def sample_type(layout: np.dtype[Any], octet: Octet) -> Any:
    """The IDL type of a layout, whose samples each hold a whole record as their `message`."""
    on_wire, in_record, end = list[int](), list[int](), len(_CDR_HEADER)
    for offset, size in _numbers(layout, 0):
        end += -end % size  # CDR aligns each number, and unlike C, no struct
        on_wire += range(end, end := end + size)
        in_record += range(offset, offset + size)
    wire_places, record_places = np.array(on_wire), np.array(in_record)

    def hold(sample: Any, message: np.ndarray) -> None:
        sample.message = message

    def serialize(sample: Any, **_: Any) -> bytes:
        wire = np.frombuffer(bytearray(_CDR_HEADER.ljust(end, b"\0")), np.uint8)
        wire[wire_places] = raw(sample.message)[record_places]
        return wire.tobytes()

    def deserialize(wire: bytes) -> Any:
        message = np.zeros((), layout)
        raw(message)[record_places] = np.frombuffer(wire, np.uint8)[wire_places]
        return kind(message)

    kind = _idl_type(layout, octet)
    kind.__init__, kind.serialize, kind.deserialize = hold, serialize, deserialize
    kind.deserialize_key = lambda wire: None  # as when a writer leaves
    return kind


def _numbers(layout: np.dtype[Any], start: int) -> Iterator[tuple[int, int]]:
    """The offset and the size of each."""
    if layout.subdtype:
        for index in range(layout.shape[0]):
            yield from _numbers(layout.base, start + index * layout.base.itemsize)
    elif layout.fields:
        for field, offset, *_ in layout.fields.values():
            yield from _numbers(field, start + offset)
    else:
        yield start, layout.itemsize


def _idl_type(layout: np.dtype[Any], octet: Octet) -> Any:
    if layout.subdtype:
        return types.array[_idl_type(layout.base, octet), layout.shape[0]]
    if layout.fields and layout.metadata:
        fields = {name: _idl_type(field[0], octet) for name, field in layout.fields.items()}
        return struct_type(layout.metadata["typename"], **fields)
    return getattr(types, octet if layout == np.uint8 else layout.name)
