"""Finished work is kept, stale work is named, and interrupted work goes on."""

import json
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import annotations
import numpy as np
import pytest
from conftest import ENGINES, ROOT, RUN, contents, interrupt, spawn
from PIL import ExifTags, Image

from mtcnn.crops import building
from mtcnn.crops.cutting import Cutter
from mtcnn.crops.store import CropStore
from mtcnn.datasets import fingerprints
from mtcnn.nets.families import DEFAULT_FAMILY, FAMILIES
from mtcnn.nets.weights import load_net
from mtcnn.pipeline import whole
from mtcnn.pipeline.earlier_work import Request, Result
from mtcnn.pipeline.workfolder import WorkFolder
from mtcnn.training import loop
from mtcnn.training.checkpoints import load_checkpoint


def test_finished_steps_are_skipped(trained, mtcnn):
    before = {path: path.stat().st_mtime_ns for path in RUN.glob("[cw]*/**/*.*")}
    ended = mtcnn("pipeline", "--limit", 60)
    assert "Verdict: toy." in ended.out
    assert ended.err.count("already done") == 6
    assert f"--weights {RUN / 'weights'}" in ended.out.splitlines()[-1]
    assert mtcnn("train", "pnet", "--max-steps", 400, "--json").json["samples"] == 400 * 512
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_stale_work_is_named_and_kept(trained, own_data, mtcnn):
    remembered = (RUN / "run.json").read_text()
    assert mtcnn("prepare", "pnet", "--limit", 60, "--seed", 5).fails("--seed was 0 and is now 5", "--overwrite")
    assert mtcnn("prepare", "pnet", "--limit", 60, "--data", "mine").fails("data was")
    assert mtcnn("train", "pnet", "--max-steps", 400, "--lr", 0.1).fails("--lr")
    assert (RUN / "run.json").read_text() == remembered
    assert mtcnn("train", "pnet", "--max-steps", 2, "--overwrite").status == 0
    assert mtcnn("train", "rnet").fails("mined with an earlier pnet", "prepare rnet")
    assert mtcnn("pipeline", "--limit", 60).fails("rnet.lmdb", "pnet was")
    assert mtcnn("prepare", "pnet", "--data", "mine", "--overwrite").status == 0
    assert mtcnn("prepare", "rnet", "--overwrite").fails("trained on the built-in sample")


@pytest.mark.parametrize("engine", ENGINES)
def test_a_diverging_run_stops_and_saves_nothing(trained, mtcnn, engine):
    before = (RUN / "weights/pnet.safetensors").read_bytes()
    assert mtcnn("train", "pnet", "--lr", 1e20, "--max-steps", 20, "--overwrite", "--engine", engine).fails(
        "NaN", "--lr"
    )
    assert (RUN / "weights/pnet.safetensors").read_bytes() == before


def test_a_second_run_in_one_folder_is_refused(mtcnn):
    with WorkFolder(RUN).locked():
        assert spawn("-m", "mtcnn", "prepare", "pnet").fails("another run")


def test_too_little_space_is_noticed_first(own_data, mtcnn, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=1000))
    assert mtcnn("prepare", "pnet", "--data", "mine").fails("needs about", "free")


def test_a_write_that_fails_leaves_earlier_results_whole(trained, mtcnn):
    limited = "import resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000,) * 2);"
    limited += "from mtcnn.cli import main; sys.exit(main())"
    store, weights = contents(RUN / "crops/pnet.lmdb"), (RUN / "weights/onet.safetensors").read_bytes()
    assert spawn("-c", limited, "prepare", "pnet", "--limit", 5, "--overwrite").fails("cannot write", "pnet.lmdb")
    assert spawn("-c", limited, "train", "onet", "--max-steps", 1, "--overwrite").fails("File too large")
    assert contents(RUN / "crops/pnet.lmdb") == store
    assert (RUN / "weights/onet.safetensors").read_bytes() == weights
    Path("file").touch()
    assert mtcnn("prepare", "pnet", "--workdir", "file/run").fails("file")


def test_prepare_goes_on_from_its_last_chunk(own_data, mtcnn, monkeypatch):
    monkeypatch.setattr(building, "CHUNK_IMAGE_PIXELS", 1)
    command, chunks = ["prepare", "pnet", "--data", "mine"], interrupt(monkeypatch, building, "_write_chunk", 20)
    assert mtcnn(*command).status == 130
    assert mtcnn(*command).status == 0
    with CropStore(RUN / "crops/pnet.lmdb") as store:
        assert len(chunks) == store.manifest["visits"] + 1


