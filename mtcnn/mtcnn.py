"""Where the PyPI package `mtcnn` keeps its class."""

from mtcnn.interop.pypi_mtcnn import MTCNN

__all__ = ["MTCNN"]
