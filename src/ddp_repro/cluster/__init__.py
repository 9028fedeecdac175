"""Jobs that Slurm or torchrun starts on several machines: watch and inspect."""
