"""The server: plain functions from summaries to the next model, which know nothing of Flower."""
