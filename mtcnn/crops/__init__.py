"""Sampling, mining and the LMDB crop store."""
