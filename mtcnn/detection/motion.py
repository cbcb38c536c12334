"""Where followed faces are and where they are going: an alpha-beta filter on every coordinate."""

import numpy as np

from mtcnn.geometry.boxes import centres, long_sides
from mtcnn.runtime.arrays import Array

# `points` are a box's corners and then the landmarks. `sightings` counts the frames with the face, and `misses` those
# without it since the last.
TRACK = np.dtype(
    [("points", float, 14), ("speeds", float, 14), ("logit", float), ("id", int), ("sightings", int), ("misses", int)]
)
STEADY_GAIN = 0.3
# A sighting that is this share of the face's size from where it was expected is no noise, and is taken as it is.
SURPRISE = 0.15
SCORE_GAIN = 0.4


def boxes_of(tracks: Array) -> Array:
    return tracks["points"][:, :4]


def advanced(tracks: Array) -> Array:
    """One frame on, with each face missed until it is `sighted`."""
    tracks = tracks.copy()
    tracks["points"] += tracks["speeds"]
    tracks["misses"] += 1
    return tracks


def smoothed(earlier: Array, logits: Array) -> Array:
    return earlier + SCORE_GAIN * (logits - earlier)


def sighted(tracks: Array, rows: Array, points: Array, logits: Array) -> Array:
    """With what was found for some `rows`.

    The speeds keep steady motion from lagging, and a gain that grows with the surprise does so for the rest.
    """
    tracks, seen = tracks.copy(), tracks[rows]
    errors, count, gaps = points - seen["points"], seen["sightings"][:, None] + 1, seen["misses"][:, None]
    # At first, the gain that fits a straight line through all sightings.
    gains = np.maximum((4 * count - 2) / (count * (count + 1)), STEADY_GAIN)
    gains = np.minimum(gains + (errors / (SURPRISE * np.maximum(long_sides(points[:, :4]), 1)[:, None])) ** 2, 1)
    seen["points"] += np.where(gaps > 1, 1, gains) * errors
    seen["speeds"] += gains**2 / (2 - gains) * errors / gaps
    seen["logit"] = np.where(gaps[:, 0] > 1, logits, smoothed(seen["logit"], logits))
    seen["sightings"], seen["misses"] = count[:, 0], 0
    tracks["speeds"] = drifts(tracks)
    tracks[rows] = seen
    return tracks


def drifts(tracks: Array) -> Array:
    """(N, 14) speeds that move each face as a whole, and so keep its size however long they act."""
    return np.tile(centres(tracks["speeds"][:, :4]), 7)
