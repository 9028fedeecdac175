"""What a run showed, and how that is told."""
