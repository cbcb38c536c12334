"""`mtcnn check` names what spoils a data set, and what it writes is never data."""

import json
import os
from pathlib import Path

import annotations as formats
import numpy as np
import pytest
from annotations import BOXES, images, save
from PIL import Image

from mtcnn.datasets.loading import load_dataset

ROW = "0 0.5 0.5 0.2 0.4"


def problems(mtcnn):
    checked = mtcnn("check", "--data", ".", "--json")
    assert checked.status == 1
    result = json.loads(checked.out)
    return result, "\n".join(result["problems"])


def test_every_image_is_decoded(mtcnn):
    names = [f"{number}.jpg" for number in range(2001)]
    images(Path(), names)
    save(Path("anno.txt"), [f"{name} 10 20 50 70" for name in names])
    Path("1.jpg").write_text("junk")
    Image.fromarray(np.random.default_rng(0).integers(256, size=(100, 200, 3), dtype=np.uint8)).save("2.jpg")
    os.truncate("2.jpg", os.path.getsize("2.jpg") // 2)
    result, text = problems(mtcnn)
    assert (result["unreadable"], "/1.jpg" in text, "/2.jpg" in text) == (2, True, True)


@pytest.mark.parametrize(
    ("labels", "problem"),
    [
        ({"a": ["0 0.5 0.5 0 0.4"], "b": [], "c": []}, "no face is left in its 3 images (1 dropped: no width"),
        ({"a": [ROW]}, "2 of its 3 images have no label file"),
        ({"a": [ROW] * 3, "b": [ROW]}, "2 boxes are given twice, in 1 image such"),
        ({"a": ["0 0.5 0.5 0.02 0.04"], "b": []}, "every face is under"),
    ],
)
def test_labels_that_would_spoil_training(mtcnn, labels, problem):
    images(Path(), ["a.jpg", "b.jpg", "c.jpg"])
    for name, rows in labels.items():
        save(Path(f"{name}.txt"), rows)
    result, text = problems(mtcnn)
    assert (problem in text, len(result["problems"])) == (True, 1)


@pytest.mark.parametrize("sheet", ["runs/check.jpg", "mine.jpg", "mine.png", "mine.bmp", "mine.webp"])
def test_the_contact_sheet_is_never_data(mtcnn, sheet, monkeypatch):
    images(Path("set"), ["a.jpg", "wall.jpg"])
    monkeypatch.chdir("set")
    save(Path("a.txt"), [ROW])
    assert mtcnn("check", "--data", ".", "--sheet", sheet).status == 0
    moved = Path(sheet).rename(f"moved{Path(sheet).suffix}")
    assert Image.open(moved).convert("RGB").width > 1000
    assert mtcnn("check", "--data", ".", "--sheet", sheet).status == 0
    assert [Path(photo.path).name for photo in load_dataset(Path()).photos] == ["a.jpg", "wall.jpg"]
    Path("a.txt").unlink()
    assert len(load_dataset(Path()).photos) == 2


@pytest.mark.parametrize("workdir", ["runs/default", "."])
def test_a_work_folder_is_never_data(mtcnn, workdir):
    formats.table(Path(), BOXES)
    prepare = ["prepare", "pnet", "--data", ".", "--workdir", workdir, "--json"]
    assert not mtcnn(*prepare).json["reused"]
    formats.retinaface(Path(workdir, "sample"), BOXES)
    assert mtcnn(*prepare).json["reused"]


def test_the_labels_of_an_image_called_run_make_no_work_folder(tmp_path):
    formats.labelme(tmp_path / "day", {"run.jpg": [[1, 1, 30, 30]]})
    assert len(load_dataset(tmp_path).photos[0].boxes) == 1
