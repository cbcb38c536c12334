"""The crop store: LMDB holding raw crops and their targets, about a megabyte to a record."""

import json
import math
import zlib
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from mtcnn.crops.targets import CLASSES, COLUMNS, class_counts
from mtcnn.runtime.arrays import Array
from mtcnn.runtime.errors import MtcnnError, check_fields, check_version, require

FORMAT_VERSION = 2
KIND = "mtcnn-cascade crops"
SPLITS = ("train", "val")
RECORD_PIXELS = 128 * 48 * 48
_MANIFEST, _ROLL, _CRC = b"manifest", b"roll", b"/crc"


def _key(split: str, record: int, part: str) -> bytes:
    return f"{split}/{record:08d}/{part}".encode()


def _crc(content: bytes) -> bytes:
    return f"{zlib.crc32(content):08x}".encode()


def partial_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.partial")


def read_partial(path: Path) -> tuple[dict[str, Any], dict[str, Any] | None] | None:
    """The manifest and the roll of an interrupted build, if it got as far as writing them."""
    if not (partial_path(path) / "data.mdb").exists():
        with suppress(OSError):  # A kill may have come between moving the file and removing its folder.
            partial_path(path).rmdir()
        return None
    with closing(_open(partial_path(path))) as environment, environment.begin() as reader:
        if not reader.get(_MANIFEST):
            return None
        return _read_manifest(partial_path(path), reader), _read_roll(partial_path(path), reader)


def discard_partial(path: Path) -> None:
    (partial_path(path) / "data.mdb").unlink(missing_ok=True)
    with suppress(OSError):  # Whatever else is in the folder is not ours.
        partial_path(path).rmdir()


def _open(path: Path, **options: Any) -> Any:
    """Open without LMDB's lock file: the work folder's lock keeps writers apart, and read-only folders work."""
    lmdb = require("lmdb", "train")
    try:
        environment = lmdb.open(str(path), lock=False, **options)
    except lmdb.Error as error:
        raise MtcnnError(
            f"{path} is not a crop store ({error}); make it again with mtcnn prepare --overwrite"
        ) from error
    # Touching a page past the end of a mapped file would end the process.
    if options.get("readonly") and (path / "data.mdb").stat().st_size < _used_bytes(environment):
        environment.close()
        raise MtcnnError(f"{path} is cut short; copy it again, or make it again with mtcnn prepare --overwrite")
    return environment


def _used_bytes(environment: Any) -> int:
    return (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]


