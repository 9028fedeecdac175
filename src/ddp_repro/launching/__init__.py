"""From a job to running processes."""
