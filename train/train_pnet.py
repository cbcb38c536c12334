"""Train PNet. The same as `mtcnn train pnet`."""

import sys

from mtcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", "pnet", *sys.argv[1:]]))
