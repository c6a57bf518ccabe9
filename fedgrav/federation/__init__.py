"""Federated learning: the messages, both of their ends, privacy, and the Flower adapter."""
