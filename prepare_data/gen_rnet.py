"""Cut RNet's training crops. The same as `mtcnn prepare rnet`."""

import sys

from mtcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["prepare", "rnet", *sys.argv[1:]]))
