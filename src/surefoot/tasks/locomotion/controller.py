"""The part of the walking task that also runs on the robot: sensors, gait clock and actions."""

import abc
import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from surefoot import mdp
from surefoot.mdp import LeggedRobot, Sensor, Terms, World
from surefoot.tasks.locomotion.rewards import is_moving

ONBOARD_SENSORS = ("joint_pos", "joint_vel", "gyro", "gravity")


@dataclasses.dataclass(frozen=True, kw_only=True)
class WalkController(mdp.RobotTask):
    """Joint encoders, an IMU and a joystick in; joint targets out."""

    max_latency: float = 0.02
    """Each episode's motors obey up to this late, in s."""
    commands: mdp.CommandRanges = dataclasses.field(default_factory=mdp.CommandRanges)
    motors: mdp.Motors = dataclasses.field(default_factory=mdp.Motors)
    randomization: mdp.Randomization = dataclasses.field(default_factory=mdp.Randomization)

    @property
    @abc.abstractmethod
    def robot(self) -> LeggedRobot: ...

    @functools.cached_property
    def body(self) -> mdp.Body:
        return mdp.Body(self.robot, self.joint_actions, self.model)

    def current_command(self, world: World) -> jax.Array:
        """The forward and sideways speed in m/s, and the turning speed in rad/s."""
        return world.memory["sensors"]["command"]

    def declare_actions(self) -> mdp.JointActions:
        return mdp.legged_actions(self.motors.with_gains(self._stepping_robot))

    def declare_sensors(self) -> dict[str, Sensor]:
        low, high = self._command_ranges
        return mdp.onboard_sensors(self.body, self.motors, self.randomization) | {
            "command": Sensor(
                3,
                self.current_command,
                mirror=(1, -1, -1),
                limits=(np.minimum(low, 0), np.maximum(high, 0)),
            ),
        }

    def actor_terms(self, sensors: Terms, memory: Terms) -> Terms:
        """What the actor sees. Extend it to add a term: mirroring and export follow by themselves.

        `sensors` has joint_pos, joint_vel, gyro, gravity and command. Any other that is declared
        is passed on as it is. `memory` has the last action, and the gait's phase from 0 to 1.
        """
        angle, offsets = 2 * np.pi * memory["phase"], sensors["joint_pos"] - self.body.default_pose
        if self.joint_actions.wheels:  # whose angles grow without end, and mean nothing
            offsets *= self.joint_actions.modes == "position"
        terms = {
            "gyro": sensors["gyro"],
            "gravity": sensors["gravity"],
            "joint_pos": self.body.of_driven(offsets),
            "joint_vel": self.body.of_driven(sensors["joint_vel"]),
            "command": sensors["command"],
            "moving": is_moving(sensors["command"]),
            "last_action": memory["action"],
            "clock": jnp.stack([jnp.sin(angle), jnp.cos(angle)]),
        }
        added = [name for name in sensors if name not in (*ONBOARD_SENSORS, "command")]
        for name in terms.keys() & added:
            raise mdp.InputError(f"the actor has a term {name!r}. Give the sensor another name.")
        return terms | {name: sensors[name] for name in added}

    def initial_controller_memory(self) -> Terms:
        return super().initial_controller_memory() | {"phase": jnp.zeros(())}

    def next_controller_memory(self, memory: Terms, action: jax.Array) -> Terms:
        phase = (memory["phase"] + self._stepping_robot.gait_frequency * self.control_dt) % 1
        return super().next_controller_memory(memory, action) | {"phase": phase}

    def mirrored_controller_memory(self, memory: Terms) -> Terms:
        """The mirror image is on the other foot, half a stride later."""
        return super().mirrored_controller_memory(memory) | {"phase": (memory["phase"] + 0.5) % 1}

    def controller_metadata(self) -> dict[str, Any]:
        return super().controller_metadata() | {
            "command_limits": np.abs(self._command_ranges).max(0).tolist(),
            "command_ranges": self._command_ranges.T.tolist(),
            "latency_range": [0.0, self.max_latency],
            "imu_to_base": self.body.imu_to_base.tolist(),
            "armature": self.model.dof_armature[self.body.qvel_index].tolist(),
            "file_to_base": self.robot.file_to_base,
            "own_sensors": [
                name
                for name in self.declared_sensors
                if name not in (*self._standard_sensors, "command")
            ],
        }

    @property
    def _stepping_robot(self) -> LeggedRobot:
        """The robot with the steps that its ground calls for."""
        return self.robot

    @property
    def _standard_sensors(self) -> list[str]:
        """The onboard sensors that no subclass has removed or read in another way."""
        sensors = self.declared_sensors
        return [
            n for n in ONBOARD_SENSORS if n in sensors and sensors[n].read == getattr(self.body, n)
        ]

    @property
    def _command_ranges(self) -> np.ndarray:
        # A user's subclass may have an option of its own by this name.
        is_ours = isinstance(self.commands, mdp.CommandRanges)
        ranges = self.commands if is_ours else mdp.CommandRanges()
        return ranges.resolved(self.robot.command_limits)
