"""All six steps in order, each skipped if it is done."""

import json
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtcnn.files import write_whole
from mtcnn.pipeline.prepare import PrepareOptions, load_run_data
from mtcnn.pipeline.scouting import prepare_scouted
from mtcnn.pipeline.train import TrainOptions, earlier_options, train
from mtcnn.pipeline.workfolder import RunSettings, WorkFolder
from mtcnn.stages import STAGES
from mtcnn.training.placement import Placement
from mtcnn.weights import load_nets

log = logging.getLogger(__name__)


def run_pipeline(
    folder: WorkFolder, given: RunSettings, options: PrepareOptions, place: Callable[[], Placement]
) -> dict[str, Any]:
    data = load_run_data(folder, given)
    placement = place()  # A missing engine should show before the crops are cut.
    if data.settings.init:
        load_nets(data.settings.init)
    # A note of the steps that this overwrite has done, so that the same command goes on after a kill.
    note = folder.root / "overwritten.json"
    request = repr((data.settings, options.limit, options.min_face))
    earlier = json.loads(note.read_bytes()) if note.exists() else {}
    done = earlier.get("steps", []) if earlier.get("request") == request else []
    results = {}
    for stage in STAGES.values():
        for verb in ("prepare", "train"):
            step = f"{verb}_{stage.name}"
            overwrite = options.overwrite and step not in done
            if verb == "prepare":
                # PNet has no earlier net to mine with, but the one that it starts from will do.
                miner = Path(data.settings.init) if data.settings.init and not stage.mined_by else None
                results[step] = prepare_scouted(
                    stage, folder, data, replace(options, overwrite=overwrite, weights=miner), lambda: placement
                )
            else:
                schedule = TrainOptions(overwrite=True) if overwrite else earlier_options(stage, folder)
                if flags := " ".join(f"{flag} {value}" for flag, value in schedule.flags.items() if value):
                    log.warning("Keeping the %s that was started with %s.", stage.name, flags)
                results[step] = train(stage, folder, data.settings, schedule, lambda: placement)
            if overwrite:
                done.append(step)
                write_whole(note, json.dumps({"request": request, "steps": done}).encode())
    note.unlink(missing_ok=True)
    return results | {"weights": str(folder.weights)}
