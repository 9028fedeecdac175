"""The known bugs: their records, and the verdict on a run."""
