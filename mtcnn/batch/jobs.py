"""The work for one source: find its faces, or take them from its lines, and write the pictures that it lacks."""

import errno
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mtcnn.batch.inputs import Source
from mtcnn.batch.outputs import Outputs
from mtcnn.detection.detector import Detector
from mtcnn.detection.tracking import Tracker
from mtcnn.geometry.detections import Detections
from mtcnn.imaging.clips import Camera, Clip, Frame, Pages
from mtcnn.imaging.images import UnreadableImageError, read_still
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.errors import MtcnnError, UsageError
from mtcnn.runtime.lines import Line
from mtcnn.runtime.parallel import paired, thread_map

_BLANK = np.zeros((1, 1, 3), np.uint8)


class Task(NamedTuple):
    source: Source
    lines: dict[int | None, bytes]  # by frame, those that it has already
    draws: bool
    cropped: set[int | None] | None  # the frames that need no crops; None for all


# A still image's line and stamp. None says that the file has several frames.
Outcome = tuple[Line, list[int]] | MtcnnError | None


@dataclass(frozen=True)
class Job:
    """A still image's work can run on any thread or machine."""

    detector: Detector
    outputs: Outputs
    alone: bool = True

    def __call__(self, task: Task) -> Outcome:
        return self.finish(task, self._read(task))

    def finish(self, task: Task, image: Array | MtcnnError | None, found: Detections | None = None) -> Outcome:
        if not isinstance(image, np.ndarray):
            return image
        try:
            if found is None and None not in task.lines:
                found = self.detector.detect_alone(image) if self.alone else self.detector.detect(image)
            line, faces = self._line_and_crops(task, image, found)
            if task.draws:
                self.outputs.save(self.outputs.drawing(task.source), _drawn(image, faces))
        except (MtcnnError, OSError) as error:
            return failure(task.source, error)
        return line, task.source.stamp()

    def in_batches(self, tasks: list[Task]) -> Iterator[Outcome]:
        """For a GPU: threads decode, and the device takes several images at once."""

        def detect(images: Iterator[Any]) -> Iterator[Detections]:
            return self.detector.detect_many(it if isinstance(it, np.ndarray) else _BLANK for it in images)

        done = 0
        while done < len(tasks):
            try:
                for image, faces in paired(detect, thread_map(self._read, tasks[done:], self.detector.threads)):
                    yield self.finish(tasks[done], image, faces)
                    done += 1
            except UsageError:  # An image is too large: go on alone, to name it.
                yield self(tasks[done])
                done += 1

    def do_clip(self, task: Task, on_line: Callable[[Line], None]) -> str:
        """Returns any damage. A film cannot be appended to, so frames that have lines are drawn again from those."""
        from mtcnn.imaging.recording import Recording
        from mtcnn.imaging.window import LiveWindow

        source, window = task.source, LiveWindow() if task.source.is_live else None

        def detect(frames: Iterator[Frame]) -> Iterator[Detections]:
            if self.outputs.track:
                # Frames that have lines are tracked too, so that a run goes on with the very ids that it stopped at.
                update, pixels = Tracker(self.detector).update, (frame.pixels for frame in frames)
                return map(update, pixels) if source.is_live else thread_map(update, pixels, 1)
            images = (_BLANK if frame.number in task.lines else frame.pixels for frame in frames)
            # Reading ahead would make a live picture lag.
            return map(self.detector.detect, images) if source.is_live else self.detector.detect_many(images)

        with closing(_open_clip(task)) as clip, ExitStack() as stack:
            film = task.draws and stack.enter_context(Recording(self.outputs.if_free(self.outputs.film(source)), clip))
            stack.enter_context(suppress(*[KeyboardInterrupt] * source.is_live))  # Ctrl-C is how a recording ends.
            for frame, found in paired(detect, clip):
                place = {"frame": frame.number} | ({} if frame.time is None else {"time": round(frame.time, 6)})
                line, faces = self._line_and_crops(task, frame.pixels, found, **place)
                picture = _drawn(frame.pixels, faces) if film or window else frame.pixels
                if film and frame.time is None:
                    self.outputs.save(self.outputs.drawing(source, frame.number), picture)
                elif film:
                    film.write(frame._replace(pixels=picture))
                on_line(line)
                if window and not window.show(picture):
                    break
        return clip.damage

    def _read(self, task: Task) -> Array | MtcnnError | None:
        try:
            return read_still(task.source.file)
        except UnreadableImageError as error:
            return error

    def _line_and_crops(self, task: Task, image: Array, found: Any, **place: Any) -> tuple[Line, Detections]:
        """Pictures are made from the line, so they are the same whenever they are made."""
        saved = task.lines.get(frame := place.get("frame"))
        if self.outputs.max_faces and not saved:
            found = found.largest(self.outputs.max_faces)
        line = json.loads(saved) if saved else {"image": task.source.path, **place, "faces": found.to_json()}
        try:
            faces = Detections.from_json(line["faces"])
        except KeyError, TypeError, ValueError, AttributeError:
            raise MtcnnError("a face in its line lacks a box of four numbers, or has broken landmarks") from None
        if task.cropped is not None and frame not in task.cropped:
            self.outputs.write_crops(task.source, frame, image, faces)
        return line, faces


def _open_clip(task: Task) -> Clip:
    source = task.source
    if source.kind in ("image", "camera"):
        return Pages(source.file) if source.kind == "image" else Camera(int(source.file))
    from mtcnn.imaging.video import Video

    return Video(source.file, source.path, source.is_live, with_sound=task.draws)


def failure(source: Source, error: MtcnnError | OSError) -> MtcnnError:
    """An error of one source, after which the rest are done. A full disk is none."""
    if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
        raise error
    cause = "its name is too long to add to; shorten it" if isinstance(error, OSError) else error
    return error if isinstance(error, UnreadableImageError) else MtcnnError(f"{source.path}: {cause}")


def _drawn(image: Array, faces: Detections) -> Array:
    from mtcnn.imaging.drawing import draw_faces  # OpenCV takes a while to load.

    return draw_faces(image, faces)
