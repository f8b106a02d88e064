"""An exported file, run as a robot would run it."""

from pathlib import Path

import numpy as np

from surefoot.core.errors import require
from surefoot.deploy.policy_file import command_ranges, lacks_metadata, open_policy
from surefoot.mdp.actions import OUTPUT_NAMES

_NEEDED = {"command", "memory"}


class Controller:
    def __init__(self, file: Path) -> None:
        self._session, stored = open_policy(file)
        shapes = {each.name: each.shape for each in self._session.get_inputs()}
        require(
            shapes.keys() >= _NEEDED and "image" not in shapes,
            f"{file} takes {', '.join(shapes)}, and `check` takes only walking policies, with "
            "`command` and no image. `surefoot eval` scores any run.",
        )
        self.inputs = list(shapes)
        self.memory_size = shapes["memory"][1]
        try:
            self.joint_names: list[str] = stored["joint_names"]
            self.control_dt: float = stored["control_dt"]
            self.other_sensors: list[str] = stored.get("own_sensors", [])
            self.scan_points = np.array(stored.get("scan_points", []), float)
            self.armature: list[float] | None = stored.get("armature")
            is_wheel = np.isin(self.joint_names, stored.get("wheels", []))
            self.modes = np.where(is_wheel, "velocity", stored.get("action_mode", "position"))
            self.file_to_base = np.array(stored.get("file_to_base") or np.eye(3), float)
            self.kp, self.kd, self.default_pose, self.torque_limits = (
                np.array(stored[key]) for key in ("kp", "kd", "default_pose", "torque_limits")
            )
            self.command_ranges = command_ranges(
                stored["command_limits"], stored.get("command_ranges")
            )
        except KeyError as error:
            raise lacks_metadata(file, error) from None

    def __call__(self, sensors: dict[str, np.ndarray], memory: np.ndarray) -> list[np.ndarray]:
        """The targets and the next memory, for a batch of robots."""
        feed = {
            name: value.astype(np.float32) for name, value in sensors.items() if name in self.inputs
        }
        names = [OUTPUT_NAMES[mode] for mode in set(self.modes)]
        *commands, memory = self._session.run([*names, "next_memory"], feed | {"memory": memory})
        return [np.sum(commands, axis=0), memory]  # each is zero for the other mode's joints
