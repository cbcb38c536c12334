"""Turn whatever holds an image into upright (height, width, 3) uint8 RGB, and such an array into a file's bytes."""

import inspect
import io
import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mtcnn.imaging.levels import narrow_range, to_rgb
from mtcnn.runtime.arrays import Array, as_array
from mtcnn.runtime.errors import MtcnnError
from mtcnn.runtime.files import check_is_plain
from mtcnn.runtime.folders import files_under

type ImageLike = Array | str | os.PathLike[str] | bytes | IO[bytes] | Image.Image

MAX_PIXELS = 160_000_000
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm"),
    *(".avif", ".heic", ".heif"),
)
WRITTEN_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG", ".bmp": "BMP", ".webp": "WEBP"}
# Naming the formats keeps out those that Pillow hands to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "WEBP", "TIFF", "AVIF")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_LONGEST_NAME = 300
_DEEP_COLOUR = re.compile("(RGBA?;16)([BLN])")
_END_OF_JPEG = b"\xff\xd9"
# Made-up data for a JPEG's scan, also after each of its eight restart markers.
_JPEG_FILLER = b"".join(b"\xa5\x5a" * 32 + bytes([0xFF, 0xD0 + restart]) for restart in range(8)) + b"\xa5" * 64


class UnreadableImageError(MtcnnError):
    """One image cannot be used. A run over many reports it and goes on."""


def images_under(folder: Path, results: bool = True) -> list[str]:
    return files_under(folder, SUFFIXES, results)


def read_image(source: ImageLike) -> Array:
    """Of an animation or a file of several pages, the first."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if hasattr(source, "read"):
        source = _content_of(source)
    if isinstance(source, str | os.PathLike | bytes | bytearray | memoryview | Image.Image):
        with _opened(source) as image:
            return _from_pillow(image)
    if hasattr(source, "__array__"):
        return _from_array(as_array(source))
    raise UnreadableImageError(
        f"an image must be an array, a path, encoded bytes, an open file or a PIL image, not {type(source).__name__}"
    )


def read_still(path: str) -> Array | None:
    """None for a file that takes `read_pages`."""
    with _opened(path) as image:
        if len(list(itertools.islice(_pages(image), 2))) > 1:
            return None
        return _from_pillow(image)


def read_pages(path: str) -> Iterator[tuple[Array, float | None]]:
    """Each frame of an animation with its length in seconds, or each page of a TIFF with None."""
    with _opened(path) as image:
        for page in _pages(image):
            image.seek(page)
            pixels = _from_pillow(image)
            # Browsers show a frame without a delay for a tenth of a second.
            yield pixels, None if image.format == "TIFF" else (image.info.get("duration") or 100) / 1000


def encode_image(image: Array, suffix: str = ".jpg") -> bytes:
    content = io.BytesIO()
    Image.fromarray(image).save(content, WRITTEN_FORMATS.get(suffix.lower(), "JPEG"), quality=92, compress_level=1)
    return content.getvalue()


def image_header(path: str) -> tuple[tuple[int, int], int]:
    """The upright width and height, and the EXIF orientation, without decoding."""
    with _opened(path) as image:
        # Asking a PNG for an EXIF block that its header did not show would decode it.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else {}
        orientation = exif.get(ExifTags.Base.Orientation)
        if orientation not in (5, 6, 7, 8):
            return image.size, 1
        return image.size if image.format == "TIFF" else image.size[::-1], orientation  # A TIFF opens turned.


def _content_of(file: Any) -> bytes:
    if inspect.iscoroutinefunction(file.read) and hasattr(file, "file"):  # An upload in Starlette or FastAPI.
        file = file.file
    if isinstance(file, io.TextIOBase) or inspect.iscoroutinefunction(file.read):
        raise UnreadableImageError("an image's file must be opened with 'rb'; or give the bytes that it holds")
    try:
        with suppress(AttributeError, OSError):  # It may just have been written, or read before.
            file.seek(0)
        return file.read()
    except (OSError, ValueError) as error:
        raise UnreadableImageError(f"the image: {error}") from error


@contextmanager
def _opened(source: Any) -> Iterator[Image.Image]:
    is_path = isinstance(source, str | os.PathLike)
    name = str(source) if is_path else "the image"
    if len(name) > _LONGEST_NAME and not os.path.isdir(os.path.dirname(name)):
        raise UnreadableImageError(
            f"{name[:40]!r}... ({len(name):,} characters) is not a file's path; if it is base64, decode it to bytes"
        )
    try:
        if isinstance(source, Image.Image):  # It may not have been decoded yet, and is the caller's to close.
            yield source
            return
        if is_path:
            check_is_plain(source)
        with open(source, "rb") if is_path else io.BytesIO(source) as file, _identified(file) as image:
            yield image
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise errors of many kinds on a damaged file.
        cause = "not an image in a known format" if isinstance(error, UnidentifiedImageError) else error
        raise UnreadableImageError(f"{name}: {getattr(cause, 'strerror', None) or cause}") from error


def _identified(file: IO[bytes]) -> Image.Image:
    file = file if file.seekable() else io.BytesIO(file.read())
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
        if not re.match(b"....ftyp(he[iv][cxms]|mif1|msf1)", file.read(12), re.DOTALL):
            raise
    from pillow_heif import HeifImageFile

    file.seek(0)
    return HeifImageFile(file)


def _pages(image: Any) -> Iterator[int]:
    """A JPEG's or HEIC's further pictures are previews and depth maps, as are a TIFF's that are marked so."""
    if image.format in ("MPO", "HEIF") or not getattr(image, "is_animated", False):
        return
    for page in range(image.n_frames):
        if image.format == "TIFF":
            image.seek(page)
            is_preview = image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101
            image.seek(0)
            if page and is_preview:
                continue
        yield page


