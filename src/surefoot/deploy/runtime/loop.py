"""The control loop: passive, ramping, standing, running, and at last stopped."""

import contextlib
import gc
import math

import numpy as np

from surefoot.deploy.runtime.controls import Controls
from surefoot.deploy.runtime.limits import Checks, Limits, SafetyStop
from surefoot.deploy.runtime.motors import DAMPING_SECONDS, Motors
from surefoot.deploy.runtime.policy import Policy
from surefoot.deploy.runtime.recorder import Recorder
from surefoot.deploy.runtime.robot import MotorCommand, Phase, Reading, Robot

RAMP_SECONDS = 3.0
_MISSED_POSE = 0.5  # in rad
_SHOWN_DEGREES = 5

_HINTS = {
    "passive": "Passive. To stand up, press U, or START on the remote. To stop at any time, press "
    "Space, or B or SELECT: the robot then sinks.",
    "ramping": "Standing up.",
    "standing": "Standing. Once its feet carry it, start the policy with G, or A on the remote.",
    "running": "The policy is running.",
    "stopped": "Stopping.",
}
_STEERING_HINT = "Steer with the sticks, or with W and S, A and D, Q and E. X halts."


class StopButton(SafetyStop):
    """The one way for a deployment to end as it should."""


def standing_up(robot: Robot, policy: Policy, start: np.ndarray, seconds: float) -> MotorCommand:
    """The command so long into the ramp, which holds the policy's first pose after its end."""
    poses = [start, *[np.asarray(robot.crouch)] * (robot.crouch is not None), policy.pose]
    progress = min(seconds / RAMP_SECONDS, 1) * (len(poses) - 1)
    leg = min(int(progress), len(poses) - 2)
    share = (1 - math.cos(math.pi * (progress - leg))) / 2
    kp, kd = robot.standing_gains or (policy.kp, policy.kd)
    target = poses[leg] + share * (poses[leg + 1] - poses[leg])
    return MotorCommand(target, np.broadcast_to(kp, len(start)), np.broadcast_to(kd, len(start)))


