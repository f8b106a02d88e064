"""Unitree's low-level messages, as NumPy records with the layout of its C structs.

The names and the order of the fields are those of the IDL files in Unitree's SDK.
"""

import zlib
from typing import Any

import numpy as np

_U8, _U16, _U32, _I16, _I32, _F32 = "u1", "<u2", "<u4", "<i2", "<i4", "<f4"
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _struct(typename: str, /, **fields: Any) -> np.dtype[np.void]:
    package, name = typename.split("/")
    metadata = {"typename": f"{package}.msg.dds_.{name}_"}
    return np.dtype(list(fields.items()), align=True, metadata=metadata)


_MOTOR = {"mode": _U8, "q": _F32, "dq": _F32}
_MOTOR_COMMAND = _MOTOR | {"tau": _F32, "kp": _F32, "kd": _F32}
_MOTOR_STATE = _MOTOR | {"ddq": _F32, "tau_est": _F32}
_IMU = {"quaternion": (_F32, 4), "gyroscope": (_F32, 3), "accelerometer": (_F32, 3)}
_IMU |= {"rpy": (_F32, 3)}
_GO_HEADER = {"head": (_U8, 2), "level_flag": _U8, "frame_reserve": _U8}
_GO_HEADER |= {"sn": (_U32, 2), "version": (_U32, 2), "bandwidth": _U16}

GO_COMMAND = _struct(
    "unitree_go/LowCmd",
    **_GO_HEADER,
    motor_cmd=(_struct("unitree_go/MotorCmd", **_MOTOR_COMMAND, reserve=(_U32, 3)), 20),
    bms_cmd=_struct("unitree_go/BmsCmd", off=_U8, reserve=(_U8, 3)),
    wireless_remote=(_U8, 40),
    led=(_U8, 12),
    fan=(_U8, 2),
    gpio=_U8,
    reserve=_U32,
    crc=_U32,
)
_GO_MOTOR_STATE = _struct(
    "unitree_go/MotorState",
    **_MOTOR_STATE,
    **dict.fromkeys(("q_raw", "dq_raw", "ddq_raw"), _F32),
    temperature=_U8,
    lost=_U32,
    reserve=(_U32, 2),
)
_GO_BATTERY = _struct(
    "unitree_go/BmsState",
    **dict.fromkeys(("version_high", "version_low", "status", "soc"), _U8),
    current=_I32,
    cycle=_U16,
    bq_ntc=(_U8, 2),
    mcu_ntc=(_U8, 2),
    cell_vol=(_U16, 15),
)
GO_STATE = _struct(
    "unitree_go/LowState",
    **_GO_HEADER,
    imu_state=_struct("unitree_go/IMUState", **_IMU, temperature=_U8),
    motor_state=(_GO_MOTOR_STATE, 20),
    bms_state=_GO_BATTERY,
    foot_force=(_I16, 4),
    foot_force_est=(_I16, 4),
    tick=_U32,
    wireless_remote=(_U8, 40),
    bit_flag=_U8,
    adc_reel=_F32,
    temperature_ntc1=_U8,
    temperature_ntc2=_U8,
    power_v=_F32,
    power_a=_F32,
    fan_frequency=(_U16, 4),
    reserve=_U32,
    crc=_U32,
)

HG_COMMAND = _struct(
    "unitree_hg/LowCmd",
    mode_pr=_U8,
    mode_machine=_U8,
    motor_cmd=(_struct("unitree_hg/MotorCmd", **_MOTOR_COMMAND, reserve=_U32), 35),
    reserve=(_U32, 4),
    crc=_U32,
)
_HG_MOTOR_STATE = _struct(
    "unitree_hg/MotorState",
    **_MOTOR_STATE,
    temperature=(_I16, 2),
    vol=_F32,
    sensor=(_U32, 2),
    motorstate=_U32,
    reserve=(_U32, 4),
)
HG_STATE = _struct(
    "unitree_hg/LowState",
    version=(_U32, 2),
    mode_pr=_U8,
    mode_machine=_U8,
    tick=_U32,
    imu_state=_struct("unitree_hg/IMUState", **_IMU, temperature=_I16),
    motor_state=(_HG_MOTOR_STATE, 35),
    wireless_remote=(_U8, 40),
    reserve=(_U32, 4),
    crc=_U32,
)

REMOTE = np.dtype(
    {
        "names": ["buttons", "lx", "rx", "ly"],
        "formats": [_U16, _F32, _F32, _F32],
        "offsets": [2, 4, 8, 20],
        "itemsize": 40,
    }
)
START, SELECT, A, B = 1 << 2, 1 << 3, 1 << 8, 1 << 9


def raw(message: np.ndarray) -> np.ndarray:
    """A view of its bytes, with the padding, which a copy of a record would not keep."""
    return message.reshape(1).view(np.uint8)


def crc(message: np.ndarray) -> int:
    """Over all 32-bit words but the last, high bit first, with no final XOR.

    zlib has the same polynomial, but goes low bit first and inverts its result.
    """
    words = raw(message)[:-4].view(_U32).byteswap().tobytes()
    mirrored = zlib.crc32(words.translate(_REVERSED_BITS)) ^ 0xFFFFFFFF
    return int.from_bytes(mirrored.to_bytes(4, "little").translate(_REVERSED_BITS), "big")