def test_an_interrupted_overwrite_does_not_permit_the_next(own_data, mtcnn, monkeypatch):
    assert mtcnn("prepare", "pnet", "--data", "mine").status == 0
    before = contents(RUN / "crops/pnet.lmdb")
    interrupt(monkeypatch, building, "_check_space", 1)
    assert mtcnn("prepare", "pnet", "--overwrite").status == 130
    assert mtcnn("prepare", "pnet", "--limit", 2).fails("--limit was None", "--overwrite")
    assert contents(RUN / "crops/pnet.lmdb") == before


@pytest.mark.parametrize("data_changes", [False, True])
def test_an_interrupted_pipeline_overwrite_goes_on(own_data, mtcnn, monkeypatch, data_changes):
    command = ["pipeline", "--data", "mine", "--overwrite"]
    interrupt(monkeypatch, whole, "train", 1)
    assert mtcnn(*command).status == 130
    if data_changes:
        Path("mine/3.jpg").unlink()
    interrupt(monkeypatch, whole, "train", 1)
    again = mtcnn(*command)
    assert (again.status, "already done" in again.err) == (130, not data_changes)


def test_other_pixels_under_the_same_boxes_make_the_weights_stale(own_data, mtcnn):
    assert mtcnn("prepare", "pnet", "--data", "mine").status == mtcnn("train", "pnet", "--max-steps", 1).status == 0
    Image.open("mine/3.jpg").convert("L").save("mine/3.jpg")
    assert mtcnn("prepare", "pnet").fails("data was")
    assert mtcnn("prepare", "pnet", "--overwrite").status == 0
    assert mtcnn("train", "pnet", "--max-steps", 1).fails("crops was")


def test_a_corrected_image_size_makes_the_store_stale(mtcnn):
    path = annotations.coco(Path("set"), annotations.BOXES)
    assert mtcnn("prepare", "pnet", "--data", path).status == 0
    coco = json.loads(path.read_bytes())
    coco["images"][0] |= {"width": 2 * annotations.WIDTH, "height": 2 * annotations.HEIGHT}
    path.write_text(json.dumps(coco))
    assert mtcnn("prepare", "pnet").fails("data was")


def test_a_changed_recipe_is_named(trained, mtcnn, monkeypatch):
    recipe = FAMILIES[DEFAULT_FAMILY].presets["quick"]["pnet"]
    changed = replace(recipe, cropping=replace(recipe.cropping, max_views=9), schedule=replace(recipe.schedule, lr=1))
    monkeypatch.setitem(FAMILIES[DEFAULT_FAMILY].presets["quick"], "pnet", changed)
    assert mtcnn("prepare", "pnet", "--limit", 60).fails("recipe.max_views was 3 and is now 9")
    assert mtcnn("train", "pnet", "--max-steps", 400).fails("recipe.lr was")


def test_a_tuned_run_stays_tuned_until_told_otherwise(own_data, mtcnn):
    assert mtcnn("prepare", "pnet", "--data", "mine", "--init", "shipped", "--limit", 3, "--json").json["candidates"]
    train = ["train", "pnet", "--max-steps", 1, "--overwrite"]
    assert "from --init shipped" in mtcnn(*train).err
    assert "tuned_from" in load_net(RUN / "weights", "pnet").provenance
    assert "from random weights" in mtcnn(*train, "--init", "random").err
    assert "from random weights" in mtcnn(*train).err
    assert "tuned_from" not in load_net(RUN / "weights", "pnet").provenance


def test_init_may_first_be_given_to_train(own_data, mtcnn):
    prepare, train = ["prepare", "pnet", "--data", "mine", "--limit", 3], ["train", "pnet", "--max-steps", 1]
    shutil.copytree(ROOT / "mtcnn/pretrained", "base")
    assert mtcnn(*prepare, "--init", "bsae").fails("--init", "bsae")
    assert mtcnn(*prepare).status == mtcnn(*train, "--init", "base").status == 0
    assert "already done" in mtcnn(*prepare).err
    assert mtcnn("pipeline", "--limit", 3, "--init", "random").fails("--init was")
    assert "already done" in mtcnn(*train).err
    assert mtcnn("pipeline", "--init", RUN / "weights", "--overwrite").fails("its own --init", status=2)
    assert mtcnn(*train, "--init", RUN / "weights", "--overwrite").status == 0
    shutil.rmtree("base")
    assert mtcnn(*train).fails("--init", "base")


