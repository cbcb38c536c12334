"""Damage each format's files at random. Reading must end in a result or in our own error.

python tests/fuzz_readers.py [SECONDS_EACH [WRITER...]]
"""

import itertools
import logging
import os
import random
import re
import sys
import tempfile
import warnings
from pathlib import Path

import annotations
import numpy as np

from mtcnn import MtcnnError
from mtcnn.datasets.loading import load_dataset

TOKENS = b'nan inf -1 0 1e999 " , ; # null [] {} true .. \\ 1,5 "a" [[1]] \0 \xff \xc2\xb2'.split()
TOKENS += [b"", b"\n", b"\r", b"\t", b"\x0c", b"9" * 30, b"x" * 300]


def damage(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        pieces = re.split(rb"(\n)" if rng.random() < 0.2 else rb"([\s,:<>\[\]{}]+)", content)
        at, choice = rng.randrange(len(pieces)), rng.random()
        if choice < 0.55:
            pieces[at] = rng.choice(TOKENS)
        elif choice < 0.75:
            pieces[at] = rng.choice(pieces)
        elif choice < 0.85:
            del pieces[at : at + rng.choice([2, 4, 8, len(pieces)])]
        elif pieces[at]:
            pieces[at] = bytearray(pieces[at])
            pieces[at][rng.randrange(len(pieces[at]))] = rng.randrange(256)
        content = b"".join(pieces)
    return content


def fuzz(writer, root, rounds):
    """Returns how many damaged copies were read, and how many refused."""
    entry, rng, outcomes = writer(root, annotations.BOXES), random.Random(writer.__name__), [0, 0]
    files = {path: path.read_bytes() for path in annotations.text_files(root) or [entry]}
    for _ in rounds:
        path = rng.choice(list(files))
        path.write_bytes(content := damage(files[path], rng))
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", RuntimeWarning)
                photos = load_dataset(entry).photos
            assert all(np.isfinite(it.boxes).all() and (it.boxes[:, 2:] > it.boxes[:, :2]).all() for it in photos)
            outcomes[0] += 1
        except MtcnnError:
            outcomes[1] += 1
        except Exception as error:
            raise AssertionError(f"{path.name} holding {content[:2000]!r}") from error
        path.write_bytes(files[path])
    return outcomes


def for_seconds(seconds):
    """Of processor time, with that of child processes, so that a busy machine does not shorten the trial."""
    end = sum(os.times()[:4]) + seconds
    return itertools.takewhile(lambda _: sum(os.times()[:4]) < end, itertools.count())


if __name__ == "__main__":
    logging.disable()
    for chosen in [getattr(annotations, name) for name in sys.argv[2:]] or annotations.WRITERS:
        with tempfile.TemporaryDirectory() as folder:
            print(
                chosen.__name__,
                "read, refused:",
                fuzz(chosen, Path(folder), for_seconds(float((sys.argv[1:] or [600])[0]))),
                flush=True,
            )
