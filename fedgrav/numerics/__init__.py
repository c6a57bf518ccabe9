"""Numerical building blocks that the detection methods share."""
