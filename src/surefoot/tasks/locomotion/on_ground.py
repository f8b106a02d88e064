"""The part of the walking task that concerns the ground: its height, the scan and the course."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from surefoot import mdp
from surefoot.mdp import Terms, World
from surefoot.tasks.locomotion.controller import WalkController
from surefoot.tasks.locomotion.motion import Motion, Relief

# A course is crossed at between these shares of the highest forward command.
_CROSSING_SPEEDS = (0.3, 0.8)
_SHORTEST_COURSE = 2.0  # in m, which leads over some blocks from any start


@dataclasses.dataclass(frozen=True, kw_only=True)
class WalkOnGround(WalkController):
    """The controller on a floor, on bumps or on terrain."""

    high_steps: bool = False
    """For stairs: higher and slower steps, a wider range of actions, and gentler pushes."""
    ground: mdp.Ground = dataclasses.field(default_factory=mdp.Ground)

    def declare_sensors(self) -> dict[str, mdp.Sensor]:
        seen = {"height_scan": self._scan_sensor} if self.ground.scan.seen_by == "actor" else {}
        return super().declare_sensors() | seen

    def actor_terms(self, sensors: Terms, memory: Terms) -> Terms:
        terms = super().actor_terms(sensors, memory)
        if self.ground.scan.seen_by == "actor":
            terms["height_scan"] = self.ground.scan.relief(sensors["height_scan"], self.body)
        return terms

    def observe(self, world: World, key: jax.Array) -> dict[str, Terms]:
        groups = super().observe(world, key)
        if scan := self._scan_for("critic", world):
            mirrored = jax.tree.map(self._scan_sensor.mirrored, scan)
            groups |= {"teacher": scan, "mirrored_teacher": mirrored}
        return groups

    def controller_metadata(self) -> dict[str, Any]:
        metadata = super().controller_metadata()
        if self.ground.scan.seen_by == "actor":
            metadata["own_sensors"].remove("height_scan")
            metadata["scan_points"] = self.ground.scan.points.tolist()
        return metadata

    def true_motion(self, world: World) -> Motion:
        ground = self._ground_under(world, world.site_xpos[self.body.foot_sites])
        return Motion.of(world, self.body, ground, self.control_dt)

    def ground_height_at(self, world: World, points: jax.Array) -> jax.Array:
        """The z of the ground under each point of (..., 3): the floor, or a fixed shape on it."""
        floor = self.ground.height(points)
        if not self._obstacles:
            return floor
        heights = self._obstacles.height(points)
        if self.ground.own_geoms(self.model):
            return jnp.maximum(floor, heights)
        return jnp.where(heights > -jnp.inf, heights, floor)

    def find_warnings(self) -> Iterator[str]:
        yield from super().find_warnings()
        furthest = self._command_ranges[1, 0] * self._crossing_seconds
        if self.ground.terrain.kinds and furthest < _SHORTEST_COURSE:
            yield (
                "An episode is too short for this robot to cross any terrain, so the levels will "
                "not rise. Raise --task.episode-length."
            )
        if self.ground.terrain.kinds and not self.high_steps:
            yield "Steps for a flat floor do not clear much terrain. Add --task.high-steps true."

    @functools.cached_property
    def _stepping_robot(self) -> mdp.LeggedRobot:
        robot = self.robot
        if not self.high_steps:
            return dataclasses.replace(
                robot, swing_height=robot.swing_height + self.ground.roughness / 4
            )
        return dataclasses.replace(
            robot,
            swing_height=1.4 * robot.swing_height,
            gait_frequency=0.85 * robot.gait_frequency,
            action_scale=1.4 * robot.action_scale,
            push_scale=0.5 * robot.push_scale,
            lowest_height=min(robot.lowest_height, 0.7),  # or a biped could not step down
        )

    @functools.cached_property
    def _scan_sensor(self) -> mdp.Sensor:
        return self.ground.scan.sensor(self.body, self.ground_height_at)

    def _scan_for(self, viewer: str, world: World) -> Terms:
        """Without noise."""
        if self.ground.scan.seen_by != viewer:
            return {}
        reading = self._scan_sensor.true_value("height_scan", world)
        return {"height_scan": self.ground.scan.relief(reading, self.body)}

    def _relief(self, world: World) -> Relief:
        stride = self.current_command(world)[:2] / (2 * self._stepping_robot.gait_frequency)
        return Relief.of(world, self.body, functools.partial(self._ground_under, world), stride)

    @property
    def _crossing_seconds(self) -> float:
        """For walking a course at the commanded speed. The rest of an episode is to spare."""
        return 0.8 * self.episode_length * self.control_dt

    def _with_a_course(self, world: World, key: jax.Array) -> World:
        speed_key, course_key = jax.random.split(key)
        top, seconds = self._command_ranges[1, 0], self._crossing_seconds
        least = min(top, _SHORTEST_COURSE / seconds)
        speed = jnp.maximum(least, top * mdp.uniform(speed_key, *_CROSSING_SPEEDS))
        longest = jnp.maximum(_SHORTEST_COURSE, speed * seconds)
        world = self.ground.terrain.begin_course(world, course_key, longest)
        return world.remember(crossing_speed=speed)

    @functools.cached_property
    def _obstacles(self) -> mdp.Obstacles | None:
        if not self.ground.obstacles:
            return None
        found = mdp.Obstacles(self.model, self.body.foot_geoms, self.ground.own_geoms(self.model))
        return found if found.count else None

    def _ground_under(self, world: World, feet: jax.Array) -> jax.Array:
        heights = jnp.asarray(self.ground_height_at(world, feet))
        mdp.require(
            heights.shape == feet.shape[:-1],
            f"ground_height_at must turn points of shape {feet.shape} into heights of shape "
            f"{feet.shape[:-1]}, not {heights.shape}.",
        )
        return heights

    def _start_pose(self, world: World, key: jax.Array) -> jax.Array:
        """The base's position and orientation, just above the highest ground under the feet."""
        body, spot, yaw = self.body, jnp.zeros(2), jnp.zeros(())
        if self.ground.roughness:
            spot = self.ground.start(jax.random.uniform(key, (2,)), world.level)
        if self.ground.terrain.kinds:
            spot, goal = (world.memory["course"][end] for end in ("start", "goal"))
            yaw = jnp.arctan2(*(goal - spot)[::-1]) + mdp.uniform(key, -0.5, 0.5)
        footprint = mdp.turned(body.footprint, jnp.stack([jnp.cos(yaw), jnp.sin(yaw)]))
        feet = jnp.insert(spot + footprint, 2, body.standing_height, axis=1)
        height = 1.05 * body.standing_height + self._ground_under(world, feet).max()
        return jnp.stack([*spot, height, jnp.cos(yaw / 2), 0, 0, jnp.sin(yaw / 2)])
