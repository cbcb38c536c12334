"""Cut PNet's training crops. The same as `mtcnn prepare pnet`."""

import sys

from mtcnn.cli import main

if __name__ == "__main__":
    sys.exit(main(["prepare", "pnet", *sys.argv[1:]]))
