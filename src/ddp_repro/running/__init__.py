"""From a caller's options to an outcome: the one flow behind every command, the fixture and the marker."""
