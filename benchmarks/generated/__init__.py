"""The jobs of the corpus: what they are, how they are written and run, and what is right for each."""
