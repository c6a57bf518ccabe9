"""A fleet in one process, or on Flower's simulation engine, over the user's data or synthetic data."""
