"""The `mtcnn` command's entry. It lies outside the package, because another project can overwrite that."""

import importlib.util
import sys
from pathlib import Path


def main() -> int:
    spec = importlib.util.find_spec("mtcnn")
    if spec is None or spec.origin is None or b"_HOMES" not in Path(spec.origin).read_bytes():
        print(
            "error: the PyPI package 'mtcnn' has overwritten or removed files of mtcnn-cascade. Run "
            "'pip uninstall -y mtcnn mtcnn-cascade', then install mtcnn-cascade again",
            file=sys.stderr,
        )
        return 1
    from mtcnn import cli

    return cli.main()
