"""From running processes to an outcome."""
