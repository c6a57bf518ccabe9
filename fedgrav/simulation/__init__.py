"""A fleet in one process or on Flower's simulation engine, over real or synthetic data."""
