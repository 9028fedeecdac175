"""Compares what the ranks did. Each part is a function of data."""
