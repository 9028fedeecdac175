"""Repeats one job over releases or commits: bisect and scan."""
