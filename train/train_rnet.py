"""Train RNet. The same as `mtcnn train rnet`."""

import sys

from mtcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "rnet", *sys.argv[1:]]))
