"""Train one net from one store: wire the loader, the engine, the loop, validation and checkpoints together."""

import logging
from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mtcnn.crops.store import CropStore
from mtcnn.imaging.sheets import contact_sheet
from mtcnn.nets.layers import Stage
from mtcnn.nets.recipes import Schedule
from mtcnn.nets.weights import Net
from mtcnn.training.augmentation import draw_looks
from mtcnn.training.board import Board
from mtcnn.training.checkpoints import Checkpoint
from mtcnn.training.engines import Engine
from mtcnn.training.goals import Objective
from mtcnn.training.loader import Epochs, Loader, Share
from mtcnn.training.loop import DivergedError, Loop, format_figures, prefetched
from mtcnn.training.model import Model, State
from mtcnn.training.placement import Placement
from mtcnn.training.ranks import Rank, first_rank_decides
from mtcnn.training.teaching import taught_targets
from mtcnn.training.validation import Verdict, shifted, validate

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    speeds: list[float]


@dataclass(frozen=True)
class Job:
    stage: Stage
    schedule: Schedule
    steps: int
    seed: int
    landmarks: bool
    init: Net | None = None
    frequent: int = 200

    @property
    def model(self) -> Model:
        stage = self.init.stage if self.init else self.stage
        return Model(stage, self.landmarks, self.schedule.weight_decay, self.schedule.rates_own_box)

    @property
    def objective(self) -> Objective:
        return Objective(self.model, self.schedule.hardest, self.schedule.tiny_label)

    def first_state(self) -> State:
        """Scores are trained without the shift that calibration gave them."""
        start = self.init and shifted(self.init, -self.init.provenance.get("shift", 0))
        return State.at_rest(self.model, self.model.initial_parameters(self.seed, start.parameters if start else None))

    def share(self, placement: Placement, rank: Rank) -> Share:
        local = len(placement.devices)
        return Share(self.schedule.batch_size, rank.count * local, rank.index * local, local)

    def engine(self, placement: Placement, share: Share, state: State) -> Engine:
        return placement.build(self.model, state, draw_looks(self.seed, self.model.stage, self.schedule.harsh), share)

    def batches(self, store: CropStore, engine: Engine, share: Share, start: int) -> Generator[Any]:
        read_targets: Any = partial(store.targets, "train")
        if self.init and self.landmarks and not store.manifest["counts"]["train"]["landmark"]:
            log.info("The data has no landmarks, so the starting net teaches them.")
            read_targets = taught_targets(store, self.init)
        loader = Loader(store, read_targets, self.objective, share, self.seed)
        with closing(loader.blocks(start, self.steps, engine.hold(store), engine.block_pixels)) as blocks:
            yield from prefetched(engine, blocks)

    def loop(self, engine: Engine, steps_per_epoch: int) -> Loop:
        return Loop(engine, self.schedule.batch_size, self.schedule.lr, self.steps, steps_per_epoch, self.frequent)


def train_from_store(
    job: Job,
    store_path: Path,
    start: Checkpoint,
    checkpoint_path: Path,
    board_folder: Path,
    placement: Placement,
    rank: Rank,
) -> Outcome | None:
    """The first rank logs and saves, and alone has an outcome."""
    start, share = first_rank_decides(start, rank), job.share(placement, rank)
    engine = job.engine(placement, share, start.state)
    with closing(engine), ExitStack() as stack:
        store = stack.enter_context(CropStore(store_path))
        batches = stack.enter_context(closing(job.batches(store, engine, share, start.step)))
        loop = job.loop(engine, Epochs.of(store, share.batch_size).steps)
        if rank.index:
            loop.run(batches, start.step)
            return None
        board = stack.enter_context(closing(Board(board_folder, start.step + 1)))
        verdicts = []

        def finite_state(step: int) -> State:
            state = engine.state()
            arrays = [*state.parameters.values(), *state.momentum.values(), state.variance]
            if not all(np.isfinite(array).all() for array in arrays):
                raise DivergedError(step)
            return state

        def judge(step: int) -> None:
            verdict = validate(Net(job.model.stage, finite_state(step).parameters, 0.5), store, job.schedule.recall)
            log.info("Epoch[%d] %s", (step - 1) // loop.steps_per_epoch, format_figures(verdict.figures, "Validation-"))
            board.add_figures("validation", step, verdict.figures)
            board.add_picture("hardest_crops", step, contact_sheet(verdict.hardest, columns=16, side=48))
            verdicts.append(verdict)

        def save(step: int) -> None:
            if step < job.steps:
                Checkpoint(finite_state(step), step, start.inputs).save(checkpoint_path)

        loop.on_log, loop.on_epoch, loop.on_checkpoint = partial(board.add_figures, "train"), judge, save
        loop.run(batches, start.step)
        return Outcome(verdicts[-1], loop.speeds)
