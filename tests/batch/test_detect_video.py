import base64
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from conftest import ROOT, interrupt
from PIL import Image

from mtcnn.batch import run
from mtcnn.geometry.boxes import iou
from mtcnn.imaging.video import Video
from mtcnn.imaging.window import LiveWindow

PICTURE = np.asarray(Image.open(ROOT / "docs/picture.jpg"))
FACE = np.array([81, 59, 170, 177])  # in the first of `panned`


def panned(count, width=256, height=192):
    return [PICTURE[:height, 100 + at % 60 :][:, :width] for at in range(count)]


def write_clip(path, frames, codec="libx264", sound=None, turn=None, layout="yuv420p", **options):
    with av.open(str(path), "w") as file:
        height, width = frames[0].shape[:2]
        video = file.add_stream(codec, 25, options, width=width, height=height, pix_fmt=layout)
        video.codec_context.thread_count = 1
        if turn:
            video.set_display_rotation(*turn)
        audio = sound and file.add_stream(sound, 48000, layout="mono")
        for pixels in [*frames, None]:
            file.mux(video.encode(None if pixels is None else av.VideoFrame.from_ndarray(pixels.copy())))
        if audio:
            tone = np.sin(np.arange(len(frames) * 1920, dtype=np.float32) * 2 * np.pi * 440 / 48000) / 2
            piece = av.AudioFrame.from_ndarray(tone[None], "fltp", "mono")
            piece.sample_rate, piece.pts, piece.time_base = 48000, 0, Fraction(1, 48000)
            file.mux([*audio.encode(piece), *audio.encode(None)])


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def decoded(path, **kind):
    with av.open(str(path)) as file:
        return list(file.decode(**kind or {"video": 0}))


def seconds(path):
    with av.open(str(path)) as file:
        return file.duration / 1e6


