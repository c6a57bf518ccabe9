"""Bytes to cells and records, with one module for each format. No column has a role yet."""
