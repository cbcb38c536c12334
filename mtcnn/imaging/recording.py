"""Write frames as H.264 in MP4, at their own times and with their clip's sound."""

from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2

from mtcnn.imaging.clips import Clip, Frame
from mtcnn.runtime.files import partial_of
from mtcnn.runtime.seals import seal_and_rename

TICKS = 90_000
SAMPLE_RATE = 48_000
# The quickest preset, and a fixed quantiser, which needs no look ahead. CABAC saves a seventh of the bytes for little.
_X264 = {"preset": "ultrafast", "qp": "28", "x264-params": "cabac=1"}
_BT601 = 6


class Recording:
    """The file gets its name when the `with` block ends without an error."""

    def __init__(self, path: Path, clip: Clip) -> None:
        self._path, self._partial, self._clip = path, partial_of(path), clip
        self._file: Any = None
        self._lengths: dict[int, int] = {}
        self._last_tick = -1

    def write(self, frame: Frame) -> None:
        height, width = frame.pixels.shape[:2]
        pixels = frame.pixels
        if height % 2 or width % 2:  # Browsers play only even sides.
            pixels = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self._file is None:
            self._begin(pixels.shape[1], pixels.shape[0])
        picture = av.VideoFrame.from_numpy_buffer(cv2.cvtColor(pixels, cv2.COLOR_RGB2YUV_I420), "yuv420p")
        picture.pts = self._last_tick = max(round((frame.time or 0) * TICKS), self._last_tick + 1)
        picture.time_base = Fraction(1, TICKS)
        self._lengths[picture.pts] = round(frame.length * TICKS)
        self._encode(picture)

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._file is None:
            return
        try:
            if not error:
                self._encode(None)
                if self._sound:
                    self._sound.finish()
                self._file.close()
                seal_and_rename(self._partial, self._path)
        finally:
            with suppress(av.FFmpegError):
                self._file.close()
            self._partial.unlink(missing_ok=True)

    def _begin(self, width: int, height: int) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = av.open(str(self._partial.absolute()), "w", format="mp4", options={"movflags": "faststart"})
        rate, shape = (Fraction(it).limit_denominator(1001) for it in (self._clip.rate, self._clip.pixel_shape))
        self._video = self._file.add_stream("libx264", rate, _X264, width=width, height=height)
        codec = self._video.codec_context
        self._video.time_base = codec.time_base = Fraction(1, TICKS)
        codec.pix_fmt, codec.colorspace, codec.sample_aspect_ratio = "yuv420p", _BT601, shape
        codec.thread_type = "FRAME"
        self._sound = _SoundTrack(self._file, self._clip.sound) if self._clip.sound else None

    def _encode(self, picture: Any) -> None:
        for packet in self._video.encode(picture):
            packet.duration = self._lengths.pop(packet.pts)
            self._file.mux(packet)
        if self._sound:
            self._sound.catch_up()


class _SoundTrack:
    """AAC as MP4 holds it is copied. Any other sound is encoded to that."""

    def __init__(self, file: Any, sound: Any) -> None:
        self._file, self._packets, codec = file, sound.packets, sound.stream.codec_context
        self._copies = codec.name == "aac" and bool(codec.extradata)
        self._stream = (
            file.add_stream_from_template(sound.stream)
            if self._copies
            else file.add_stream("aac", SAMPLE_RATE, {"aac_coder": "fast"}, layout="stereo")
        )
        self._resamplers: dict[tuple[str, str, int], Any] = {}
        self._reached = -float("inf")
        self._samples = 0

    def catch_up(self) -> None:
        while self._packets:
            packet, origin = self._packets.popleft()
            if origin is None:  # It came before the first picture.
                continue
            if not self._copies:
                self._encode(packet, origin)
            elif (
                packet.pts is not None
                and (tick := packet.pts - round(origin / float(packet.time_base))) > self._reached
            ):
                packet.pts = packet.dts = self._reached = tick
                packet.stream = self._stream
                self._file.mux(packet)

    def finish(self) -> None:
        if not self._copies:
            self._file.mux(self._stream.encode(None))

    def _encode(self, packet: Any, origin: float) -> None:
        try:
            pieces = packet.decode()
        except av.FFmpegError:  # Damaged sound leaves a gap.
            return
        for piece in pieces:
            # A broadcast changes its channels from one programme to the next.
            kind = (piece.format.name, piece.layout.name, piece.sample_rate)
            if kind not in self._resamplers:
                self._resamplers[kind] = av.AudioResampler("fltp", "stereo", SAMPLE_RATE)
            late = 0 if piece.time is None else round((piece.time - origin) * SAMPLE_RATE) - self._samples
            if late < -SAMPLE_RATE // 20:
                continue
            self._samples += late if late > SAMPLE_RATE // 20 else 0
            piece.pts = None
            for converted in self._resamplers[kind].resample(piece):
                converted.pts, converted.time_base = self._samples, Fraction(1, SAMPLE_RATE)
                self._samples += converted.samples
                self._file.mux(self._stream.encode(converted))
