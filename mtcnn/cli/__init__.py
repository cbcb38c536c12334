"""The `mtcnn` command: arguments and printing only."""

import json
import logging
import sys
from collections.abc import Sequence

from mtcnn.cli.arguments import build_parser
from mtcnn.errors import MtcnnError, UsageError

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 1 failed or partly failed, 2 wrong usage."""
    args = build_parser().parse_args(argv)
    log, handler = logging.getLogger("mtcnn"), logging.StreamHandler()
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    try:
        from mtcnn.cli import commands

        report = getattr(commands, f"run_{args.command}")(args)
    except (MtcnnError, OSError, MemoryError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(f"error: {cause or 'out of memory'}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return INTERRUPTED
    if text := json.dumps(report.result) if args.json and report.result else report.text:
        print(text)
    return int(report.partly_failed)