class CropStore:
    """A finished store, for reading. Its arrays are views of the mapped file, valid until it is closed."""

    def __init__(self, path: Path) -> None:
        self.path, self._environment = path, _open(path, readonly=True)
        self._reader = self._environment.begin(buffers=True)
        self._verified: set[bytes] = set()
        try:
            self.manifest = _read_manifest(path, self._reader)
            if not self.manifest["finished"]:
                raise MtcnnError(f"{path} is unfinished; run mtcnn prepare again")
        except MtcnnError:
            self._environment.close()
            raise
        self.crop_size, self.per_record = self.manifest["crop_size"], self.manifest["per_record"]

    def __enter__(self) -> CropStore:
        return self

    def __exit__(self, *_: object) -> None:
        self._environment.close()

    @property
    def checksum(self) -> str:
        """It tells one store from another."""
        return f"{self.manifest['checksum']:08x}"

    def roll(self) -> dict[str, Any] | None:
        """Its account of the images that it was cut from. The first release kept none."""
        return _read_roll(self.path, self._reader)

    def count(self, split: str) -> int:
        return sum(self.manifest["counts"][split].values())

    def records(self, split: str) -> int:
        return int(-(-self.count(split) // self.per_record))

    def pixels(self, split: str, record: int) -> Array:
        return self._get(split, record, "pixels", np.uint8, self.crop_size, self.crop_size, 3)

    def targets(self, split: str, record: int) -> Array:
        return self._get(split, record, "targets", np.float32, COLUMNS)

    def _get(self, split: str, record: int, part: str, dtype: type, *row: int) -> Array:
        shape = (min(self.per_record, self.count(split) - record * self.per_record), *row)
        key, length = _key(split, record, part), math.prod(shape) * np.dtype(dtype).itemsize
        try:
            content, stated = self._reader.get(key, b""), self._reader.get(key + _CRC)
        except require("lmdb", "train").Error:
            content, stated = b"", None
        if not 0 < len(content) == length or (key not in self._verified and stated != _crc(content)):
            raise MtcnnError(
                f"{self.path} is damaged at record {record}; copy it again, or make it again with "
                "mtcnn prepare --overwrite"
            )
        self._verified.add(key)
        return np.frombuffer(content, dtype).reshape(shape)


def _read_manifest(path: Path, reader: Any) -> dict[str, Any]:
    try:
        manifest = dict(json.loads(bytes(reader.get(_MANIFEST, b"{}"))))
    except ValueError, TypeError, require("lmdb", "train").Error:
        manifest = {}
    if manifest.get("kind") != KIND:
        raise MtcnnError(f"{path} is not a crop store of mtcnn-cascade; move it away, or use another --workdir")
    check_version(path, manifest.get("format_version"), FORMAT_VERSION)
    check_fields(path, manifest, finished=bool, crop_size=int, per_record=int, checksum=int, counts=dict)
    if not manifest["per_record"]:
        raise MtcnnError(f"{path} is damaged: its per_record is 0; restore it or make it again")
    check_fields(path, manifest["counts"], **dict.fromkeys(SPLITS, dict))
    for split in SPLITS:
        check_fields(path, manifest["counts"][split], **dict.fromkeys([*CLASSES, *manifest["counts"][split]], int))
    return manifest


def _read_roll(path: Path, reader: Any) -> dict[str, Any] | None:
    try:
        content = reader.get(_ROLL)
        return None if content is None else json.loads(zlib.decompress(content))
    except (zlib.error, require("lmdb", "train").Error) as error:
        raise MtcnnError(
            f"{path} is damaged; copy it again, or make it again with mtcnn prepare --overwrite"
        ) from error


class StoreWriter:
    """Builds a store beside its final name. Each `append` is one transaction, from which a killed build goes on."""

    def __init__(
        self, path: Path, crop_size: int, description: dict[str, Any], roll: dict[str, Any] | None = None
    ) -> None:
        self.path = path
        # It grows with the data, so it is kept out of the manifest, which every transaction writes.
        self._roll = zlib.compress(json.dumps(roll).encode(), 1)
        partial_path(path).mkdir(parents=True, exist_ok=True)
        self._environment = _open(partial_path(path), map_size=1 << 24, meminit=False)
        self.manifest: dict[str, Any] = {
            "kind": KIND,
            "format_version": FORMAT_VERSION,
            "finished": False,
            "crop_size": crop_size,
            "per_record": RECORD_PIXELS // crop_size**2,
            "counts": {split: class_counts(np.empty((0, COLUMNS))) for split in SPLITS},
            "checksum": 0,
        } | description
        with self._environment.begin() as reader:
            if reader.get(_MANIFEST):
                self.manifest = _read_manifest(partial_path(path), reader)

    def __enter__(self) -> StoreWriter:
        return self

    def __exit__(self, *_: object) -> None:
        self._environment.close()

    def append(self, crops: dict[str, tuple[Array, Array]], progress: dict[str, Any]) -> None:
        """Add each split's pixels and targets, and merge `progress` into the manifest."""
        manifest: dict[str, Any] = self.manifest | progress | {"counts": dict(self.manifest["counts"])}
        size = sum(array.nbytes for arrays in crops.values() for array in arrays)
        used = _used_bytes(self._environment)
        self._environment.set_mapsize(used + 2 * (size + len(self._roll)) + (1 << 24))
        try:
            with self._environment.begin(write=True) as writer:
                for split, (pixels, targets) in crops.items():
                    counts = Counter(manifest["counts"][split])
                    for part, array in (("pixels", pixels), ("targets", targets)):
                        crcs = self._put(writer, split, part, counts.total(), array)
                        manifest["checksum"] = zlib.crc32(crcs, manifest["checksum"])
                    counts.update(class_counts(targets))
                    manifest["counts"][split] = dict(counts)
                writer.put(_ROLL, self._roll, overwrite=False)
                writer.put(_MANIFEST, json.dumps(manifest).encode())
        except require("lmdb", "train").Error as error:
            raise MtcnnError(
                f"cannot write {partial_path(self.path)} ({error}); free some space and run this again"
            ) from error
        self.manifest = manifest

    def _put(self, writer: Any, split: str, part: str, stored: int, array: Array) -> bytes:
        """Returns the checksums of the records written."""
        per_record, crcs = self.manifest["per_record"], []
        first, filled = divmod(stored, per_record)
        for record, start in enumerate(range(-filled, len(array), per_record), first):
            key, content = _key(split, record, part), array[max(start, 0) : start + per_record].tobytes()
            content = writer.get(key) + content if start < 0 else content
            crcs.append(_crc(content))
            writer.put(key, content)
            writer.put(key + _CRC, crcs[-1])
        return b"".join(crcs)

    def finish(self) -> None:
        self.append({}, {"finished": True})
        # LMDB may count freed pages that it never wrote; the file must reach as far, or it would seem cut short.
        length = _used_bytes(self._environment)
        self._environment.close()
        with (partial_path(self.path) / "data.mdb").open("r+b") as file:
            file.truncate(length)
        if self.path.exists():
            (partial_path(self.path) / "data.mdb").replace(self.path / "data.mdb")
            discard_partial(self.path)
        else:
            partial_path(self.path).rename(self.path)