def test_an_init_given_at_a_later_step_is_remembered_and_outdates_nothing(own_data, mtcnn, monkeypatch):
    assert mtcnn("prepare", "pnet", "--data", "mine", "--limit", 3).status == 0
    assert mtcnn("train", "pnet", "--max-steps", 30).status == mtcnn("prepare", "rnet", "--limit", 3).status == 0
    assert "already done" in mtcnn("prepare", "rnet", "--limit", 3, "--init", "shipped").err
    assert "from --init shipped" in mtcnn("train", "rnet", "--max-steps", 1).err
    assert mtcnn("pipeline", "--limit", 3, "--init", "shipped").fails("pnet.safetensors", "--init was None")
    interrupt(monkeypatch, whole, "train", 3)
    ended = mtcnn("pipeline", "--limit", 3)
    assert (ended.status, ended.err.count("already done")) == (130, 4)
    assert "Keeping the pnet that was trained without --init" in ended.err


def test_a_diverging_run_keeps_its_last_good_checkpoint(trained, mtcnn, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop, "learning_rate", lambda peak, step, steps: peak if step < 5 else np.nan)
    assert mtcnn("train", "pnet", "--max-steps", 20, "--overwrite").fails("NaN")
    assert load_checkpoint(RUN / "checkpoints/pnet.safetensors").step == 5


# Root ignores file modes, so it first loads what the commands need and then becomes nobody.
WITHOUT_PRIVILEGES = """
import os
from mtcnn.cli import main
main(["detect", "photos/a.jpg", "--out", "first.jsonl"])
main(["prepare", "pnet", "--data", "photos/anno.txt"])
if not os.getuid():
    os.setuid(65534)
print([
    main(["detect", "photos", "--out", "closed/found.jsonl"]),
    main(["prepare", "pnet", "--data", "photos/anno.txt", "--workdir", "closed"]),
    main(["detect", "photos"]),
])
"""


def test_folders_that_may_not_be_written_or_read():
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder)).chmod(0o755)
        annotations.images(root / "photos", ["a.jpg"])
        annotations.save(root / "photos/anno.txt", ["a.jpg 10 20 50 70"])
        (root / "closed").mkdir(0o555)
        (root / "photos/private").mkdir(0)
        ended = spawn("-c", WITHOUT_PRIVILEGES, cwd=root)
    assert ended.out.splitlines()[-1] == "[1, 1, 1]", ended.err
    assert ended.err.count("closed: Permission denied") == 2
    assert "Skipped photos/private: Permission denied" in ended.err.replace(f"{root.resolve()}/", "")


def test_an_edit_that_keeps_an_images_length_and_date_is_noticed(own_data, mtcnn):
    def save_turned(orientation):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        picture.save("mine/3.jpg", exif=exif)
        os.utime("mine/3.jpg", (0, 0))
        return os.path.getsize("mine/3.jpg")

    picture = Image.open("mine/3.jpg").copy()
    length = save_turned(1)
    assert mtcnn("prepare", "pnet", "--data", "mine").status == 0
    assert save_turned(3) == length
    assert mtcnn("prepare", "pnet").fails("data was", "--overwrite")
    save_turned(1)
    shutil.copytree("mine", "copy")
    assert "already done" in mtcnn("prepare", "pnet", "--data", "copy").err


def test_unchanged_images_are_read_for_their_checksums_once(own_data, mtcnn, monkeypatch):
    assert mtcnn("prepare", "pnet", "--data", "mine").status == 0
    read, cache = [], WorkFolder(RUN).checksums
    monkeypatch.setattr(
        fingerprints, "_digest", lambda path, real=fingerprints._digest: read.append(path) or real(path)
    )
    assert ("already done" in mtcnn("prepare", "pnet").err, read) == (True, [])
    cache.write_bytes(cache.read_bytes()[:-5])
    assert ("already done" in mtcnn("prepare", "pnet").err, len(read)) == (True, 1)


