"""The server's work on summaries, as plain functions that know nothing of Flower."""
