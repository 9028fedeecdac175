"""Starts processes, cold or warm, and makes sure that they end."""
