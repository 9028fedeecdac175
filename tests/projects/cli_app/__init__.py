"""A small LightningCLI package."""
