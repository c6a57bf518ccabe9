"""The gateways' entry for `flwr run .`."""

from fedgrav.federation.flower.client import client_app
from fedgrav.simulation.engine import open_site

app = client_app(open_site)
