"""`detect --labels` writes drafts that read back, and never replaces a correction."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import interrupt
from PIL import Image

from mtcnn.batch import run
from mtcnn.datasets.loading import load_dataset

each_format = pytest.mark.parametrize("kind", ["yolo", "voc", "coco", "labelme"])
SUFFIXES = {"yolo": ".txt", "voc": ".xml", "labelme": ".json"}
NAMES = ["a.png", "day/<b> & é.jpg", "day/a.png", "wall.png"]


@pytest.fixture
def draft(mtcnn, astronaut):
    Path("photos/day").mkdir(parents=True)
    head, exif = Image.fromarray(astronaut.image[:230, 100:360]), Image.Exif()
    exif[0x0112] = 6
    head.save("photos/a.png")
    head.rotate(90, expand=True).save(f"photos/{NAMES[1]}", exif=exif)
    Image.fromarray(np.hstack([head, head])).save("photos/day/a.png")
    Image.new("RGB", (50, 40)).save("photos/wall.png")
    return lambda kind, *more, to="drafts", of="photos": mtcnn(
        "detect", of, "--labels", to, "--label-format", kind, *more
    )


def read(folder="drafts", images=None):
    photos = load_dataset(Path(folder), images).photos
    return {os.path.relpath(photo.path, "photos"): photo.fitted() for photo in photos}


def counts():
    return {name: len(photo.boxes) for name, photo in read().items()}


def correct(kind):
    """Move a.png's box to the left edge."""
    path = Path("drafts/annotations.json" if kind == "coco" else f"drafts/a{SUFFIXES[kind]}")
    if kind == "yolo":
        path.write_text("0 0.25 0.5 0.5 0.5\n")
    elif kind == "voc":
        (tree := ElementTree.parse(path)).find("object/bndbox/xmin").text = "1"
        tree.write(path)
    else:
        content = json.loads(path.read_text())
        (content["annotations"][0]["bbox"] if kind == "coco" else content["shapes"][0]["points"][0])[0] = 0
        path.write_text(json.dumps(content, indent=2))


@each_format
@pytest.mark.parametrize("folder", ["drafts", "photos", "photos/labels"])
def test_drafts_read_back_to_the_same_faces(draft, kind, folder):
    lines = draft(kind, "--json", to=folder).json["detections"]
    assert sorted(len(line["faces"]) for line in lines) == [0, 1, 1, 2]
    for photos in (read(folder), read(folder, Path("photos"))):
        assert sorted(photos) == NAMES
        for line in lines:
            photo = photos[os.path.relpath(line["image"], "photos")]
            assert len(photo.boxes) == len(line["faces"])
            for box, points, face in zip(photo.boxes, photo.landmarks, line["faces"], strict=True):
                assert np.allclose(box, face["box"], atol=0.5 if kind == "voc" else 0.01)
                assert kind in ("yolo", "voc") or np.allclose(points, face["landmarks"], atol=0.01)
    assert draft(kind, "--json", to=folder).json["detections"] == lines


@each_format
def test_a_correction_outlasts_everything(draft, kind):
    draft(kind)
    correct(kind)
    shutil.copy("photos/a.png", "photos/new.png")
    assert "4 of 5 inputs are already done" in draft(kind).err
    assert draft(kind, "--max-faces", 1).fails("--max-faces was None", "--overwrite")
    assert counts() == dict(zip(NAMES, [1, 1, 2, 0], strict=True)) | {"new.png": 1}
    assert "Keeping the labels of 1 image in" in draft(kind, "--max-faces", 1, "--overwrite").err
    assert (counts()["day/a.png"], read()["a.png"].boxes[0, 0]) == (1, 0)
    for name in ("a.png", "wall.png"):
        shutil.copy("photos/day/a.png", f"photos/{name}")
        os.utime(f"photos/{name}", (2e9, 2e9))
    changed = draft(kind, "--max-faces", 1)
    assert (changed.status, "a.png: it has changed since you corrected" in changed.err) == (1, True)
    Path("photos/a.png").unlink()
    assert counts()["wall.png"] == 1


