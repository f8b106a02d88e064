"""Builds the trees of boxes by which rays find a mesh's triangles.

Nodes have many children, since XLA tests a row of boxes or triangles nearly as fast as one.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LEAF = 16
"""Triangles in a leaf."""
_MOST_SPLITS = 5  # in one level, whose children must fit the bits of a word


class Level(NamedTuple):
    boxes: np.ndarray
    """Of shape (nodes, 6, children): the lowest x, y and z, then the highest. NaN for no child."""
    first_child: np.ndarray


class Forest(NamedTuple):
    """One tree for each mesh, and all equally deep. The first level's nodes are the roots."""

    levels: list[Level]
    faces: np.ndarray
    """Of shape (leaves, LEAF), counting through all meshes. Some are repeated to fill a leaf."""
    triangles: np.ndarray
    """Of shape (leaves, 9, LEAF): a corner of each of those, and its two edges."""
    bounds: np.ndarray
    """Each mesh's box."""


def build_forest(meshes: Sequence[np.ndarray]) -> Forest:
    """Each mesh has the shape (triangles, corners, 3)."""
    splits = [max(0, math.ceil(math.log2(len(mesh) / LEAF))) for mesh in meshes]
    starts = np.cumsum([0, *map(len, meshes)])
    faces = np.concatenate(
        [starts[index] + _leaves(mesh, splits[index]) for index, mesh in enumerate(meshes)]
    )
    triangles = np.concatenate(meshes)[faces]
    corners = triangles.reshape(len(faces), -1, 3)
    # A little wider, so that rounding cannot lose a triangle that lies in a box's side.
    slack = 1e-5 * np.abs(corners).max((1, 2))[:, None]
    boxes = np.hstack([corners.min(1) - slack, corners.max(1) + slack])

    levels, remaining = [], np.array(splits)
    for left in range(max(1, math.ceil(max(splits) / _MOST_SPLITS)), 0, -1):
        most = math.ceil(remaining.max() / left)
        taken = np.minimum(remaining, most)
        remaining -= taken
        children = np.repeat(2**taken, 2**remaining)
        first, slots = np.cumsum(children) - children, np.arange(2**most)
        rows = boxes.take(first[:, None] + slots, axis=0, mode="clip")
        rows[slots >= children[:, None]] = np.nan
        levels.append(Level(rows.swapaxes(1, 2).astype(np.float32), first.astype(np.int32)))
        boxes = np.hstack([np.nanmin(rows[..., :3], 1), np.nanmax(rows[..., 3:], 1)])
    triangles[..., 1:, :] -= triangles[..., :1, :]
    table = triangles.reshape(-1, LEAF, 9).swapaxes(1, 2).copy()
    return Forest(levels[::-1], faces.astype(np.int32), table, boxes.astype(np.float32))


def _leaves(mesh: np.ndarray, splits: int) -> np.ndarray:
    """Halve every part so many times, each in the way that leaves the halves the least surface."""
    total = LEAF * 2**splits
    order = np.arange(total) * len(mesh) // total
    low, high = np.ascontiguousarray(mesh.min(1).T), np.ascontiguousarray(mesh.max(1).T)
    # By place along each axis, or by size, since CAD meshes mix long slivers with fine detail.
    keys = np.vstack([low + high, (high - low).max(0)])
    for depth in range(splits):
        parts = order.reshape(2**depth, -1)
        ranked = np.argpartition(keys[:, parts], parts.shape[1] // 2, axis=2)
        ways = np.take_along_axis(parts[None], ranked, axis=2)
        halves = ways.reshape(len(keys), len(parts), 2, -1)
        x, y, z = high[:, halves].max(-1) - low[:, halves].min(-1)
        order = ways[(x * y + y * z + z * x).sum(-1).argmin(0), np.arange(len(parts))]
    return order.reshape(-1, LEAF)
