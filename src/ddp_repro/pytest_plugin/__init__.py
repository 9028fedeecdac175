"""The pytest front."""

FINDINGS = "ddp-repro findings"
"""The title of a report's section. Sections also come back from xdist's workers."""