@each_format
def test_an_interrupted_run_goes_on_and_undrafted_images_are_not_read(draft, kind, monkeypatch):
    with monkeypatch.context() as patch:
        interrupt(patch, run.Run, "_add", 3)
        assert draft(kind).status == 130
    assert counts() == {"a.png": 1, "wall.png": 0}
    assert draft(kind, of="photos/day/a.png").status == 0
    assert "3 of 4 inputs are already done" in draft(kind).err
    assert counts() == dict(zip(NAMES, [1, 1, 2, 0], strict=True))


def test_the_files_are_as_the_tools_expect(draft):
    for kind in ("yolo", "voc", "coco", "labelme"):
        draft(kind, to=kind)
    assert Path("yolo/day/classes.txt").read_text() == "face\n"
    assert [len(row.split(" ")) for row in Path("yolo/day/a.txt").read_text().splitlines()] == [5, 5]
    voc = ElementTree.parse("voc/day/<b> & é.xml")
    assert (voc.findtext("filename"), voc.findtext("size/width")) == ("<b> & é.jpg", "260")
    assert all(edge.text.isdecimal() for edge in voc.find("object/bndbox"))
    labelme = json.loads(Path("labelme/day/a.json").read_text())
    assert (labelme["imagePath"], labelme["imageData"]) == ("../../photos/day/a.png", None)
    coco = json.loads(Path("coco/annotations.json").read_text())
    assert sorted(image["file_name"] for image in coco["images"]) == NAMES
    assert [(note["id"], note["num_keypoints"]) for note in coco["annotations"]] == [(at, 5) for at in (1, 2, 3, 4)]
    assert all("model-labelled" in str(it) for it in (coco["info"], labelme, voc.findtext("source/annotation")))


def test_drafts_join_the_users_own_labels(draft):
    Path("drafts").mkdir()
    Path("drafts/classes.txt").write_text("dog\nface\n")
    Path("drafts/a.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    assert draft("yolo", "--overwrite").status == 0
    assert counts() == dict(zip(NAMES, [0, 1, 2, 0], strict=True))
    note = {"id": 70, "image_id": 7, "category_id": 3, "bbox": [1, 2, 30, 40], "mine": True}
    own = {"images": [{"id": 7, "file_name": "upload/0badcafe-wall.png"}], "annotations": [note]}
    Path("photos/annotations.json").write_text(json.dumps(own | {"categories": [{"id": 3, "name": "head"}]}))
    assert draft("coco", to="photos").status == 0
    merged = json.loads(Path("photos/annotations.json").read_text())
    assert (len(merged["images"]), merged["annotations"][0]) == (4, note)
    assert [(it["id"], it["category_id"]) for it in merged["annotations"]] == [(at, 3) for at in range(70, 75)]


def test_drafts_come_from_corrected_lines(mtcnn, draft):
    mtcnn("detect", "photos/wall.png", "--out", "a.jsonl")
    Path("a.jsonl").write_text('{"image": "photos/wall.png", "faces": [{"box": [1, 2, 30, 35]}]}\n')
    assert draft("labelme", "--out", "a.jsonl", of="photos/wall.png").status == 0
    assert read()["wall.png"].boxes.tolist() == [[1, 2, 30, 35]]


def test_what_cannot_be_drafted_is_refused(mtcnn, draft):
    assert mtcnn("detect", "photos", "--labels", "drafts").fails("go together", status=2)
    Path("a.mp4").touch()
    assert draft("voc", of="a.mp4").fails("takes images", status=2)
    assert draft("voc").status == 0
    assert draft("yolo").fails("holds voc labels")
    shutil.copy("photos/a.png", "classes.png")
    assert draft("voc", of="classes.png").fails("lies elsewhere")
    assert draft("yolo", of="classes.png", to="other").fails("lists the classes")
    shutil.copy("photos/a.png", "photos/a.jpg")
    assert draft("voc", of="photos/a.jpg").fails("a.jpg and a.png would both be")
