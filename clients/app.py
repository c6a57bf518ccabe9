"""The gateways' entry for `flwr run .`."""

from fedgrav.deploy.sites import open_site
from fedgrav.federation.flower.client import client_app

app = client_app(open_site)
