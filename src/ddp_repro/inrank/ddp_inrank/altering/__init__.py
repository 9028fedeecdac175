"""Every change that the harness makes to a job, a file each."""
