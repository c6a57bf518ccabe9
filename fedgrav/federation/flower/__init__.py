"""The ClientApp, the ServerApp and a Grid in one process: the only code that imports Flower."""
