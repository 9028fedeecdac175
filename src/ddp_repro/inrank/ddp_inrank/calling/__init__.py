"""Runs a function, or the body of a marked test, as the program of a rank."""
