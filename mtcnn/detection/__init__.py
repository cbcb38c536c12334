"""The cascade, its CPU kernels and its CUDA path."""
