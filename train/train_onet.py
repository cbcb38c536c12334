"""Train ONet. The same as `mtcnn train onet`."""

import sys

from mtcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "onet", *sys.argv[1:]]))
