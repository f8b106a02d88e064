"""The robot's service that starts and ends its built-in controllers."""

import json
import time

from cyclonedds.idl import types

from surefoot.core.errors import InputError, require
from surefoot.core.text import printable
from surefoot.deploy.unitree.idl_types import struct_type
from surefoot.deploy.unitree.network import Network

_TOPIC = "rt/api/motion_switcher"
_CHECK_MODE, _RELEASE_MODE = 1001, 1003
_ANSWER_SECONDS, _RELEASES = 5.0, 5

_API = "unitree_api.msg.dds_"
_Identity = struct_type(f"{_API}.RequestIdentity_", id=types.int64, api_id=types.int64)
_Lease = struct_type(f"{_API}.RequestLease_", id=types.int64)
_Policy = struct_type(f"{_API}.RequestPolicy_", priority=types.int32, noreply=bool)
_Status = struct_type(f"{_API}.ResponseStatus_", code=types.int32)
_Header = struct_type(f"{_API}.RequestHeader_", identity=_Identity, lease=_Lease, policy=_Policy)
_Reply = struct_type(f"{_API}.ResponseHeader_", identity=_Identity, status=_Status)


class MotionSwitcher:
    def __init__(self, network: Network) -> None:
        self._network, binary = network, types.sequence[getattr(types, network.octet)]
        self._request = struct_type(
            f"{_API}.Request_", header=_Header, parameter=str, binary=binary
        )
        response = struct_type(f"{_API}.Response_", header=_Reply, data=str, binary=binary)
        self._responses = network.reader(f"{_TOPIC}/response", response, depth=16)
        self._requests = network.writer(f"{_TOPIC}/request", self._request)

    def is_there(self) -> bool:
        """Ask once discovery has had its time."""
        return self._network.has_writer(f"{_TOPIC}/response")

    def require_no_controller(self, *, release: bool) -> None:
        for _ in range(_RELEASES):
            if not (name := json.loads(self._call(_CHECK_MODE)).get("name")):
                return
            require(
                release,
                f"The robot's own controller, {printable(name)!r}, commands the motors. Lay the "
                "robot down or hang it up, and add --release, which ends that controller.",
            )
            self._call(_RELEASE_MODE)
            time.sleep(1)
        raise InputError("The robot's own controller does not end. Restart the robot.")

    def _call(self, api: int) -> str:
        identity, end = _Identity(time.monotonic_ns(), api), time.monotonic() + _ANSWER_SECONDS
        header = _Header(identity, _Lease(0), _Policy(0, False))
        self._requests.write(self._request(header, "{}", []))
        while time.monotonic() < end:
            for reply in self._responses.take(16):
                if reply.sample_info.valid_data and reply.header.identity == identity:
                    code = reply.header.status.code
                    require(not code, f"The robot's motion switcher gave error {code}. Restart it.")
                    return reply.data
            time.sleep(0.01)
        raise InputError(
            "The robot does not say whether its own controller commands the motors. Try again, or "
            "restart the robot."
        )
