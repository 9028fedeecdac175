"""A small Hydra package."""
