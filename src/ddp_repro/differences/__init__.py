"""What differs between runs of one job on two sets of versions. Nothing here reads a process."""
