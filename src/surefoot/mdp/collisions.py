"""Lets a legged robot's whole body meet the ground, and its legs meet each other."""

from collections.abc import Iterator

import mujoco
import numpy as np

from surefoot.sim.robots.legged import LeggedRobot, foot_of
from surefoot.sim.robots.parts import MARKER_GROUP, VISUAL_GROUP

_Geom = mujoco.mjtGeom
_GROUND_BIT = 1
# A shin stops this many of its foot's radii short, so that a soft foot may sink.
_FOOT_CLEARANCE = 2.5
_ROD_SHARE = 0.75  # of the spheres' radius, so that only those touch a level floor
_CONTACTS_FOR_A_SOLE = 4  # on a height field


def add_body_collisions(spec: mujoco.MjSpec, robot: LeggedRobot) -> None:
    """Give each moving link a capsule in place of its largest shape, which all engines collide."""
    model = spec.copy().compile()
    data = mujoco.MjData(model)
    robot.set_default_pose(data)
    mujoco.mj_kinematics(model, data)
    bits, bodies = _leg_bits(model, robot), list(spec.bodies)
    all_legs = int(np.bitwise_or.reduce(bits))

    def collide(geom: mujoco.MjsGeom, body: int) -> None:
        geom.contype = int(bits[body])
        geom.conaffinity = _GROUND_BIT | (all_legs & ~geom.contype if geom.contype else 0)

    def add_capsule(body: int, ends: np.ndarray, radius: float) -> None:
        local = (ends - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
        shape = {"type": _Geom.mjGEOM_CAPSULE, "fromto": local.ravel(), "size": (radius, 0, 0)}
        collide(bodies[body].add_geom(**shape, density=0, group=MARKER_GROUP), body)

    for geom, body in zip(list(spec.geoms), model.geom_bodyid, strict=True):
        if geom.conaffinity:  # a foot
            collide(geom, body)
    for link in np.unique(model.body_weldid[1:]):
        if (capsule := _capsule(model, data, link)) is not None:
            add_capsule(link, *capsule)
    for foot in robot.feet:
        for rod in _sole_rods(model, data, foot):
            add_capsule(model.site(foot).bodyid[0], *rod)
    # MJX solves for every contact that could be, unless it is told to keep only the deepest.
    soles = np.count_nonzero(model.geom_conaffinity)
    spec.add_numeric(name="max_contact_points", data=[_CONTACTS_FOR_A_SOLE * soles + 8], size=1)


def _sole_rods(
    model: mujoco.MjModel, data: mujoco.MjData, foot: str
) -> Iterator[tuple[np.ndarray, float]]:
    """From a flat foot's heel to each toe, or a step's edge would pass between its spheres."""
    spheres = [geom for geom in range(model.ngeom) if foot_of(model.geom(geom).name) == foot]
    places, radius = data.geom_xpos[spheres], model.geom_size[spheres[0], 0]
    is_toe = places[:, 0] > places[:, 0].mean() + radius
    for toe in places[is_toe]:
        heel = places[~is_toe][np.abs(places[~is_toe, 1] - toe[1]).argmin()]
        yield np.stack([heel, toe]), _ROD_SHARE * radius


def _leg_bits(model: mujoco.MjModel, robot: LeggedRobot) -> np.ndarray:
    """A bit for each leg, on its bodies in the lower half, since hips may overlap by design."""
    bits = np.zeros(model.nbody, int)
    for index, foot in enumerate(robot.feet):
        chain = [model.body_weldid[model.site(foot).bodyid[0]]]
        while model.body_parentid[chain[-1]]:
            chain.append(model.body_weldid[model.body_parentid[chain[-1]]])
        bits[np.isin(model.body_weldid, chain[: len(chain) // 2])] = _GROUND_BIT << index + 1
    return bits


def _capsule(
    model: mujoco.MjModel, data: mujoco.MjData, link: int
) -> tuple[np.ndarray, float] | None:
    """Its ends in the world, and its radius. A link that is all foot has none."""
    geoms = np.flatnonzero(model.body_weldid[model.geom_bodyid] == link)
    shapes, feet = (
        geoms[kind[geoms]]
        for kind in (model.geom_group == VISUAL_GROUP, model.geom_conaffinity > 0)
    )
    if not len(shapes) or len(feet) > 1:
        return None
    shape = shapes[model.geom_aabb[shapes, 3:].prod(1).argmax()]
    halves = model.geom_aabb[shape, 3:]
    radius = float(np.sort(halves)[:2].mean())
    along = data.geom_xmat[shape].reshape(3, 3)[:, halves.argmax()]
    ends = data.geom_xpos[shape] + np.outer((-1, 1), max(halves.max() - radius, 1e-3) * along)
    for foot in feet:
        tip, room = data.geom_xpos[foot], _FOOT_CLEARANCE * model.geom_size[foot, 0]
        knee = data.xanchor[model.body_jntadr[link]]
        if (length := np.linalg.norm(knee - tip)) <= room:
            return None
        ends = np.stack([knee, tip + room * (knee - tip) / length])
        radius = min(radius, model.geom_size[foot, 0])
    return ends, radius