def test_only_what_we_wrote_is_deleted(own_data, mtcnn):
    prepare, train = ["prepare", "pnet", "--data", "mine", "--limit", 3], ["train", "pnet", "--max-steps", 1]
    assert mtcnn(*prepare, "--workdir", ".").status == 0
    names = ["logs/pnet/notes.txt", "logs/pnet/events.out.tfevents.1.host", "scouts/a.txt", "crops/pnet.lmdb/notes.txt"]
    users = [Path(name) for name in [*names, "sample/images/0.jpg"]]
    for path in users:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    (ours := Path("logs/pnet/events.out.tfevents.1.host.mtcnn-cascade")).touch()
    for command in (train, [*prepare, "--overwrite"], [*train, "--overwrite"]):
        assert mtcnn(*command, "--workdir", ".").status == 0
    assert mtcnn("demo", "--workdir", ".").status == 0
    Path("run.json").unlink()
    assert mtcnn("demo", "--workdir", ".").fails("sample is not the built-in sample")
    assert [path.read_text() for path in users] == ["mine"] * len(users)
    assert not ours.exists()


@pytest.mark.parametrize("moment", ["before", "during", "after their first visit", "before a kill"])
def test_images_that_were_away_are_done_once_they_are_back(own_data, mtcnn, monkeypatch, moment):
    def move(source, destination):
        for number in range(7):
            Path(source, f"{number}.jpg").rename(Path(destination, f"{number}.jpg"))

    def cut(cutter, visit, real=Cutter.__call__):
        if Path("mine/0.jpg").exists() and (visit.view or moment != "after their first visit"):
            move("mine", ".")
        if visit.view and moment == "before a kill":
            raise KeyboardInterrupt
        return real(cutter, visit)

    command = ["prepare", "pnet", "--data", "mine", "--workers", 1, "--json"]
    monkeypatch.setattr(building, "CHUNK_VISITS", 4)
    assert mtcnn(*command, "--workdir", "undisturbed").status == 0
    if moment == "before":
        move("mine", ".")
    with monkeypatch.context() as patch:
        patch.setattr(Cutter, "__call__", cut)
        assert mtcnn(*command).status == {"before": 0, "before a kill": 130}.get(moment, 1)
    move(".", "mine")
    assert mtcnn(*command).json["images"] == 12
    assert contents(RUN / "crops/pnet.lmdb") == contents(Path("undisturbed/crops/pnet.lmdb"))
    assert mtcnn(*command).json["reused"]


def test_a_label_file_holds_the_place_of_an_image_that_is_away(sample, mtcnn):
    for folder in ("set/images", "set/labels"):
        Path(folder).mkdir(parents=True)
    for name in ("0.txt", "1.txt"):
        Path("set/labels", name).write_text("0 0.5 0.5 0.2 0.3")
    for number in (0, 1):
        shutil.copy(sample / f"images/{number}.jpg", "set/images")
        assert mtcnn("prepare", "pnet", "--data", "set", "--json").json["images"] == number + 1


@pytest.mark.parametrize("limit", [[], ["--limit", 9]])
def test_deleting_a_skipped_file_outdates_nothing(own_data, mtcnn, limit):
    prepare, train = ["prepare", "pnet", "--data", "mine", *limit], ["train", "pnet", "--max-steps", 1]
    Path("mine/3.jpg").write_bytes(b"junk")
    assert (mtcnn(*prepare).status, mtcnn(*train).status) == (1, 0)
    Path("mine/3.jpg").unlink()
    assert mtcnn(*prepare, "--json").json["reused"]
    assert "already done" in mtcnn(*train).err
    Path("mine/4.jpg").unlink()
    assert mtcnn(*prepare).fails("data was")


def test_an_image_that_was_never_listed_is_a_change(own_data, mtcnn):
    Path("mine/3.jpg").write_bytes(b"junk")
    assert mtcnn("prepare", "pnet", "--data", "mine").status == 1
    shutil.copy("mine/4.jpg", "mine/new.jpg")
    Path("mine/label.txt").write_text(Path("mine/label.txt").read_text() + "\n# new.jpg\n10 10 40 40")
    assert mtcnn("prepare", "pnet").fails("data was")


def test_a_result_older_than_a_recipe_field_was_made_with_its_default():
    recipe = FAMILIES[DEFAULT_FAMILY].presets["quick"]["pnet"].cropping
    request = Request.of({}, recipe)
    older = Result(Path("store"), {name: it for name, it in request.inputs.items() if name != "recipe.size_power"})
    assert not request.changes_since(older)
    assert Request.of({}, replace(recipe, size_power=3)).changes_since(older) == "recipe.size_power was 1 and is now 3"
