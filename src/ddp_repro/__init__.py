"""Reproduce distributed PyTorch Lightning bugs on real ranks, and test your own DDP code."""
