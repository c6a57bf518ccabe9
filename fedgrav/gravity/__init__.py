"""The gravity field: rows condensed to particles, which attract what is normal."""
