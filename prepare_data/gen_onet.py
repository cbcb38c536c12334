"""Cut ONet's training crops. The same as `mtcnn prepare onet`."""

import sys

from mtcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["prepare", "onet", *sys.argv[1:]]))
