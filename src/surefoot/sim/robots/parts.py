"""What the embedded robots are built from: rigid links, and shapes that are only for show."""

from dataclasses import dataclass

import mujoco

Vector = tuple[float, float, float]

VISUAL_GROUP = 2
MARKER_GROUP = 5


@dataclass(frozen=True)
class Inertial:
    """A link's mass properties as a URDF gives them: SI units, about the centre of mass."""

    mass: float
    centre: Vector
    moments: Vector  # xx, yy, zz
    products: Vector  # xy, xz, yz

    def mirrored(self, x: int = 1, y: int = 1) -> "Inertial":
        """The same link, reflected along each axis whose sign is -1."""
        (cx, cy, cz), (xy, xz, yz) = self.centre, self.products
        return Inertial(self.mass, (x * cx, y * cy, cz), self.moments, (x * y * xy, x * xz, y * yz))


def new_spec(name: str) -> mujoco.MjSpec:
    """An empty model whose angles are in radians."""
    spec = mujoco.MjSpec()
    spec.modelname = name
    spec.compiler.degree = False
    return spec


def add_link(parent: mujoco.MjsBody, name: str, pos: Vector, inertial: Inertial) -> mujoco.MjsBody:
    """A child body whose mass owes nothing to its geoms."""
    return parent.add_body(
        name=name,
        pos=pos,
        explicitinertial=True,
        mass=inertial.mass,
        ipos=inertial.centre,
        fullinertia=inertial.moments + inertial.products,
    )


def add_servo(
    spec: mujoco.MjSpec, joint: mujoco.MjsJoint, kp: float, kd: float, effort: float
) -> None:
    joint.actfrcrange = -effort, effort
    servo = spec.add_actuator(
        name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=joint.range
    )
    servo.set_to_position(kp=kp, kv=kd)


@dataclass(frozen=True)
class Paint:
    """Adds shapes of one colour that have no mass. Only a `solid` touches anything."""

    rgb: Vector

    def ellipsoid(self, body: mujoco.MjsBody, centre: Vector, radii: Vector) -> None:
        self.shape(body, type=mujoco.mjtGeom.mjGEOM_ELLIPSOID, pos=centre, size=radii)

    def box(self, body: mujoco.MjsBody, centre: Vector, half_sizes: Vector) -> None:
        self.shape(body, type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half_sizes)

    def capsule(self, body: mujoco.MjsBody, start: Vector, end: Vector, radius: float) -> None:
        self.shape(
            body, type=mujoco.mjtGeom.mjGEOM_CAPSULE, fromto=start + end, size=(radius, 0, 0)
        )

    def cylinder(self, body: mujoco.MjsBody, start: Vector, end: Vector, radius: float) -> None:
        shape = mujoco.mjtGeom.mjGEOM_CYLINDER
        self.shape(body, type=shape, fromto=start + end, size=(radius, 0, 0))

    def solid(self, body: mujoco.MjsBody, centre: Vector, half_sizes: Vector) -> mujoco.MjsGeom:
        box = self.shape(body, type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=half_sizes)
        box.conaffinity = 1
        return box

    def shape(self, body: mujoco.MjsBody, **shape: object) -> mujoco.MjsGeom:
        return body.add_geom(
            contype=0, conaffinity=0, group=VISUAL_GROUP, density=0, rgba=(*self.rgb, 1), **shape
        )
