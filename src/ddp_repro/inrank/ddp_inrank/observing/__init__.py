"""Records what a process does, without changing it."""
