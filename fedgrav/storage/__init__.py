"""Versioned records as bytes and as files. Needs NumPy only."""
