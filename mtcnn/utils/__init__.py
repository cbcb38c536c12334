"""The helpers that the documented examples of the PyPI package `mtcnn` import."""
