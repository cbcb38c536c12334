"""The commands that run a detector."""

import json
import os
from argparse import Namespace
from dataclasses import fields
from typing import Any

from mtcnn.cli.report import Report, outline
from mtcnn.detection.detector import Detector
from mtcnn.runtime.terminal import counted
from mtcnn.runtime.workers import Workers


def _detector(args: Namespace) -> Detector:
    return Detector(
        args.weights,
        args.min_face,
        args.factor,
        args.thresholds,
        args.device,
        args.workers,
        args.precision,
        args.min_score,
    )


def run_detect(args: Namespace) -> Report:
    from mtcnn.batch.inputs import list_sources
    from mtcnn.batch.outputs import Outputs
    from mtcnn.batch.run import Run

    outputs, records = Outputs(**{field.name: getattr(args, field.name) for field in fields(Outputs)}), []
    detector, sources = _detector(args), list_sources(args.inputs, outputs.folders)
    saves = bool(args.out or args.labels or outputs.folders)

    def on_record(record: dict[str, Any]) -> None:
        if args.json and not args.out:
            records.append(record)
        elif not saves:
            print(json.dumps(record), flush=True)

    totals = Run(detector, outputs, Workers(args.workers, args.scheduler), on_record).over(sources)
    drawn = args.draw
    if args.draw and len(sources) == 1 and os.path.exists(outputs.first_drawing(sources[0])):
        drawn = outputs.first_drawing(sources[0])
    written = ", ".join(str(path) for path in (args.out, drawn, args.crops, args.labels) if path)
    only_stills = all(source.kind == "image" for source in sources)
    seen = counted(totals["images"], "image") if only_stills else f"{totals['images']:,} images and frames"
    text = f"{counted(totals['faces'], 'face')} in {seen}. Wrote {written}" if saves and totals["images"] else ""
    result = totals | {"settings": outputs.settings(detector)} | ({} if args.out else {"detections": records})
    return Report(result, text, totals["unreadable"] > 0)


def run_demo(args: Namespace) -> Report:
    from mtcnn.pipeline.demo import choose_demo
    from mtcnn.pipeline.workfolder import WorkFolder

    args.inputs, args.weights = choose_demo(WorkFolder(args.workdir), args.inputs, args.weights)
    if not args.draw:  # The demo's own folder is scratch.
        args.draw, args.overwrite = args.workdir / "demo", args.overwrite or not (args.out or args.crops or args.labels)
    return run_detect(args)


def run_evaluate(args: Namespace) -> Report:
    from mtcnn.evaluation.command import evaluate

    result = evaluate(**{name: value for name, value in vars(args).items() if name not in ("command", "json")})
    return Report(result, outline(result), result["unreadable"] > 0)
