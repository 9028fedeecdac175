"""Records what a job trains on and what it learns, for findings and differences. It changes nothing."""
