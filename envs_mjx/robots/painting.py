"""Paint on a link's capsules, where its mesh has a patch of another colour, such as a joint's cap.

A translator can only tell apart the parts that are drawn differently.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from envs_mjx.robots.fitting import Capsule, directions, nearest_on_axis, sampled
from envs_mjx.robots.reading import Surface

SKIN_POINTS, SURFACE_POINTS = 2000, 12_000
SMALLEST_PATCH, LEAST_CONTRAST = 0.002, 0.2  # Square metres; distance in RGB.
NEIGHBOURS, LEAST_INNER = 9, 0.45
LIFT = 0.003  # Metres by which paint stands out of its capsule.
ALL_ROUND = 0.4  # A patch whose normals have a shorter mean than this is a band.


def painted(link: list[Surface], capsules: list[Capsule]) -> tuple[list[Capsule], list[Capsule]]:
    """The capsules in the colour that the paint leaves showing, and the paint."""
    points, colours = sampled(link, SURFACE_POINTS)
    surface, hosts, paint = KDTree(points), [], []
    for host in capsules:
        skin, area = _skin(host)
        for other in (each for each in capsules if each is not host):
            apart = np.linalg.norm(skin - nearest_on_axis(other.ends, skin), axis=-1)
            skin = skin[apart > other.radius]
        shown, bare = colours[surface.query(skin)[1]], np.ones(len(skin), bool)
        shades, kinds = np.unique(shown.round(2), axis=0, return_inverse=True)
        usual = shades[np.bincount(kinds).argmax()] if len(skin) else host.colour
        for kind in np.flatnonzero(np.linalg.norm(shades - usual, axis=-1) > LEAST_CONTRAST):
            rows = np.flatnonzero(kinds == kind)
            touching = np.linalg.norm(skin[rows, None] - skin[rows], axis=-1) < 2 * np.sqrt(area)
            count, patches = connected_components(touching)
            for patch in (rows[patches == number] for number in range(count)):
                if len(patch) * area > SMALLEST_PATCH and _is_broad(skin, patch):
                    paint.append(_over(host, skin[patch], shades[kind]))
                    bare[patch] = False
        hosts.append(replace(host, colour=shown[bare].mean(0)) if not bare.all() else host)
    return hosts, paint


def _skin(capsule: Capsule) -> tuple[np.ndarray, float]:
    """Points spread evenly over it, and the area of each."""
    (start, end), radius = capsule.ends, capsule.radius
    length = np.linalg.norm(end - start)
    axis = (end - start) / (length + 1e-9)
    # A ball's surface is as even along its axis as a tube's is.
    x, y, heights = directions(SKIN_POINTS, False).T
    along = (heights + 1) * (length / 2 + radius) - radius
    beyond = along - along.clip(0, length)
    around = (np.c_[x, y] / np.hypot(x, y)[:, None]) @ np.linalg.svd(axis[None])[2][1:]
    points = start + np.outer(along, axis) + np.sqrt(radius**2 - beyond**2)[:, None] * around
    return points, 2 * np.pi * radius * (length + 2 * radius) / SKIN_POINTS


def _is_broad(skin: np.ndarray, patch: np.ndarray) -> bool:
    """A thin line has few points with all their neighbours in it."""
    _, around = KDTree(skin).query(skin[patch], NEIGHBOURS)
    return bool(np.isin(around, patch).all(-1).mean() > LEAST_INNER)


def _over(host: Capsule, patch: np.ndarray, colour: np.ndarray) -> Capsule:
    """A piece of the host, shifted or swollen so that it shows only about there."""
    feet = nearest_on_axis(host.ends, patch)
    outward = (patch - feet).mean(0) / host.radius
    share, way = np.linalg.norm(outward), host.ends[1] - host.ends[0]
    ends = np.quantile((feet - host.ends[0]) @ way / (way @ way + 1e-12), [0.2, 0.8])
    ends = host.ends[0] + np.outer(ends, way)
    if share < ALL_ROUND:
        return Capsule(ends, host.radius + LIFT / 3, colour, 0.0)
    # The cosine of a round patch's half angle is twice its normals' mean, less one.
    sunk = 2 * share - 1
    shift = LIFT / max(1 - sunk, 0.25)
    return Capsule(ends + shift * outward / share, host.radius - shift * sunk, colour, 0.0)