def _check_size(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise UnreadableImageError(f"the image is {width}x{height}, and must have from 1 to {MAX_PIXELS:,} pixels")


def _from_pillow(image: Any) -> Array:
    _check_size(*image.size)
    # Of 16-bit colour Pillow keeps the high bytes, which are too few if the picture is to be stretched.
    is_deep = any(_DEEP_COLOUR.search(str(part.args)) for part in getattr(image, "tile", ()))
    content = _content_of(image.fp) if is_deep else b""
    pixels = _decoded(image)
    if is_deep and narrow_range(pixels[..., :3]):
        pixels = pixels.astype(np.uint16) << 8 | _low_bytes(content, image.tell())
    return to_rgb(pixels, may_stretch=True)


def _decoded(image: Any) -> Array:
    """Upright (height, width, channels), at the depth that Pillow gives."""
    try:
        image.load()  # This already turns a TIFF.
    except OSError:
        if not (image.format == "JPEG" and image.fp and (image := _with_its_end(_content_of(image.fp)))):
            raise
    # Pillow's exif_transpose would also write the EXIF block anew, and fail on any odd tag in it.
    if (turn := _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
        image = image.transpose(turn)
    if not image.mode.startswith(("I", "F")):
        mode = "RGBA" if image.has_transparency_data else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image))


def _with_its_end(jpeg: bytes) -> Image.Image | None:
    """A JPEG that lacks only its end marker looks the same whatever is put before one."""
    plain, filled = (
        Image.open(io.BytesIO(jpeg.rstrip(b"\xff") + filler + _END_OF_JPEG), formats=["JPEG"])
        for filler in (b"", _JPEG_FILLER)
    )
    with suppress(OSError):
        if plain.tobytes() == filled.tobytes():
            return plain
    return None


def _low_bytes(content: bytes, page: int) -> Array:
    """Told the opposite byte order, Pillow keeps the other byte of each value."""

    def swapped(args: Any) -> Any:
        if isinstance(args, tuple):
            return (swapped(args[0]), *args[1:])
        return _DEEP_COLOUR.sub(lambda mode: mode[1] + ("L" if mode[2] == "B" else "B"), args)

    with Image.open(io.BytesIO(content), formats=_FORMATS) as image:
        image.seek(page)
        image.tile = [part._replace(args=swapped(part.args)) for part in image.tile]
        return _decoded(image)


def _from_array(array: Array) -> Array:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] not in (1, 2, 3, 4):
        hint = "; move its channels last with transpose(1, 2, 0)" if array.ndim == 3 and len(array) <= 4 else ""
        hint = "; give a batch to detect_many" if array.ndim == 4 else hint
        raise UnreadableImageError(
            f"an image array must be (height, width) or (height, width, 1 to 4), not {array.shape}{hint}"
        )
    _check_size(array.shape[1], array.shape[0])
    if array.dtype.kind not in "iuf":
        raise UnreadableImageError(f"an image array must hold numbers, not {array.dtype}")
    colours = array[..., : 3 if array.shape[2] >= 3 else 1]
    # Screen grabbers pad each pixel with a zero, and a mask of 0 and 1 is no opacity in 255ths.
    if array.shape[2] in (2, 4) and array[..., -1].max() <= (array.dtype.kind != "f"):
        array = colours
    return to_rgb(array, may_stretch=array.dtype != np.uint8 and _is_16_bit(colours))


def _is_16_bit(colours: Array) -> bool:
    """Otherwise it spans 0 to 255, or 0 to 1 as floats. Any other array was probably normalised for some net."""
    low, high, kind = colours.min(), colours.max(), colours.dtype.kind
    if kind == "u" and colours.itemsize == 2:
        return bool(high > 255)
    if low >= 0 and high <= 255 and not (kind == "f" and 1.001 < high <= 4):
        return False
    raise UnreadableImageError(
        f"the range of this {colours.dtype} image, {low:g} to {high:g}, is ambiguous; "
        "scale it to 0..255, to 0..1 as floats, or to 0..65535 as uint16"
    )
