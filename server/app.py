"""The server's entry for `flwr run .`."""

from fedgrav.federation.flower.server import server_app
from fedgrav.simulation.engine import open_runs

app = server_app(open_runs)
