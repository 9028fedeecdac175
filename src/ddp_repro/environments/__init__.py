"""The interpreters and package versions that ranks run on."""
