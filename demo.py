"""Detect faces and draw them. The same as `mtcnn demo`."""

import sys

from mtcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["demo", *sys.argv[1:]]))