@pytest.mark.parametrize(("angle", "mirrored"), [(-90, False), (90, False), (180, False), (0, True), (90, True)])
def test_a_turned_clip_is_upright(mtcnn, angle, mirrored):
    stored = [np.rot90(pixels[:, ::-1] if mirrored else pixels, -angle // 90) for pixels in panned(2)]
    write_clip("phone.mp4", stored, turn=(angle, mirrored))
    found = mtcnn("detect", "phone.mp4", "--draw", "drawn", "--json").json["detections"]
    assert iou(np.array(found[0]["faces"][0]["box"]), FACE) > 0.7
    drawn = decoded("drawn/phone.mp4")[0]
    assert drawn.rotation == 0
    assert np.abs(drawn.to_ndarray(format="rgb24").astype(int) - panned(1)[0]).mean() < 8


def test_a_clip_turned_by_no_right_angle(mtcnn):
    write_clip(
        "tilted.mp4",
        [np.asarray(Image.fromarray(panned(1)[0]).rotate(-40, expand=True).resize((320, 312)))],
        turn=(40,),
    )
    (face,) = parsed(mtcnn("detect", "tilted.mp4").out)[0]["faces"]
    (left_x, left_y), (right_x, right_y) = face["landmarks"][:2]
    assert abs(right_y - left_y) < 0.2 * (right_x - left_x)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4")]
)
def test_a_damaged_clip_gives_what_is_left_with_true_numbers(mtcnn, name, codec):
    noise = np.random.default_rng(0).integers(0, 60, (100, 48, 64, 3), np.uint8)
    write_clip(name, [grain + np.uint8(number) for number, grain in enumerate(noise)], codec, g="10", b="400k")
    whole = {frame.number: frame.pixels for frame in Video(name, name)}
    with open(name, "r+b") as file:
        file.seek(os.path.getsize(name) // 2)
        file.write(bytes(8192))
    for _ in range(2):
        assert mtcnn("detect", name, "--out", "found.jsonl").fails(name, "damaged")
        found = parsed(Path("found.jsonl").read_text())
        numbers = [line["frame"] for line in found]
        assert 75 <= len(numbers) < 100
        assert numbers == sorted(set(numbers)) and numbers[-30:] == list(range(70, 100))
        assert [line["time"] for line in found] == pytest.approx([number / 25 for number in numbers])
    assert all(np.array_equal(it.pixels, whole[it.number]) for it in Video(name, name) if it.number >= 80)


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mpeg4"), ("a.mkv", "libx264")])
def test_a_clip_that_is_cut_short_is_named(mtcnn, name, codec):
    write_clip(name, panned(60, 64, 48), codec, g="5")
    os.truncate(name, os.path.getsize(name) * 2 // 3)
    assert mtcnn("detect", name).fails(name, "cut short")


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(
            (name, "libx264")
            for name in ("a.ts", "a.MTS", "a.3gp", "a.avi", "a.h264", os.fsdecode(b"caf\xe9/\xe9.mp4"))
        ),
        ("a.flv", "flv"),
        ("av1.mp4", "libsvtav1"),
    ],
)
def test_every_frame_of_every_format(mtcnn, name, codec):
    Path(name).parent.mkdir(exist_ok=True)
    with ThreadPoolExecutor(1) as pool:  # As root, SVT-AV1 leaves its caller's thread with real-time priority.
        pool.submit(write_clip, name, panned(5), codec).result()
    drawn = Path(f"{name}.drawn")
    found = mtcnn("detect", name, "--draw", drawn, "--json").json["detections"]
    assert [(it["image"], it["frame"], len(it["faces"])) for it in found] == [(name, at, 1) for at in range(5)]
    assert [line["time"] for line in found] == pytest.approx([0, 0.04, 0.08, 0.12, 0.16])
    assert len(decoded(*drawn.glob("*.mp4"))) == 5


def test_animations_and_pages_also_in_a_folder(mtcnn):
    Path("in").mkdir()
    first, *rest = map(Image.fromarray, panned(3))
    first.save("in/a.gif", save_all=True, append_images=rest, duration=[100, 500, 200])
    first.save("in/b.tif", save_all=True, append_images=[Image.fromarray(PICTURE)])
    first.save("in/c.jpg", "MPO", save_all=True, append_images=rest)
    first.save("in/d.gif")
    for _ in range(2):
        assert mtcnn("detect", "in", "--out", "found.jsonl", "--draw", "drawn", "--crops", "faces").status == 0
        found = parsed(Path("found.jsonl").read_text())
        assert [(it["image"][3], it.get("frame"), it.get("time"), len(it["faces"])) for it in found] == [
            *(("a", 0, 0, 1), ("a", 1, 0.1, 1), ("a", 2, 0.6, 1)),
            *(("b", 0, None, 1), ("b", 1, None, 2), ("c", None, None, 1), ("d", None, None, 1)),
        ]
    assert seconds("drawn/a.gif.mp4") == pytest.approx(0.8)
    assert Image.open("drawn/b.tif.pages/000001.jpg").size == (1024, 400)
    assert Path("faces/b.tif.faces/000001_1.jpg").exists()


def test_a_variable_rate_keeps_its_times(mtcnn):
    clip = ROOT / "tests/samples/variable_rate.mkv"
    found = mtcnn("detect", clip, "--draw", "drawn", "--json").json["detections"]
    times = [frame.time for frame in decoded(clip)]
    assert [(line["frame"], line["time"]) for line in found] == list(enumerate(times))
    assert [frame.time for frame in decoded("drawn/variable_rate.mkv.mp4")] == pytest.approx(times)
    assert seconds("drawn/variable_rate.mkv.mp4") == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize(
    ("name", "sound"), [("a.mp4", "aac"), ("a.ts", "aac"), ("a.mkv", "ac3"), ("a.mov", "pcm_s16le")]
)
def test_a_drawn_clip_is_h264_with_its_sound_and_all_its_pixels(mtcnn, name, sound):
    write_clip(name, panned(13, 255, 191), sound=sound, layout="yuv444p")
    assert mtcnn("detect", name, "--draw", "drawn").status == 0
    (drawn,) = Path("drawn").glob("*.mp4")
    with av.open(str(drawn)) as file:
        video, audio = (stream.codec_context for stream in file.streams)
        assert (video.name, video.pix_fmt, video.width, video.height, audio.name) == (
            "h264",
            "yuv420p",
            256,
            192,
            "aac",
        )
    heard = np.concatenate([piece.to_ndarray()[0] for piece in decoded(drawn, audio=0)])
    assert len(heard) / 48000 == pytest.approx(0.52, abs=0.06)
    assert np.abs(np.fft.rfft(heard, 48000)).argmax() == pytest.approx(440, abs=2)


def test_a_video_goes_on_after_an_interruption(mtcnn, monkeypatch):
    write_clip("clip.mp4", panned(12))
    command = ["detect", "clip.mp4", "--out", "found.jsonl", "--draw", "drawn", "--crops", "faces", "--margin", 0.1]

    def results():
        paths = [Path("found.jsonl"), Path("drawn/clip.mp4"), *Path("faces").rglob("*.jpg")]
        return {path: path.read_bytes() for path in paths}

    assert mtcnn(*command).status == 0
    whole, found = results(), parsed(Path("found.jsonl").read_text())
    assert found[0]["faces"][0]["box"][0] - found[11]["faces"][0]["box"][0] == pytest.approx(11, abs=6)
    shutil.rmtree("drawn")
    interrupt(monkeypatch, run.Run, "_count", 7)
    assert mtcnn(*command, "--overwrite").status == 130
    assert not [*Path("drawn").glob("*.mp4"), *Path("drawn").glob("*.partial")]
    with open("found.jsonl", "a") as torn:
        torn.write('{"image": "cli\0\0\0\0]}\n{"ima')
    assert mtcnn(*command, "--min-face", 30).fails("min_face was 20")
    given = interrupt(monkeypatch, run.Detector, "detect_alone", at_call=None)
    assert mtcnn(*command).status == 0
    assert (results(), sum(image.size > 3 for _, image in given)) == (whole, 5)
    assert "already done" in mtcnn(*command).err
    assert mtcnn(*command[:2], "--draw", "drawn", "--min-face", 30, "--overwrite").status == 0


@pytest.mark.parametrize("ended_by", ["its window", "Ctrl-C"])
def test_a_camera_runs_until_it_is_ended(mtcnn, monkeypatch, ended_by):
    write_clip("feed.mp4", panned(12))
    shown, command = [], ["detect", 0, "--out", "found.jsonl", "--draw", "drawn"]
    monkeypatch.setattr(cv2, "VideoCapture", lambda index, real=cv2.VideoCapture: real(["feed.mp4"][index]))
    monkeypatch.setattr(LiveWindow, "show", lambda self, frame: shown.append(frame) or len(shown) < 5)
    interrupt(monkeypatch, run.Run, "_count", 4 if ended_by == "Ctrl-C" else None)
    assert mtcnn(*command).status == 0
    found = parsed(Path("found.jsonl").read_text())
    assert len(found) == len(decoded("drawn/camera0.mp4")) == (4 if ended_by == "Ctrl-C" else 5)
    assert found[0]["time"] == 0 < found[1]["time"]
    assert mtcnn(*command).fails("holds a recording", "--overwrite")


def test_a_stream_is_read_and_its_password_is_neither_printed_nor_stored(mtcnn):
    write_clip("feed.ts", panned(6))

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.headers["Authorization"] == "Basic " + base64.b64encode(b"anna:hunter2").decode()
            self.send_response(200 if is_known else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.send_header("Content-Length", os.path.getsize("feed.ts") * is_known)
            self.end_headers()
            self.wfile.write(Path("feed.ts").read_bytes() * is_known)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        place = f"127.0.0.1:{server.server_port}/live"
        try:
            read = mtcnn("detect", f"http://anna:hunter2@{place}", "--out", "a.jsonl", "--draw", "d", "--crops", "c")
            refused = [mtcnn("detect", f"{scheme}://bob:hunter2@{place}") for scheme in ("http", "rtsp", "gopher")]
        finally:
            server.shutdown()
    assert read.status == 0, read.err
    found = parsed(Path("a.jsonl").read_text())
    assert [(it["image"], it["frame"], len(it["faces"])) for it in found] == [
        (f"http://{place}", at, 1) for at in range(6)
    ]
    assert refused[0].fails(place, "401") and refused[1].fails(f"rtsp://{place}", "cannot be opened")
    assert refused[2].fails("not a stream", status=2)
    stored = [(path, path.is_file() and path.read_bytes()) for path in Path().rglob("*")]
    assert "hunter2" not in str([read, refused, stored])


def test_tracking_goes_on_after_a_kill_with_the_same_lines(mtcnn, monkeypatch):
    write_clip("a.mp4", panned(6) + [pixels[:, ::-1] for pixels in panned(6)])
    whole = parsed(mtcnn("detect", "a.mp4", "--track").out)
    assert [line["faces"][0]["id"] for line in whole] == [1] * 6 + [2] * 6
    command = ["detect", "a.mp4", "--out", "faces.jsonl", "--crops", "crops"]
    with monkeypatch.context() as patch:
        interrupt(patch, run.Run, "_add", 9)
        assert mtcnn(*command, "--track").status == 130
    assert mtcnn(*command).fails("--track was True")
    assert mtcnn(*command, "--track").status == 0
    assert parsed(Path("faces.jsonl").read_text()) == whole
    assert sorted(os.listdir("crops/a.mp4.faces/2")) == [f"{frame:06d}_0.jpg" for frame in range(6, 12)]
    assert mtcnn(*command, "--overwrite").status == 0
    assert "id" not in Path("faces.jsonl").read_text()
    assert sorted(os.listdir("crops/a.mp4.faces")) == [f"{frame:06d}_0.jpg" for frame in range(12)]


def test_max_faces_keeps_the_largest(mtcnn):
    picture = Image.fromarray(np.hstack(panned(1) * 2))
    picture.paste(Image.fromarray(panned(1)[0]).resize((160, 120)), (40, 60))
    picture.save("two.png")
    every = parsed(mtcnn("detect", "two.png", "--track").out)[0]["faces"]
    assert (len(every), "id" in every[0]) == (2, False)
    assert mtcnn("detect", "two.png", "--max-faces", 1, "--out", "a.jsonl").status == 0
    assert parsed(Path("a.jsonl").read_text())[0]["faces"] == [face for face in every if face["box"][0] > 256]
    assert mtcnn("detect", "two.png", "--out", "a.jsonl").fails("--max-faces was 1")
