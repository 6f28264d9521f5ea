"""Map layers, their tiles, and `export`."""
