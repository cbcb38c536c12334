"""The `mtcnn` command: arguments and printing only."""

import gc
import importlib
import json
import os
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

from mtcnn.cli.arguments import build_parser
from mtcnn.runtime.errors import MtcnnError, UsageError
from mtcnn.runtime.terminal import as_text, log_to_stderr, without_secrets

INTERRUPTED = 130
_HOMES = {
    **dict.fromkeys(("pipeline", "prepare", "train", "doctor"), "training"),
    **dict.fromkeys(("detect", "demo", "evaluate"), "detecting"),
    **dict.fromkeys(("check", "download", "import", "export"), "exchanging"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 failed or partly failed, 2 wrong usage."""
    try:
        try:
            return _run(argv)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (MtcnnError, OSError, MemoryError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(f"error: {as_text(cause) or 'out of memory'}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return INTERRUPTED


def _imported(name: str) -> ModuleType:
    """What an import makes lives to the end, and searching it for garbage would take a quarter of a short command."""
    if name not in sys.modules:
        gc.disable()
        try:
            importlib.import_module(name)
            gc.freeze()
        finally:
            gc.enable()
    return sys.modules[name]


def _run(argv: Sequence[str] | None) -> int:
    parser = build_parser()
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        parser.error(f"unrecognized arguments: {as_text(' '.join(map(without_secrets, unknown)))}")
    log_to_stderr()
    warnings.filterwarnings("ignore", "Image size")  # Pillow warns of images that are within our own limit.
    report = getattr(_imported(f"mtcnn.cli.{_HOMES[args.command]}"), f"run_{args.command}")(args)
    if text := json.dumps(report.result) if args.json and report.result else as_text(report.text):
        print(text)
    return int(report.partly_failed)
