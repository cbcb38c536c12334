"""The `prepare` step: from a run's data to one stage's crop store."""

import logging
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mtcnn.crops.building import can_be_cut, fill_store
from mtcnn.crops.cutting import Cutter, Miner
from mtcnn.crops.sizes import measure_sizes
from mtcnn.crops.store import CropStore, StoreWriter, discard_partial, partial_path, read_partial
from mtcnn.geometry.boxes import long_sides
from mtcnn.nets.layers import Stage
from mtcnn.nets.weights import Net
from mtcnn.pipeline.earlier_work import Action, Overwrite, Request, Result, decide
from mtcnn.pipeline.miners import mining_nets
from mtcnn.pipeline.run_data import RunData
from mtcnn.pipeline.selection import Change, Selection
from mtcnn.pipeline.workfolder import WorkFolder
from mtcnn.runtime.errors import MtcnnError
from mtcnn.runtime.terminal import counted
from mtcnn.runtime.workers import Workers

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PrepareOptions:
    limit: int | None = None
    min_face: float | None = None
    weights: Path | None = None
    workers: Workers = field(default_factory=Workers)
    overwrite: Overwrite = Overwrite.NOTHING


def prepare(
    stage: Stage,
    folder: WorkFolder,
    data: RunData,
    options: PrepareOptions,
    train_scout: Callable[[], Net] | None = None,
) -> dict[str, Any]:
    """`train_scout` is called only if the recipe wants a scout."""
    preset, seed, path = data.settings.preset or "quick", data.settings.seed or 0, folder.store(stage.name)
    usual = data.settings.recipe(stage.name).cropping
    start = data.settings.starting_net(stage.name)
    nets = mining_nets(stage, folder, options.weights, on_sample=not data.settings.data)
    # PNet has no earlier net to mine with, but the one that it starts from will do.
    nets = nets or ([start] if start else [])
    selection = Selection(data.datasets, options.limit, seed, folder.checksums)
    photos, sizes = selection.photos, measure_sizes(selection.photos)
    recipe = sizes.fit(usual)
    recipe = replace(recipe, min_face=options.min_face or recipe.min_face)
    if not any((~photo.ignored & (long_sides(photo.boxes) >= recipe.min_face)).any() for photo in photos):
        raise MtcnnError(
            f"the data has no face of {recipe.min_face:g} pixels or more; see why with mtcnn check, or lower --min-face"
        )
    inputs = {
        "--family": stage.family,
        "--limit": options.limit,
        "data": selection.fingerprint,
        "--preset": preset,
        "--seed": seed,
        "--min-face": options.min_face or usual.min_face,
    }
    inputs |= {net.stage.name: net.checksum for net in nets}
    request = Request.of(inputs, usual)
    cutter = Cutter(stage, recipe, seed, None)
    # An --init that came with a later command does not outdate the crops.
    excused = {stage.name: inputs.get(stage.name)} if data.inherits_init and not options.weights else {}
    excused |= request.recipe if data.settings.init is not None and data.settings.tunes_apart else {}
    earlier = _EarlierStore(path, selection, cutter, excused)
    action = decide(request, earlier.unfinished, earlier.finished, options.overwrite)
    if action is Action.KEEP:
        log.info("%s is already done; --overwrite makes it again.", path)
        folder.remember(replace(data.settings, init=folder.remembered().init))
        with CropStore(path) as store:
            return _report(path, store.manifest) | {"reused": True}
    if action is Action.MAKE:
        discard_partial(path)  # A finished store stays until the new one is whole.
    description = {
        "stage": stage.name,
        "inputs": request.inputs,
        "recipe": asdict(recipe),
        "min_face": sizes.min_face,
        "mined_with_own_nets": options.weights is None,
        "sources": [{"format": it.format, "name": it.source.name, "images": len(it.photos)} for it in data.datasets],
    }
    with StoreWriter(path, stage.crop_size, description, selection.roll) as writer:
        folder.remember(data.settings)
        if recipe.scouted and train_scout and not nets:
            nets = [train_scout()]
        cutter = replace(cutter, miner=Miner(nets, bool(stage.scan), sizes.min_face) if nets else None)
        fill_store(writer, photos, cutter, options.workers, f"{stage.name} crops")
        _check_classes(writer)
        writer.finish()
    return _report(path, writer.manifest) | {"reused": False}


@dataclass(frozen=True)
class _EarlierStore:
    """Reads what is at a store's path as a `Result`, whose data is today's if no image that it used has changed."""

    path: Path
    selection: Selection
    cutter: Cutter
    excused: dict[str, Any]

    def unfinished(self) -> Result | None:
        if not (found := read_partial(self.path)):
            return None
        result = self._result(partial_path(self.path), *found)
        # Its place in the list of images means nothing in another list.
        return replace(result, short=result.short or found[0]["inputs"]["data"] != self.selection.fingerprint)

    def finished(self) -> Result | None:
        if not self.path.exists():
            return None
        with CropStore(self.path) as store:
            result = self._result(self.path, store.manifest, store.roll())
        return replace(result, inputs=result.inputs | self.excused)

    def _result(self, path: Path, manifest: dict[str, Any], roll: dict[str, Any] | None) -> Result:
        skipped, is_usable = set(manifest.get("skipped", ())), partial(can_be_cut, cutter=self.cutter)
        # Without a roll, the fingerprint of all the images decides.
        change = self.selection.change_since(roll, skipped, is_usable) if roll else Change.OTHER
        if change is Change.OTHER:
            return Result(path, manifest["inputs"])
        if change is Change.RETURNED:
            log.info("%s lacks images that can now be read.", path)
        return Result(path, manifest["inputs"] | {"data": self.selection.fingerprint}, change is Change.RETURNED)


def _check_classes(writer: StoreWriter) -> None:
    counts = writer.manifest["counts"]["train"]
    lacks = {
        "positives: no readable image has a face that a square window fits": counts["positive"] + counts["landmark"],
        "negatives: add data with boxes, or a folder of images without faces": counts["negative"],
        "part faces: add data with boxes, as landmark lists cannot teach them": counts["part"],
    }
    for message, count in lacks.items():
        if not count:
            discard_partial(writer.path)
            raise MtcnnError(f"the data gave no {message}")


def _report(path: Path, manifest: dict[str, Any]) -> dict[str, Any]:
    train, val = manifest["counts"]["train"], manifest["counts"]["val"]
    crops = {name: train[name] + val[name] for name in train}
    log.info(
        "%s: %s from %s.",
        path,
        ", ".join(f"{count:,} {name}" for name, count in crops.items()),
        counted(manifest["images"], "image"),
    )
    if manifest["unreadable"]:
        log.warning("Skipped %s that cannot be used.", counted(manifest["unreadable"], "image"))
    return {
        "store": str(path),
        "images": manifest["images"],
        "unreadable": manifest["unreadable"],
        "crops": crops,
        "held_out_crops": sum(val.values()),
        "candidates": manifest["mined"],
    }
