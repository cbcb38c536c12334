"""`prepare` with a scout: a quick net of the same stage, trained only to pick out the hard negatives."""

import logging
import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mtcnn.nets.layers import Stage
from mtcnn.nets.weights import Net, load_net
from mtcnn.pipeline.earlier_work import Overwrite
from mtcnn.pipeline.prepare import PrepareOptions, prepare
from mtcnn.pipeline.run_data import RunData
from mtcnn.pipeline.train import TrainOptions, train
from mtcnn.pipeline.workfolder import WorkFolder
from mtcnn.runtime.progress import aside
from mtcnn.training.placement import Placement

log = logging.getLogger(__name__)


def prepare_scouted(
    stage: Stage, folder: WorkFolder, data: RunData, options: PrepareOptions, place: Callable[[], Placement]
) -> dict[str, Any]:
    def train_scout() -> Net:
        log.info("First training a quick %s, whose mistakes will be among the crops.", stage.name)
        scout = WorkFolder(folder.scout)
        scout.root.mkdir(exist_ok=True)
        shutil.copyfile(folder.checksums, scout.checksums)
        settings = replace(data.settings, preset="quick", init="")
        with aside():
            prepare(stage, scout, replace(data, settings=settings), replace(options, overwrite=Overwrite.STALE))
            train(stage.name, scout, settings, TrainOptions(frequent=5000, overwrite=Overwrite.STALE), place)
        return load_net(scout.weights, stage.name)

    report = prepare(stage, folder, data, options, train_scout)
    shutil.rmtree(folder.scout, ignore_errors=True)
    return report
