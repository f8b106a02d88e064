"""An exported file, run as a robot would run it."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from surefoot.core.errors import InputError, require
from surefoot.mdp.actions import OUTPUT_NAMES

_KNOWN_CONTRACT = 2
_NEEDED = {"command", "memory"}


class Controller:
    def __init__(self, file: Path) -> None:
        require(file.is_file(), f"There is no {file}. `surefoot export` writes one for a run.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # idle threads would spin while MuJoCo steps
        try:
            self._session = onnxruntime.InferenceSession(file, options)
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise InputError(f"{file} is no ONNX file ({error}). Give a policy.onnx.") from None
        shapes = {each.name: each.shape for each in self._session.get_inputs()}
        require(
            shapes.keys() >= _NEEDED and "image" not in shapes,
            f"{file} takes {', '.join(shapes)}, and `check` takes only walking policies, with "
            "`command` and no image. `surefoot eval` scores any run.",
        )
        self.inputs = list(shapes)
        self.memory_size = shapes["memory"][1]
        stored = self._session.get_modelmeta().custom_metadata_map
        try:
            require(
                json.loads(stored["contract_version"]) <= _KNOWN_CONTRACT,
                f"{file} is from a later Surefoot. Upgrade to check it.",
            )
            self.joint_names: list[str] = json.loads(stored["joint_names"])
            self.control_dt: float = json.loads(stored["control_dt"])
            self.other_sensors: list[str] = json.loads(stored.get("own_sensors", "[]"))
            self.scan_points = np.array(json.loads(stored.get("scan_points", "[]")), float)
            mode = json.loads(stored.get("action_mode", '"position"'))
            self.armature: list[float] | None = json.loads(stored.get("armature", "null"))
            wheels = json.loads(stored.get("wheels", "[]"))
            self.modes = np.where(np.isin(self.joint_names, wheels), "velocity", mode)
            self.file_to_base = np.array(
                json.loads(stored.get("file_to_base", "null")) or np.eye(3), float
            )
            self.kp, self.kd, self.default_pose, self.torque_limits, limits = (
                np.array(json.loads(stored[key]))
                for key in ("kp", "kd", "default_pose", "torque_limits", "command_limits")
            )
            ranges = json.loads(stored.get("command_ranges", "null"))
            self.command_ranges = np.transpose(ranges) if ranges else np.stack([-limits, limits])
        except (KeyError, json.JSONDecodeError) as error:
            raise InputError(f"{file} lacks metadata ({error}). Export it again.") from None

    def __call__(self, sensors: dict[str, np.ndarray], memory: np.ndarray) -> list[np.ndarray]:
        """The targets and the next memory, for a batch of robots."""
        feed = {
            name: value.astype(np.float32) for name, value in sensors.items() if name in self.inputs
        }
        names = [OUTPUT_NAMES[mode] for mode in set(self.modes)]
        *commands, memory = self._session.run([*names, "next_memory"], feed | {"memory": memory})
        return [np.sum(commands, axis=0), memory]  # each is zero for the other mode's joints
