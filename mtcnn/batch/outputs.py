"""Which faces are reported, where their pictures and crops go, and writing those."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mtcnn.batch.inputs import Source
from mtcnn.detection.detector import Detector
from mtcnn.detection.portraits import align_faces, crop_faces
from mtcnn.geometry.detections import Detections
from mtcnn.imaging.clips import VIDEO_SUFFIXES
from mtcnn.imaging.images import SUFFIXES, WRITTEN_FORMATS, encode_image
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.errors import MtcnnError, UsageError
from mtcnn.runtime.files import write_whole
from mtcnn.runtime.lines import Line
from mtcnn.runtime.seals import is_ours, sealed


@dataclass(frozen=True)
class Outputs:
    out: Path | None = None
    draw: Path | None = None
    crops: Path | None = None
    margin: float | None = None  # None aligns by the landmarks
    crop_size: int = 112
    overwrite: bool = False
    max_faces: int | None = None
    track: bool = False
    labels: Path | None = None
    label_format: str | None = None

    def __post_init__(self) -> None:
        if self.out and (self.out.is_dir() or self.out.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xml")):
            raise UsageError(f"--out takes a file for JSON lines, such as faces.jsonl, not {self.out}")
        for folder in self.folders:
            if folder.suffix.lower() in SUFFIXES + VIDEO_SUFFIXES and not folder.is_dir():
                raise UsageError(f"--draw and --crops take a folder, and {folder} looks like a file")
        folders = [folder.resolve() for folder in (*self.folders, self.labels) if folder]
        if len(set(folders)) < len(folders):
            raise UsageError("--draw, --crops and --labels need different folders")
        if bool(self.labels) != bool(self.label_format):
            raise UsageError("--labels DIR and --label-format go together; the formats are yolo, voc, coco and labelme")
        if self.labels and not self.labels.is_dir() and self.labels.suffix.lower() in (".json", ".txt", ".xml"):
            raise UsageError(f"--labels takes a folder, and {self.labels} looks like a file")

    @property
    def folders(self) -> list[Path]:
        return [folder for folder in (self.draw, self.crops) if folder]

    def settings(self, detector: Detector) -> Line:
        """All that the faces of a line depend on."""
        options = {"--max-faces": self.max_faces, "--track": self.track}
        return detector.describe() | {name: value for name, value in options.items() if value}

    def absolute(self) -> Outputs:
        return replace(self, draw=self.draw and self.draw.absolute(), crops=self.crops and self.crops.absolute())

    def drawing(self, source: Source, page: int | None = None) -> Path:
        assert self.draw
        return self.draw / (_picture_name(source.name) if page is None else f"{source.name}.pages/{page:06d}.jpg")

    def film(self, source: Source) -> Path:
        assert self.draw
        return self.draw / (source.name if source.name.lower().endswith(".mp4") else f"{source.name}.mp4")

    def first_drawing(self, source: Source) -> Path:
        return self.drawing(source) if source.kind == "image" else self.film(source)

    def crop(self, source: Source, frame: int | None, face: int, group: str = "") -> Path:
        assert self.crops
        stem, suffix = os.path.splitext(_picture_name(source.name))
        if frame is None:
            return self.crops / f"{stem}_{face}{suffix}"
        return self.crops / f"{source.name}.faces" / group / f"{frame:06d}_{face}.jpg"

    def write_crops(self, source: Source, frame: int | None, image: Array, faces: Detections) -> None:
        if len(faces):
            size, margin = self.crop_size, self.margin
            crops = align_faces(image, faces, size) if margin is None else crop_faces(image, faces, size, margin)
            for index, crop in enumerate(crops):
                group = str(faces.ids[index]) if self.track and faces.ids is not None else ""
                self.save(self.crop(source, frame, index, group), crop)

    def save(self, path: Path, picture: Array) -> None:
        write_whole(self.if_free(path), sealed(encode_image(picture, path.suffix), path.name), sync=False)

    def if_free(self, path: Path) -> Path:
        if os.path.lexists(path) and not (self.overwrite or is_ours(path)):
            raise MtcnnError(f"{path} exists, and is not as we wrote it; move it, or add --overwrite to replace it")
        return path

    def check_spares(self, sources: Sequence[Source]) -> None:
        """An input is never written over."""
        drawings = list(map(self.first_drawing, sources)) if self.draw else []
        if len(set(drawings)) < len(drawings):
            raise MtcnnError("two inputs differ only in a doubled suffix, such as a.gif and a.gif.jpg; rename one")
        there = [path for path in (self.out, *drawings, *self.named_as_crops(sources)) if path and os.path.exists(path)]
        inputs = {os.path.realpath(source.file) for source in sources} if there else set()
        for path in there:
            if os.path.realpath(path) in inputs:
                raise MtcnnError(f"{path} is an input, and would be overwritten; choose another place for the output")
            if not os.path.isfile(path):
                raise MtcnnError(f"{path} is not a plain file; choose another name")

    def named_as_crops(self, sources: Sequence[Source]) -> list[Path]:
        """Every file that a crop of these sources could be, whoever wrote it."""
        if not (self.crops and self.crops.exists()):
            return []
        firsts = {str(self.crop(source, None, 0)) for source in sources}
        clips = {f"{self.crops / source.name}.faces" for source in sources}
        folders = filter(os.path.isdir, {os.path.dirname(first) or "." for first in firsts})
        there = (path for folder in folders for path in Path(folder).glob("*_[0-9]*"))
        of_clips = [path for clip in filter(os.path.isdir, clips) for path in Path(clip).rglob("*_[0-9]*")]
        return [it for it in there if re.sub(r"\d+(\.\w+)$", r"0\1", str(it)) in firsts] + of_clips


def _picture_name(name: str) -> str:
    return name if os.path.splitext(name)[1].lower() in WRITTEN_FORMATS else f"{name}.jpg"
