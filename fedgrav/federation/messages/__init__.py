"""What gateways and the server tell each other, and how it is encoded. Needs NumPy only."""