class Loop:
    def __init__(
        self, robot: Robot, policy: Policy, limits: Limits, controls: Controls, recorder: Recorder
    ) -> None:
        self._robot, self._policy, self._controls = robot, policy, controls
        self._checks, self._motors = Checks(limits, policy, robot), Motors(robot, limits.deadline)
        self._recorder, self._velocity, self._shown_lean = recorder, np.zeros(3), np.zeros(2)

    @property
    def is_damped(self) -> bool:
        """Whether the last command that the robot took was damping."""
        return self._motors.is_damped

    def run(self) -> BaseException:
        """Until something stops it, which is returned once the robot has had time to sink."""
        robot, motors = self._robot, self._motors
        gc.collect()
        gc.freeze()  # or a collection would walk through every imported module
        with contextlib.ExitStack() as stack:
            stack.callback(gc.unfreeze)
            stack.enter_context(motors.guarded())
            self._began = self._due = self._last_tick = robot.now()
            self._command, self._longest_gap = motors.damping, 0.0
            try:
                self._enter("passive")
                while not motors.cause:
                    self._tick()
                    self._wait()
            except BaseException as error:
                motors.stop(error)
            self._sink()
        assert motors.cause
        return motors.cause

    def _tick(self) -> None:
        self._motors.check_deadline()  # first, since a late loop also finds an old reading
        reading, now = self._robot.read(), self._robot.now()
        try:
            self._checks.require_safe(reading, now)
            self._obey(self._controls.poll(reading.remote, now), reading)
        except SafetyStop:
            self._record(reading, now)
            raise
        if self._phase == "ramping":
            self._ramp(reading, now - self._entered)
        # Half a tick early is nearer to the time than a whole tick late.
        is_step = now + 0.5 / self._robot.rate >= self._next_step
        if is_step and self._phase == "running":
            self._steer()
            self._command = self._policy(reading, self._velocity)
            if not np.isfinite(self._command.target).all():
                raise SafetyStop("the policy gave NaN or infinity")
        self._send()
        if is_step:
            self._record(reading, now)
        if is_step and self._phase == "passive" and reading.orientation is not None:
            self._show_lean(-self._policy.base_frame(reading.orientation)[2])

    def _show_lean(self, gravity: np.ndarray) -> None:
        """So that the operator can tilt the robot by hand, and see that its IMU is understood."""
        lean = np.degrees(np.arcsin(gravity[:2].clip(-1, 1)))
        if np.abs(lean - self._shown_lean).max() > _SHOWN_DEGREES:
            self._shown_lean = lean
            self._recorder.say("It leans {:.0f}° forward and {:.0f}° to its left.".format(*lean))

    def _obey(self, pressed: set[str], reading: Reading) -> None:
        if "stop" in pressed:
            raise StopButton("the stop button was pressed")
        if "stand" in pressed and self._phase == "passive":
            self._start = reading.joint_pos
            self._enter("ramping")
        elif "start" in pressed and self._phase == "standing":
            self._require_in_pose(reading)
            self._controls.halt()
            self._enter("running")
            if self._policy.takes_commands:
                self._recorder.say(_STEERING_HINT)
        elif "start" in pressed and self._phase != "running":
            self._recorder.say("The policy can start only once the robot stands.")

    def _ramp(self, reading: Reading, seconds: float) -> None:
        self._command = standing_up(self._robot, self._policy, self._start, seconds)
        if seconds >= RAMP_SECONDS:
            self._require_in_pose(reading)
            self._enter("standing")

    def _require_in_pose(self, reading: Reading) -> None:
        misses = np.abs(reading.joint_pos - self._policy.pose)
        if misses.max() > _MISSED_POSE:
            name = self._policy.joint_names[misses.argmax()]
            raise SafetyStop(f"{name} is {misses.max():.2f} rad from its pose: is it blocked?")

    def _steer(self) -> None:
        before, self._velocity = self._velocity, self._controls.command(self._policy.command_ranges)
        if np.abs(self._velocity.round(1) - before.round(1)).max() > 0.01:
            words = "Forward {:.2f} m/s, left {:.2f} m/s, turning left {:.2f} rad/s."
            self._recorder.say(words.format(*self._velocity))

    def _sink(self) -> None:
        """Whatever else fails now, damping goes out on every tick."""
        robot, end = self._robot, self._robot.now() + DAMPING_SECONDS
        self._command, self._velocity = self._motors.damping, np.zeros(3)
        while (now := robot.now()) < end:
            with contextlib.suppress(BaseException):
                self._send()
            with contextlib.suppress(BaseException):
                if self._phase != "stopped":
                    self._enter("stopped", cause=described(self._motors.cause))
                if now >= self._next_step and not self._motors.has_hung:
                    self._record(robot.read(), robot.now())
            self._wait()

    def _send(self) -> None:
        self._motors.send(self._command)
        now = self._robot.now()
        self._longest_gap, self._last_tick = max(self._longest_gap, now - self._last_tick), now

    def _wait(self) -> None:
        """Late ticks are not made up for: a burst of commands would be of no use."""
        period, now = 1 / self._robot.rate, self._robot.now()
        self._due = self._due + period if now < self._due + period else now + period / 2
        self._robot.wait_until(self._due)

    def _enter(self, phase: Phase, **details: str) -> None:
        self._phase, self._entered = phase, self._robot.now()
        self._next_step = self._entered
        self._recorder.event(time=round(self._entered - self._began, 4), phase=phase, **details)
        self._recorder.say(_HINTS[phase])
        self._robot.enter(phase)

    def _record(self, reading: Reading, now: float) -> None:
        self._next_step = max(self._next_step + self._policy.control_dt, now)
        self._recorder.step(
            time=round(now - self._began, 4),
            phase=self._phase,
            command=self._velocity,
            target=self._command.target,
            age=round(now - reading.time, 5),
            latency=round(self._robot.now() - now, 5),
            longest_gap=round(self._longest_gap, 5),
            **measured(reading, self._policy),
        )
        self._longest_gap = 0.0


def measured(reading: Reading, policy: Policy) -> dict[str, np.ndarray]:
    """What the log keeps of a reading."""
    names = "joint_pos", "joint_vel", "torque", "temperature"
    values = {name: v for name in names if (v := getattr(reading, name)) is not None}
    if reading.gyro is not None:
        values["gyro"] = policy.imu_to_base @ reading.gyro
    if reading.orientation is not None and reading.orientation.any():
        values["gravity"] = -policy.base_frame(reading.orientation)[2]
    return values


def described(cause: BaseException | None) -> str:
    return str(cause) if isinstance(cause, SafetyStop) else f"{type(cause).__name__}: {cause}"
