"""What differs between the Go2 and the G1. The figures are Unitree's, from its SDK and URDFs."""

import dataclasses
from typing import Any

import numpy as np

from surefoot.deploy.runtime.robot import Robot
from surefoot.deploy.unitree import messages

Range = tuple[float, float]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    name: str
    joints: dict[str, Range]
    """In the order of the messages' slots."""
    command: np.dtype[Any]
    state: np.dtype[Any]
    damping: float
    max_temperature: tuple[float, ...]
    crouch: tuple[float, ...] | None = None
    standing_gains: tuple[float, float] | None = None


class ModelledRobot(Robot):
    imu_to_base = np.eye(3)

    def __init__(self, model: Model) -> None:
        self.model, self.joint_names = model, list(model.joints)
        self.joint_limits = list(model.joints.values())
        self.damping, self.max_temperature = model.damping, np.array(model.max_temperature)
        self.crouch, self.standing_gains = model.crouch, model.standing_gains


def _go2_leg(leg: str) -> dict[str, Range]:
    thigh = (-1.5708, 3.4907) if leg[0] == "F" else (-0.5236, 4.5379)
    ranges = {"hip": (-1.0472, 1.0472), "thigh": thigh, "calf": (-2.7227, -0.83776)}
    return {f"{leg}_{name}_joint": each for name, each in ranges.items()}


def _g1_limb(side: str, ranges: dict[str, Range]) -> dict[str, Range]:
    """From the left side's ranges."""
    return {
        f"{side}_{name}_joint": (-high, -low) if side == "right" and "roll" in name else (low, high)
        for name, (low, high) in ranges.items()
    }


_G1_LEG = {
    "hip_pitch": (-2.5307, 2.8798),
    "hip_roll": (-0.5236, 2.9671),
    "hip_yaw": (-2.7576, 2.7576),
    "knee": (-0.087267, 2.8798),
    "ankle_pitch": (-0.87267, 0.5236),
    "ankle_roll": (-0.2618, 0.2618),
}
_G1_WAIST = {
    "waist_yaw_joint": (-2.618, 2.618),
    "waist_roll_joint": (-0.52, 0.52),
    "waist_pitch_joint": (-0.52, 0.52),
}
_G1_ARM = {
    "shoulder_pitch": (-3.0892, 2.6704),
    "shoulder_roll": (-1.5882, 2.2515),
    "shoulder_yaw": (-2.618, 2.618),
    "elbow": (-1.0472, 2.0944),
    "wrist_roll": (-1.97222, 1.97222),
    "wrist_pitch": (-1.61443, 1.61443),
    "wrist_yaw": (-1.61443, 1.61443),
}

GO2 = Model(
    name="unitree-go2",
    joints=_go2_leg("FR") | _go2_leg("FL") | _go2_leg("RR") | _go2_leg("RL"),
    command=messages.GO_COMMAND,
    state=messages.GO_STATE,
    damping=3.0,
    max_temperature=(80,),
    crouch=(0.0, 1.36, -2.65) * 4,
    standing_gains=(60.0, 5.0),
)
G1 = Model(
    name="unitree-g1",
    joints=_g1_limb("left", _G1_LEG)
    | _g1_limb("right", _G1_LEG)
    | _G1_WAIST
    | _g1_limb("left", _G1_ARM)
    | _g1_limb("right", _G1_ARM),
    command=messages.HG_COMMAND,
    state=messages.HG_STATE,
    damping=3.0,
    max_temperature=(85, 120),  # the casing's and the winding's
)
MODELS = {model.name: model for model in (GO2, G1)}
