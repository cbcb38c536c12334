"""The commands that make nets. Imports wait until they are needed."""

import logging
import os
import shlex
from argparse import Namespace
from contextlib import nullcontext
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from mtcnn.cli.report import Report, outline
from mtcnn.nets.layers import STAGE_NAMES
from mtcnn.runtime.terminal import counted

if TYPE_CHECKING:
    from mtcnn.pipeline.earlier_work import Overwrite
    from mtcnn.pipeline.prepare import PrepareOptions
    from mtcnn.pipeline.workfolder import RunSettings
    from mtcnn.training.placement import Placement


def _run_settings(args: Namespace) -> RunSettings:
    from mtcnn.pipeline.workfolder import RunSettings

    return RunSettings.given(*(getattr(args, field.name, None) for field in fields(RunSettings)))


def _overwrite(args: Namespace) -> Overwrite:
    from mtcnn.pipeline.earlier_work import Overwrite

    return Overwrite.ALL if args.overwrite else Overwrite.NOTHING


def _prepare_options(args: Namespace) -> PrepareOptions:
    from mtcnn.pipeline.prepare import PrepareOptions
    from mtcnn.runtime.workers import Workers

    return PrepareOptions(
        args.limit,
        args.min_face,
        getattr(args, "weights", None),
        Workers(args.workers, args.scheduler),
        _overwrite(args),
    )


def _take_gpu_threads(args: Namespace) -> None:
    for name in ("worker", "copy"):
        if threads := vars(args).pop(f"gpu_{name}_threads"):
            os.environ[f"MXNET_GPU_{name.upper()}_NTHREADS"] = str(threads)


def _placement(args: Namespace) -> Placement:
    from mtcnn.training.placement import choose_placement

    _take_gpu_threads(args)
    return choose_placement(args.engine, args.gpus, args.precision)


def _skipped_images(result: dict[str, Any]) -> bool:
    return bool(result.get("unreadable") and not result["reused"])


def run_prepare(args: Namespace) -> Report:
    from mtcnn.pipeline.run_data import load_run_data
    from mtcnn.pipeline.scouting import prepare_scouted
    from mtcnn.pipeline.workfolder import WorkFolder
    from mtcnn.training.placement import choose_placement

    folder = WorkFolder(args.workdir)
    with folder.locked():
        data = load_run_data(folder, _run_settings(args), args.stage)
        result = prepare_scouted(
            data.settings.stage(args.stage), folder, data, _prepare_options(args), choose_placement
        )
        folder.remember(data.settings)  # Crops that were already done must not lose a new --init.
    return Report(result, partly_failed=_skipped_images(result))


def run_train(args: Namespace) -> Report:
    from mtcnn.pipeline.train import TrainOptions, train, trial
    from mtcnn.pipeline.workfolder import WorkFolder
    from mtcnn.training.ranks import launched_rank

    stage, folder, follower = args.stage, WorkFolder(args.workdir), launched_rank().index > 0
    options = TrainOptions(args.epochs, args.max_steps, args.batch_size, args.lr, args.frequent, _overwrite(args))
    if follower:
        logging.disable(logging.WARNING)
    if args.synthetic or args.profile:
        result = trial(stage, folder, _run_settings(args), options, _placement(args), args.synthetic, args.profile)
        lines = [f"{result['samples_per_s']:,} samples a second"]
        for direction, operators in result.get("operators", {}).items():
            lines += [
                f"Costliest {direction} operators, ms a step:",
                *(f"  {ms:8.3f}  {name}" for name, ms in operators.items()),
            ]
        lines += [f"Trace for Perfetto or chrome://tracing: {result['trace']}"] if "trace" in result else []
        return Report({}) if follower else Report(result, "\n".join(lines))
    with nullcontext() if follower else folder.locked():
        result = train(stage, folder, _run_settings(args), options, lambda: _placement(args))
    return Report({} if follower else result)


def run_pipeline(args: Namespace) -> Report:
    from mtcnn.pipeline.command import train

    _take_gpu_threads(args)
    result = train(**{name: value for name, value in vars(args).items() if name not in ("command", "json")})
    return Report(result, _summary(result), any(_skipped_images(result[f"prepare_{it}"]) for it in STAGE_NAMES))


def _summary(result: dict[str, Any]) -> str:
    from mtcnn.pipeline.verdict import DONE

    lines = []
    if after := result["after"]:
        faces, images = counted(after["faces"], "face"), counted(after["images"], "image")
        lines += [f"Scored on {result['scored_on']}: {faces} in {images}."]
        lines += [f"{'AP':>14}{'false faces':>13}{'ms an image':>13}"]
        rows = {name: result[name] for name in ("before", "after") if name in result}
        lines += [f"{name:8}{it['ap']:6.3f}{it['false']:13,}{it['ms']:13.1f}" for name, it in rows.items()]
    ending = "Done. Detect with" if result["verdict"] == DONE else f"Verdict: {result['verdict']}. To try the result"
    return "\n".join([*lines, f"{ending}: mtcnn detect IMAGE --weights {shlex.quote(result['weights'])}"])


def run_doctor(args: Namespace) -> Report:
    from mtcnn.pipeline.doctor import examine
    from mtcnn.pipeline.workfolder import WorkFolder

    logging.disable(logging.INFO)
    result = examine(WorkFolder(args.workdir))
    return Report(result, outline(result))
