"""What a robot's file may say, and still is unlikely to mean. It is kept, and named."""

from collections.abc import Iterator

import numpy as np

from surefoot.sim.robots.reading.heading import skew
from surefoot.sim.robots.reading.skeleton import Skeleton
from surefoot.sim.robots.reading.urdf import listed

_MOST_SKEW = 15  # degrees


def doubts(skeleton: Skeleton, leg_length: float) -> Iterator[tuple[str, str, str]]:
    """The subject, what is doubtful, and what to do."""
    model, fix = skeleton.model, "it is kept, so correct it in the file"
    slack, reach = 1e-3 * skeleton.mass, 4 * leg_length  # dummy links have any inertia
    links = map(model.body, skeleton.bodies)
    if names := [link.name for link in links if max(link.inertia) > (link.mass + slack) * reach**2]:
        yield "Inertia", f"the inertia of {listed(names)} is too large to be true", fix
    if (mass := model.body_mass[model.body_weldid == skeleton.base].sum()) < 2 * slack:
        yield "Mass", f"its base weighs only {1000 * mass:.2g} g", fix
    # Ranges of several turns are common placeholders, but those are the same both ways.
    low, high = skeleton.limits.T
    in_degrees = (np.maximum(-low, high) > 20) & (np.maximum(-low, high) <= 360) & (low != -high)
    if names := [skeleton.names[joint] for joint in np.flatnonzero(in_degrees)]:
        yield "Ranges", f"the range of {listed(names)} seems to be in degrees", fix
    if (angle := skew(skeleton)) > _MOST_SKEW:
        fix = "give the file a root link whose x axis points forward"
        yield "Heading", f"its knees' axes are {angle:.0f} degrees from the base's", fix
