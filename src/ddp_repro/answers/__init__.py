"""What the catalogue can tell without running anything."""
