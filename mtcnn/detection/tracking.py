"""Follow faces through a video. Known faces go straight to the later nets, and the scan is spread over frames."""

from dataclasses import replace

import numpy as np

from mtcnn.detection import motion
from mtcnn.detection.cascade import Settings, among, logit, look, looked_again, propose, refine
from mtcnn.detection.cpu import CpuBackend
from mtcnn.detection.detector import Detector
from mtcnn.detection.motion import TRACK, boxes_of
from mtcnn.detection.scenes import Scenes
from mtcnn.geometry import boxes
from mtcnn.geometry.detections import Candidates, Detections
from mtcnn.geometry.nearest import nearest
from mtcnn.imaging.images import ImageLike, read_image
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.errors import UsageError

# The pyramid is scanned once in this many frames, in this many parts. Each part has a fixed cost besides its cells.
SEARCH_FRAMES, SEARCH_PARTS = 4, 2
MEMORY_FRAMES = 25  # A face that comes back within this many frames has its old id.
# How far a followed face's logit may sink below the threshold: when smoothed, and in one frame.
SLACK, MOMENTARY_SLACK = 0.8, 1.6
SAME_FACE = 0.3  # the overlap from which a box is taken for a followed face
# Where else a face that has just gone missing is sought, in its own sizes.
_AROUND = 0.5 * np.array([(x, y, x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y])


class Tracker:
    """Gives each face of one video an id, and a steady box. Call `update` with every frame, in order."""

    def __init__(self, detector: Detector) -> None:
        if not isinstance(detector, Detector):
            raise UsageError(f"Tracker takes a Detector, not {type(detector).__name__}")
        if detector.on_device:
            raise UsageError("tracking runs on the CPU, as its steps are too small for a GPU; choose the device cpu")
        self.detector = detector
        self._tracks: Array = np.zeros(0, TRACK)
        self._scenes = Scenes()
        self._size: tuple[int, ...] = ()
        self._frames = self._last_id = 0

    def update(self, frame: ImageLike) -> Detections:
        """The faces in the next frame, best first, with their `ids`."""
        backend, settings = self.detector.backend(read_image(frame), self.detector.threads), self.detector.settings
        if self._begins_scene(backend):
            tracks = self._with_new(self._tracks[:0], _search(backend, settings, self._tracks[:0]))
        else:
            tracks = _follow(backend, settings, motion.advanced(self._tracks))
            part, is_between = divmod(self._frames % SEARCH_FRAMES, SEARCH_FRAMES // SEARCH_PARTS)
            if not is_between:
                known = tracks[tracks["misses"] == 0]
                tracks = self._with_new(tracks, _search(backend, replace(settings, share=(part, SEARCH_PARTS)), known))
        self._tracks, self._frames = tracks[tracks["misses"] <= MEMORY_FRAMES], self._frames + 1
        seen = tracks[tracks["misses"] == 0]
        seen = seen[np.argsort(-seen["logit"], kind="stable")]
        found = _as_candidates(seen)
        found = found if self.detector.nets[-1].has_landmarks else found._replace(landmarks=None)
        return Detections.from_candidates(found, backend.size[1], backend.size[0], ids=seen["id"].copy())

    def _begins_scene(self, backend: CpuBackend) -> bool:
        stage, is_resized, self._size = backend.stages[-1], backend.size != self._size, backend.size
        whole = boxes.with_context(np.array([[0.0, 0, *backend.size[::-1]]]), 1 / stage.context)
        return self._scenes.begins_with(backend.picture.crops(whole, stage)[0]) or is_resized

    def _with_new(self, tracks: Array, found: Candidates) -> Array:
        """A found face takes the id of a missing one in its place, or else the next."""
        if not len(found.boxes):
            return tracks
        new, seen = np.zeros(len(found.boxes), TRACK), tracks[(tracks["misses"] == 0) & (tracks["sightings"] > 1)]
        new["points"], new["logit"], new["sightings"] = _points(found), found.logits, 1
        if len(seen):  # What moves the others is most likely the camera.
            new["speeds"] = np.median(motion.drifts(seen), axis=0)
        missing = np.flatnonzero(tracks["misses"])
        heirs = nearest(boxes_of(tracks[missing]), found.boxes)
        for at in np.argsort(heirs.overlap, kind="stable"):  # Of two claims the closer comes last, and stands.
            if heirs.overlap[at] > SAME_FACE / 2:
                new["id"][heirs.rows[at]] = tracks["id"][missing[at]]
        for at in np.flatnonzero(new["id"] == 0):
            new["id"][at] = self._last_id = self._last_id + 1
        return np.concatenate([tracks[~np.isin(tracks["id"], new["id"])], new])


def _follow(backend: CpuBackend, settings: Settings, tracks: Array) -> Array:
    """Look for each face where it is expected, and for one that is not there any more, all around."""
    expected, floor, last = boxes_of(tracks), logit(settings.thresholds[-1]), backend.stages[-1]
    # Faces that have been gone for a while are left to the search, so that they cost nothing.
    if not len(sought := np.flatnonzero(tracks["misses"] <= SEARCH_FRAMES)):
        return tracks
    was_seen = tracks["misses"] == 1
    company = _as_candidates(tracks[was_seen])
    found = among(backend, last, _best_of(backend, settings, expected[sought], sought, tracks["logit"]), company)
    # To stay takes less than to appear, or faces near the threshold would flicker.
    stays = motion.smoothed(tracks["logit"][found.images], found.logits) >= floor - SLACK
    stays &= was_seen[found.images] & (found.logits >= floor - MOMENTARY_SLACK)
    found = found.select(stays | (found.logits >= floor))
    was_seen[found.images] = False
    if len(sought := np.flatnonzero(was_seen)):
        around = expected[sought, None] + _AROUND * boxes.long_sides(expected[sought])[:, None, None]
        others = _best_of(backend, settings, around.reshape(-1, 4), sought.repeat(len(_AROUND)), tracks["logit"])
        others = among(backend, last, others, company)
        others = others.select((others.logits >= floor) & (nearest(others.boxes, found.boxes).overlap < SAME_FACE))
        found = found.joined(others)
    # Where two have come upon one face, it belongs to the one that was last seen and expected there.
    claims = boxes.iou(found.boxes, expected[found.images]) - tracks["misses"][found.images]
    kept = backend.suppress(found.boxes, claims, 0 * found.images, settings.overlaps[-1], last.of_smaller)
    found = found.select(kept)
    return motion.sighted(tracks, found.images, _points(found), found.logits)


def _best_of(backend: CpuBackend, settings: Settings, places: Array, owners: Array, logits: Array) -> Candidates:
    """The later nets on the most likely of each track's places."""
    found = Candidates(places.astype(np.float32), logits[owners], owners)
    for number, stage in enumerate(backend.stages[1 : len(settings.thresholds)], 1):
        _, found = look(backend, number, found, stage.carry)
        if stage.looks_twice:
            found = looked_again(backend, number, found)
        if (found.images[1:] == found.images[:-1]).any():
            order = np.argsort(-found.logits, kind="stable")
            found = found.select(order[np.unique(found.images[order], return_index=True)[1]])
    return found


def _search(backend: CpuBackend, settings: Settings, tracks: Array) -> Candidates:
    """The cascade, without the candidates that lie on the faces of `tracks`."""
    found, known = propose(backend, settings), boxes_of(tracks)
    for stage in range(1, len(settings.thresholds)):
        found = found.select(nearest(found.boxes, known).overlap < SAME_FACE)
        if not len(found.boxes):
            return found
        found = refine(backend, settings, stage, found, _as_candidates(tracks))
    if backend.stages[-1].of_smaller:
        found = found.select(nearest(found.boxes, known, of_own_area=True).overlap < settings.overlaps[-1])
    return found.select(nearest(found.boxes, known).overlap < SAME_FACE)


def _as_candidates(tracks: Array) -> Candidates:
    points = tracks["points"].astype(np.float32)
    corners, landmarks = points[:, :4].copy(), points[:, 4:].reshape(-1, 5, 2)
    return Candidates(corners, tracks["logit"].astype(np.float32), np.zeros(len(tracks), np.intp), landmarks)


def _points(found: Candidates) -> Array:
    landmarks = np.tile(found.boxes[:, :2], 5) if found.landmarks is None else found.landmarks.reshape(-1, 10)
    return np.hstack([found.boxes, landmarks])
