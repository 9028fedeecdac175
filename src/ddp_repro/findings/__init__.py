"""Silent faults, found by comparing the ranks and the epochs of one job. Nothing here reads a process."""
